"""TensorFlow and TFLite files that no converter would write. Each is refused, or else gives the right answer."""

import json
import subprocess

import numpy as np
import pytest

from conftest import ROOT, check, error
from test_tensorflow_graphs import field, function_def, graph_def, node_def


def tflite_model(folder, code, operator, tensors):
    """A model of one operator. The first tensor is its input, and the last its output."""
    subgraph = {"tensors": tensors, "inputs": [0], "outputs": [len(tensors) - 1], "operators": [operator]}
    (folder / "model.json").write_text(json.dumps({"operator_codes": [{"code": code}], "subgraphs": [subgraph]}))
    schema = ROOT / "src/loaders/tflite/tflite.fbs"
    subprocess.run(["flatc", "--no-warnings", "--binary", schema, "model.json"], cwd=folder, check=True)
    return folder / "model.bin"


def test_a_large_tensor_given_to_a_function_as_an_attribute():
    weights = np.arange(1000, dtype=np.float32)
    tensor = b"\x08\x01" + field(2, field(2, b"\x08\xe8\x07")) + field(4, weights.tobytes())
    constant = node_def("c", "Const", value=field(9, "given"))
    function = function_def("F", constant, node_def("sum", "AddV2", "a", "c:output:0"), result="sum:z:0")
    call = field(10, field(1, "F") + field(2, field(1, "given") + field(2, field(8, tensor))))
    check(
        graph_def(node_def("y", "PartitionedCall", "x", f=call), functions=[function]),
        {"x": weights},
        {"y": 2 * weights},
    )


def test_a_small_graph_with_millions_of_outputs():
    nodes = (node_def(f"n{index}", "Unpack", "x", num=b"\x18\xff\xff\x03") for index in range(5000))
    assert "the outputs of the nodes would take over" in error(graph_def(*nodes), {}, status=5)


@pytest.mark.parametrize("code", [110, 77], ids=["RANK", "SHAPE"])
def test_a_tflite_operator_without_inputs(tmp_path, code):
    model = tflite_model(tmp_path, code, {"inputs": [], "outputs": [1]}, [{"shape": [2]}, {"type": 2}])
    assert "input 0 is missing" in error(model, {})


def case_node(source, branches):
    names = b"".join(field(9, field(1, name)) for name in branches)
    return node_def("y", "Case", source, source, branches=field(1, names))


def graph_of_position(*nodes, functions):
    """Its input is an int32 scalar."""
    position = node_def("i", "Placeholder", dtype=b"\x30\x03", shape=field(7, b""))
    return b"".join(field(1, each) for each in (position, *nodes)) + b"".join(field(2, field(1, f)) for f in functions)


def test_the_branches_of_nested_cases_count_as_nesting():
    cases = (
        function_def(f"F{n}", case_node("a", ["F59"] * 63 + [f"F{n + 1}"]), result="y:output:0") for n in range(59)
    )
    model = graph_of_position(node_def("y", "F0", "i"), functions=[*cases, function_def("F59", result="a")])
    assert "nested 65 deep" in error(model, {}, status=5)


@pytest.mark.parametrize("position", [-1, 0, 1, 2, 3, 4, 5])
def test_a_position_out_of_range_takes_the_last_branch(position):
    constants = (node_def("c", "Const", value=field(8, b"\x08\x03\x38" + bytes([10 + n]))) for n in range(5))
    functions = [function_def(f"F{n}", constant, result="c:output:0") for n, constant in enumerate(constants)]
    model = graph_of_position(case_node("i", [f"F{n}" for n in range(5)]), functions=functions)
    check(model, {"i": np.int32(position)}, {"y": np.int32(10 + (position if 0 <= position < 5 else 4))})
