"""`tinfer dump`: the table, the JSON form and the flags."""

import fcntl
import os
import pty
import re
import struct
import subprocess
import termios

import numpy as np
import onnx
import onnx.parser
import pytest

from conftest import ROOT, TINFER, check, cli, dump, make_model, node, onnxruntime_outputs, optimized_ops, random

SAMPLE = ROOT / "models/fashion_mnist.onnx"


def strided_conv():
    inputs = {"x": (np.float32, ["N", 3, "H", "W"])}
    conv = node("Conv", "x w", strides=[2, 2], pads=[1, 1, 1, 1])
    return make_model(conv, inputs, weights={"w": random(8, 3, 3, 3)})


def test_json_has_every_tensor_and_its_dimensions_are_python():
    result = dump(strided_conv())
    assert set(result["tensors"]) == {"x", "w", "y"}
    assert result["tensors"]["w"] == {"dtype": "float32", "shape": [8, 3, 3, 3]}
    assert (result["inputs"], result["outputs"], result["parameters"]) == (["x"], ["y"], 8 * 27)
    batch, channels, height, _ = result["tensors"]["y"]["shape"]
    assert (batch, channels) == ("N", 8)
    assert [eval(height, {"H": size}) for size in (1, 6, 7)] == [1, 3, 4]


@pytest.mark.parametrize(
    ("flags", "shape"),
    [("--set N=4 --set H=7 --set W=10", [4, 8, 4, 5]), ("--shape x=B,3,7,10", ["B", 8, 4, 5])],
)
def test_sizes_can_be_given(flags, shape):
    assert dump(strided_conv(), *flags.split())["tensors"]["y"]["shape"] == shape


def test_flops_are_counted_over_symbols():
    model = make_model(node("MatMul", "x w"), {"x": (np.float32, ["N", 5, 3])}, weights={"w": random(3, 4)})
    assert eval(dump(model)["flops"], {"N": 7}) == 2 * 7 * 5 * 3 * 4


def test_an_unknown_rank_is_null():
    model = make_model(node("Relu", "x"), {"x": (np.float32, None)})
    assert dump(model)["tensors"]["y"] == {"dtype": "float32", "shape": None}


def test_an_unsupported_model_is_still_described():
    model = make_model([node("Relu", "x", "r"), node("Teleport", "r", domain="example")], {"x": random(2)})
    result = dump(model, status=4)
    assert result["tensors"]["r"] == {"dtype": "float32", "shape": [2]}
    assert "Teleport" in result["problems"][0]


def test_the_graph_is_as_written_unless_optimized():
    assert [entry["op"] for entry in dump(SAMPLE)["nodes"]].count("BatchNormalization") == 4
    assert "BatchNormalization" not in optimized_ops(SAMPLE)


def test_the_table_is_aligned():
    header, *rows = cli("dump", SAMPLE).stdout.split("\n\n")[0].splitlines()
    assert {row.index("float32[") for row in rows} == {header.index("type")}
    assert rows[-1].split()[:3] == ["Softmax", "probabilities", "float32[N,10]"]


def saved(model, path, **options):
    path.parent.mkdir(exist_ok=True)
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    onnx.save(copy, path, **options)
    return path


def rows_of(path, *flags):
    return cli("dump", path, *flags).stdout.split("\n\n")[0].splitlines()[1:]


def nested():
    return onnx.parser.parse_model(
        """<ir_version: 10, opset_import: ["" : 21]>
    g (bool c, float[N,3] x) => (float[?,?] y, seq(float[?,?]) parts) <int64 two = {2}> {
      parts = SequenceConstruct(x, x)
      y = If(c) <else_branch = e () => (float[?,?] b) { twice = Concat<axis=0>(x, x)  b = Neg(twice) },
                 then_branch = t () => (float[?,?] a) {
        a = Loop(two, "", x) <body = l (int64 i, bool go, float[?,?] s) => (bool again, float[?,?] next) {
          again = Identity(go)  turned = Transpose(s)  next = Transpose(turned)
        }>
      }>
    }"""
    )


def test_an_expanded_node_is_one_row_under_its_own_name():
    weights = {"w": random(3, 4), "b": random(4)}
    model = make_model(node("Gemm", "x w b", alpha=2.0), {"x": random(5, 3)}, weights=weights)
    [gemm] = dump(model)["nodes"]
    assert (gemm["op"], gemm["inputs"], gemm["outputs"]) == ("Gemm", ["x", "w", "b"], ["y"])
    assert (gemm["parameters"], gemm["flops"]) == (16, 2 * 5 * 3 * 4)


def test_weights_are_folded_unless_asked_for():
    assert not any("running_var" in row for row in rows_of(SAMPLE))
    assert any("weights [16,1,3,3]" in row for row in rows_of(SAMPLE))
    assert sum("running_var" in row for row in rows_of(SAMPLE, "--constants")) == 4


def test_filters_select_by_operator_or_name():
    assert [row.split()[0] for row in rows_of(SAMPLE, "--filter", "Gemm", "--filter", "probab")] == ["Gemm", "Softmax"]
    assert [entry["op"] for entry in dump(nested(), "--filter", "turned")["nodes"]] == ["If"]
    assert "zebra" in cli("dump", SAMPLE, "--filter", "zebra", status=2).stderr


def test_subgraphs_and_sequences_are_described(tmp_path):
    tensors = dump(nested())["tensors"]
    assert (tensors["twice"]["shape"], tensors["turned"]["shape"]) == (["2*N", 3], [3, "N"])
    assert tensors["parts"] == {"dtype": "float32", "shape": ["N", 3], "kind": "sequence", "length": 2}
    rows = rows_of(saved(nested(), tmp_path / "model.onnx"))
    indents = {row.split()[0]: len(row) - len(row.lstrip()) for row in rows}
    assert indents["If"] < indents["Loop"] == indents["Neg"] < indents["Transpose"]


def test_the_peak_counts_what_is_alive_at_once():
    nodes = [node("Concat", "x x", "a", axis=1), node("Flatten", "a", "view"), node("Relu", "view", "b")]
    model = make_model([*nodes, node("ReduceSum", "b")], {"x": (np.float32, ["N", 10])})
    assert dump(model, "--set", "N=3")["peak_bytes"] == 2 * 3 * 20 * 4
    assert eval(dump(model)["peak_bytes"], {"N": 3}) == 2 * 3 * 20 * 4


def test_a_terminal_gets_colours_and_rows_that_fit():
    reader, writer = pty.openpty()
    fcntl.ioctl(writer, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
    subprocess.run([TINFER, "dump", SAMPLE, "--filter", "/1/"], stdout=writer, env={"TERM": "xterm"}, check=True)
    os.close(writer)
    text = os.read(reader, 65536).decode()
    os.close(reader)
    assert "\x1b[36m" in text
    assert "…" in text
    assert max(map(len, re.sub("\x1b\\[\\d+m", "", text).splitlines())) <= 100


def test_names_stay_text(tmp_path):
    name = 'a"];\\N&lt;\x1b[2J\nb'
    model = make_model(node("Relu", [name], name=name), {name: random(2)})
    path = saved(model, tmp_path / "model.onnx")
    assert name in dump(model)["tensors"]
    assert 'a"];\\N&lt;\\x1b[2J\\nb' in rows_of(path)[0]
    assert r'label="a\"];\\N&amp;lt;\\x1b[2J\\nb"' in cli("dump", path, "--dot").stdout


def test_dot_has_a_box_for_each_node_and_a_cluster_for_each_subgraph(tmp_path):
    text = cli("dump", saved(nested(), tmp_path / "model.onnx"), "--dot").stdout
    assert (text.count('label="Transpose'), text.count("subgraph cluster")) == (2, 3)
    assert "float32[2*N,3]" in text


@pytest.mark.parametrize(
    ("declared", "shown"),
    [
        (["lambda", "min", "max"], ["lambda_", "min_", "max_"]),
        (["past + 1", "s0*s1", "2 x"], ["past_plus_1", "s0_times_s1", "_2_x"]),
    ],
)
def test_symbols_are_python_names_and_are_saved_as_declared(declared, shown, tmp_path):
    path = saved(make_model(node("Relu", "x"), {"x": (np.float32, declared)}), tmp_path / "model.onnx")
    assert dump(path, "--save", path)["tensors"]["y"]["shape"] == shown
    assert [dim.dim_param for dim in onnx.load(path).graph.output[0].type.tensor_type.shape.dim] == declared
    assert "max" in cli("dump", path, "--shape", "x=max,1,1", status=2).stderr


def declared_shapes(graph):
    values = (*graph.input, *graph.value_info, *graph.output)
    return {v.name: [dim.dim_param or dim.dim_value for dim in v.type.tensor_type.shape.dim] for v in values}


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("target", ["a/model.onnx", "a/copy.onnx", "b/copy.onnx"])
def test_a_saved_model_is_valid_annotated_and_complete(external, target, tmp_path):
    nodes = [
        node("Constant", "", "b", value=onnx.helper.make_tensor("b", onnx.TensorProto.FLOAT, [300], random(300))),
        node("Gemm", "x w b", "h"),
        node("MatMul", "h v", "k"),
        node("Reshape", "k flat"),
    ]
    weights = {"w": random(3, 300), "v": random(300, 2), "flat": np.array([-1])}
    model = make_model(nodes, {"x": (np.float32, ["N", 3])}, weights=weights)
    source = saved(model, tmp_path / "a/model.onnx", save_as_external_data=external, location="data", size_threshold=0)
    target = tmp_path / target
    target.parent.mkdir(exist_ok=True)
    cli("dump", source, "--save", target)
    if target.parent != source.parent:
        (source.parent / "data").unlink(missing_ok=True)
    onnx.checker.check_model(target, full_check=True)
    copy = onnx.load(target)
    assert declared_shapes(copy.graph) == {name: tensor["shape"] for name, tensor in dump(model)["tensors"].items()}
    inputs = {"x": random(2, 3)}
    expected = onnxruntime_outputs(model, inputs)
    np.testing.assert_array_equal(onnxruntime_outputs(copy, inputs)["y"], expected["y"])
    check(target, inputs, expected)


def test_subgraphs_are_saved_with_their_types(tmp_path):
    path = saved(nested(), tmp_path / "model.onnx")
    cli("dump", path, "--save", path, "--set", "N=4")
    onnx.checker.check_model(path, full_check=True)
    branches = {attribute.name: attribute.g for attribute in onnx.load(path).graph.node[1].attribute}
    assert declared_shapes(branches["else_branch"])["twice"] == [8, 3]
    assert declared_shapes(branches["then_branch"].node[0].attribute[0].g)["turned"] == [3, 4]


def test_a_failed_save_changes_no_file(tmp_path):
    model = make_model(node("MatMul", "x w"), {"x": random(2, 3)}, weights={"w": random(3, 300)})
    source = saved(model, tmp_path / "a/model.onnx", save_as_external_data=True, location="data")
    assert "holds its weights" in cli("dump", source, "--save", source.parent / "data", status=3).stderr
    target = tmp_path / "old.onnx"
    target.write_text("old")
    cli("dump", source, "--shape", "x=2,5", "--save", target, status=3)
    (source.parent / "data").unlink()
    cli("dump", source, "--save", target, status=3)
    assert target.read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "old.onnx"]
