"""What the differential tester has found, each as the smallest graph that showed it."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from conftest import check, make_model, node, optimized_ops, random


@pytest.mark.parametrize("channels", [2, 3, 5])
def test_rows_of_padding_under_weights_with_a_zero_point(channels):
    """A line of the window whose bytes are no multiple of four is read past its end, into the next row."""
    inputs = {"x": np.full((1, channels, 2, 14), 50, np.uint8)}
    weights = {"w": random(16, channels, 3, 3, dtype=np.int8), "x_zero": np.uint8(0), "w_zero": np.int8(5)}
    check(make_model(node("ConvInteger", "x w x_zero w_zero", pads=[1, 0, 0, 0]), inputs, weights=weights), inputs)


def test_a_loop_over_a_cell_keeps_its_state_through_no_trips():
    cell = [
        node("Gather", "x trip", "step"),
        node("MatMul", "step w", "a"),
        node("MatMul", "state u", "b"),
        node("Add", "a b", "sum"),
        node("Tanh", "sum", "next"),
        node("Identity", "going", "goes_on"),
    ]
    declared = [
        helper.make_tensor_value_info("trip", TensorProto.INT64, []),
        helper.make_tensor_value_info("going", TensorProto.BOOL, []),
        helper.make_tensor_value_info("state", TensorProto.FLOAT, [2, 4]),
    ]
    body = helper.make_graph(cell, "cell", declared, [*map(helper.make_empty_tensor_value_info, ["goes_on", "next"])])
    nodes = [node("Shape", "x", "shape"), node("Gather", "shape first", "n"), node("Loop", "n true h", body=body)]
    weights = {"w": random(3, 4), "u": random(4, 4), "first": np.int64(0), "true": np.True_}
    inputs = {"x": random(0, 2, 3), "h": random(2, 4)}
    model = make_model(nodes, inputs | {"x": (np.float32, ["T", 2, 3])}, weights=weights)
    assert "Loop" not in optimized_ops(model)
    check(model, inputs, inputs["h"])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rms_norm_of_both_infinities(dtype):
    inputs = {"x": np.array([[1, np.inf, -np.inf], [1, np.inf, np.nan]], dtype)}
    model = make_model(node("RMSNormalization", "x scale"), inputs, weights={"scale": np.ones(1, dtype)}, opset=23)
    check(model, inputs, np.array([[0, np.nan, np.nan], [np.nan] * 3], dtype))
