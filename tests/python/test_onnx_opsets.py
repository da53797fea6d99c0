"""Old opsets: against ONNX Runtime from opset 7 on, and against NumPy before it."""

import numpy as np
import pytest

from conftest import check, make_model, node, onnxruntime_outputs, random


@pytest.mark.parametrize(
    ("opset", "proto"),
    [
        (7, node("Clip", "x", min=-0.5, max=0.25)),
        (7, node("Clip", "x", max=0.25)),
        (7, node("LpPool", "x", kernel_shape=[1, 2], p=3)),
        (7, node("Upsample", "x", scales=[1.0, 1.0, 2.0, 1.5], mode="linear")),
        (9, node("TopK", "x", "y i", k=2, axis=1)),
        (7, node("Dropout", "x", ratio=0.3)),
        (7, node("Pad", "x", pads=[0, 0, 1, 2, 0, 1, 0, 1], value=3.0)),
        (7, node("Pad", "x", pads=[0, 0, 1, 2, 0, 0, 0, 1], mode="reflect")),
        (9, node("Slice", "x", starts=[1, -3], ends=[99, -1], axes=[1, 3])),
        (9, node("Slice", "x", starts=[1], ends=[2])),
        (11, node("Split", "x", "y z", axis=3, split=[1, 3])),
        (13, node("Split", "x", "y z", axis=3)),
        (11, node("Squeeze", "x", axes=[2])),
        (11, node("Squeeze", "x")),
        (11, node("Unsqueeze", "x", axes=[0, -1])),
        (11, node("ReduceSum", "x", axes=[1, -1], keepdims=0)),
        (13, node("ReduceMean", "x", axes=[1])),
        (13, node("ReduceMax", "x")),
        *((11, node(op, "x")) for op in ("Softmax", "LogSoftmax", "Hardmax")),
        *((11, node("Softmax", "x", axis=axis)) for axis in (0, 3, -1, -3)),
    ],
    ids=lambda value: getattr(value, "op_type", value),
)
def test_against_onnxruntime(opset, proto):
    x = random(2, 3, 1, 4) if proto.op_type != "Pad" else random(2, 3, 3, 4)
    check(make_model(proto, {"x": (np.float32, ["N", *x.shape[1:]])}, opset=opset), {"x": x})


def test_a_bound_takes_the_dtype_of_the_input():
    x = random(9, dtype=np.float64)
    check(make_model(node("Clip", "x", min=0.0, max=0.5), {"x": x}, opset=6), {"x": x}, x.clip(0, 0.5))


@pytest.mark.parametrize(
    ("proto", "expected"),
    [
        (node("Relu", "x", consumed_inputs=[0]), lambda x: np.maximum(x, 0)),
        (node("Cast", "x", to="DOUBLE"), lambda x: x.astype(np.float64)),
        (node("Concat", "x x"), lambda x: np.concatenate([x, x], 1)),
        (node("Reshape", "x", shape=[3, -1]), lambda x: x.reshape(3, 2)),
        (node("Pad", "x", paddings=[1, 0, 0, 2]), lambda x: np.pad(x, [(1, 0), (0, 2)])),
        (node("Dropout", "x", "y mask", is_test=1), lambda x: [x, np.ones_like(x)]),
    ],
)
def test_opset_1(proto, expected):
    x = random(2, 3)
    check(make_model(proto, {"x": x}, opset=1), {"x": x}, expected(x))


@pytest.mark.parametrize(
    ("shape", "axis", "aligned"),
    [((3,), 1, (3, 1, 1)), ((2, 3), 0, (2, 3, 1, 1)), ((3,), 3, (3,)), ((3,), None, (3,)), ((), 1, ())],
)
def test_broadcasting_from_an_axis(shape, axis, aligned):
    inputs = {"a": random(2, 3, 3, 3), "b": random(*shape)}
    model = make_model(node("Sub", "a b", broadcast=1, axis=axis), inputs, opset=6)
    check(model, inputs, inputs["a"] - inputs["b"].reshape(aligned))


def test_prelu_had_a_slope_for_each_channel():
    x, slope = random(2, 3, 3), random(3)
    model = make_model(node("PRelu", "x slope"), {"x": x}, weights={"slope": slope}, opset=6)
    check(model, {"x": x}, np.where(x < 0, x * slope[:, None], x))


@pytest.mark.parametrize(
    ("opset", "attributes", "shape"),
    [
        (1, {"is_test": 1, "consumed_inputs": [0, 0, 0, 1, 1]}, (3,)),
        (6, {"is_test": 1}, (3,)),
        (7, {"spatial": 0}, (3, 4)),
        (7, {"spatial": 0}, (3,)),
        (9, {"momentum": 0.5}, (3,)),
    ],
)
def test_batch_normalization_with_one_output_uses_stored_statistics(opset, attributes, shape):
    x = random(2, 3, 4)
    weights = {"s": random(*shape), "b": random(*shape), "m": random(*shape), "v": random(*shape) ** 2 + 1}
    s, b, m, v = (weight.reshape(3, -1) for weight in weights.values())
    proto = node("BatchNormalization", "x s b m v", ["y", "", ""], **attributes)
    check(make_model(proto, {"x": x}, weights=weights, opset=opset), {"x": x}, (x - m) / np.sqrt(v + 1e-5) * s + b)


def test_batch_normalization_with_five_outputs_trains():
    x = random(8, 3)
    weights = {"s": random(3), "b": random(3), "m": random(3), "v": random(3) ** 2}
    s, b, m, v = weights.values()
    mean, variance = x.mean(0), x.var(0)
    y = (x - mean) / np.sqrt(variance + 1e-5) * s + b
    model = make_model(node("BatchNormalization", "x s b m v", "y rm rv sm sv"), {"x": x}, weights=weights, opset=9)
    check(model, {"x": x}, [y, 0.9 * m + 0.1 * mean, 0.9 * v + 0.1 * variance, mean, variance])


def test_group_normalization_had_a_scale_for_each_group():
    x = random(2, 6, 5)
    weights = {"s": random(2), "b": random(2)}
    check(make_model(node("GroupNormalization", "x s b", num_groups=2), {"x": x}, weights=weights, opset=18), {"x": x})


def test_scatter():
    inputs = {"x": random(3, 2), "i": np.int64([[2, 0]]), "u": random(1, 2)}
    check(make_model(node("Scatter", "x i u"), inputs, opset=9), inputs)


@pytest.mark.parametrize(
    ("proto", "expected"),
    [
        (node("Selu", "x"), lambda x: np.float32(1.0507) * np.where(x > 0, x, np.float32(1.6732) * np.expm1(x))),
        (node("LpPool", "x", kernel_shape=[2, 3], p=1.0), lambda x: abs(x).sum((2, 3), keepdims=True)),
        (node("GlobalLpPool", "x", p=1.0), lambda x: abs(x).sum((2, 3), keepdims=True)),
        (node("Upsample", "x", height_scale=2.0, width_scale=3.0), lambda x: x.repeat(2, 2).repeat(3, 3)),
        (
            node("Upsample", "x", height_scale=2.0, width_scale=1.0, mode="bilinear"),
            lambda x: (x[:, :, [0, 0, 1, 1]] + x[:, :, [0, 1, 1, 1]]) / 2,
        ),
    ],
)
def test_images_at_opset_1(proto, expected):
    x = random(2, 3, 2, 3)
    check(make_model(proto, {"x": x}, opset=1), {"x": x}, expected(x), rtol=2e-6, atol=1e-6)


@pytest.mark.parametrize(("op", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_recurrent_operators_had_a_flag_for_their_sequence(op, gates):
    inputs = {"x": random(4, 2, 3)}
    weights = {"w": random(1, 5 * gates, 3), "r": random(1, 5 * gates, 5)}
    old = make_model(node(op, "x w r", "y h", hidden_size=5, output_sequence=1), inputs, weights=weights, opset=1)
    new = make_model(node(op, "x w r", "y h", hidden_size=5), inputs, weights=weights, opset=7)
    check(old, inputs, onnxruntime_outputs(new, inputs))
