"""Frozen TensorFlow graphs: recognition, constants, inputs and outputs, functions and control flow."""

import io
import zipfile

import numpy as np
import pytest

from conftest import FIXTURES, check, check_fixture, cli, dump, error, fixture_arrays, run
from tensorflow_files import function_def, graph_def, node_def, placeholder_value

V1 = FIXTURES / "graph_v1.pb"
UNSUPPORTED = FIXTURES / "graph_unsupported.pb"


@pytest.mark.parametrize("name", ["functional", "lowered", "lstm", "v1", "arrays", "constants"])
def test_answers_match_tensorflow(name):
    check_fixture(f"graph_{name}.pb")


@pytest.mark.parametrize("name", ["functional", "lowered"])
@pytest.mark.parametrize("n", [-1, 1])
def test_other_branches_and_loops_of_no_trips(name, n):
    check(FIXTURES / f"graph_{name}.pb", *fixture_arrays(f"graph_functional{n}.pb"))


@pytest.mark.parametrize("name", ["functional", "lowered"])
def test_shapes_survive_control_flow(name):
    tensors = dump(FIXTURES / f"graph_{name}.pb")["tensors"]
    for output in ("counted", "capped", "until", "nested", "first", "second", "case"):
        assert tensors[f"out_{output}"]["shape"] == ["batch", 4]


def test_recurrent_shapes_are_exact():
    tensors = dump(FIXTURES / "graph_lstm.pb")["tensors"]
    assert tensors["out_y"]["shape"] == [*tensors["x"]["shape"][:2], 8]


def test_a_loop_knows_the_sizes_of_the_lists_that_it_reads():
    report = cli("dump", FIXTURES / "graph_lstm.pb", "--optimized", "--skip-pass", "recognize-recurrent").stdout
    items = [line for line in report.splitlines() if line.split()[:1] == ["TensorListGetItem"]]
    assert len(items) == 2
    assert all("float32[batch,3]" in line for line in items)


def test_savers_assertions_and_training_branches_are_left_out():
    report = dump(V1)
    assert report["outputs"] == ["y"]
    assert not {"Assert", "Igamma", "SaveV2"} & {entry["op"] for entry in report["nodes"]}


def test_named_outputs_and_inputs():
    inputs, expected = fixture_arrays("graph_v1.pb")
    outputs = run(V1, {"x:0": inputs["x"]}, "--output", "hidden:0", "--output", "halves:1")
    np.testing.assert_allclose(outputs["halves:1"], outputs["hidden:0"][:, 2:] + 1, rtol=1e-6)
    np.testing.assert_allclose(
        run(V1, {**inputs, "hidden": outputs["hidden:0"]}, "--input", "hidden")["y"], expected["y"], rtol=1e-4
    )
    assert dump(V1, "--input", "halves:1")["tensors"]["halves:1"] == {"dtype": "float32", "shape": ["batch", 2]}


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--output", "nothing"], 2, "no tensor named 'nothing'"),
        (["--output", "halves:2"], 3, "has no output 2"),
        (["--output", "while/mul"], 3, "only inside its loop"),
        (["--input", "nothing"], 2, "no tensor named 'nothing'"),
        (["--input", "while/mul"], 2, "inside a branch or loop"),
        (["--input", "is_training"], 4, "unsupported operators: Igamma"),
        (["--output", "global_step"], 3, "not frozen"),
    ],
)
def test_wrong_names(flags, status, message):
    assert message in error(V1, {}, "--random", *flags, status=status)


def test_unsupported_operators_are_listed_together_and_can_be_cut_off():
    assert "unsupported operators: Igamma, Zeta" in error(UNSUPPORTED, {}, "--random", status=4)
    outputs = run(UNSUPPORTED, {"features": np.float32([[-1, 2]])}, "--input", "features")
    assert outputs["y"].tolist() == [[0, 2]]


def test_direct_call_with_an_attribute():
    body = node_def("cast", "Cast", "a", DstT=placeholder_value("T"))
    model = graph_def(node_def("y", "F", "x", T=np.int32), functions=[function_def("F", body, result="cast:y:0")])
    check(model, {"x": np.float32([1.5, -2])}, {"y": np.int32([1, -2])})


def test_a_read_after_a_write_is_refused():
    model = graph_def(node_def("write", "AssignVariableOp", "x", "x"), node_def("y", "ReadVariableOp", "x", "^write"))
    assert "AssignVariableOp has changed" in error(model, {}, status=4)


def keras_archive():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("metadata.json", '{"keras_version": "3"}')
    return content.getvalue()


@pytest.mark.parametrize(
    ("content", "status", "message"),
    [
        (keras_archive(), 3, "keras.saving.load_model(path).export("),
        (b"\x89HDF\r\n\x1a\n", 3, "keras.saving.load_model(path).export("),
        (b'model_checkpoint_path: "ckpt-1"\n', 3, "tf.saved_model.save("),
        (bytes(40) + bytes.fromhex("57fb808b247547db"), 3, "tf.saved_model.save("),
        (b'node {\n  name: "x"\n', 3, "as_text=False"),
        (V1.read_bytes()[:-9], 3, "truncated"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_that_cannot_be_loaded(content, status, message):
    assert message in error(content, {}, status=status)


def test_only_onnx_can_be_saved(tmp_path):
    assert "only an ONNX model" in cli("dump", V1, "--save", tmp_path / "copy.pb", status=4).stderr
