"""`tinfer dump`: the table, the JSON form and the flags."""

import numpy as np
import pytest

from conftest import ROOT, cli, dump, make_model, node, optimized_ops, random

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
