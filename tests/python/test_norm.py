"""Normalisations and global pools, in every float type and both data formats, against float64 NumPy."""

import ml_dtypes
import numpy as np
import pytest

from conftest import check, error, make_model, node, optimized_ops, random

RTOL = {np.float16: 1e-3, ml_dtypes.bfloat16: 8e-3, np.float32: 1e-5, np.float64: 1e-11}
EPSILON = 2.0**-10

every_float = pytest.mark.parametrize("dtype", RTOL)
both_formats = pytest.mark.parametrize("data_format", ["NCHW", "NHWC"])


def wide(array):
    return array.astype(np.float64)


def laid_out(array, data_format):
    return np.ascontiguousarray(np.moveaxis(array, 1, -1)) if data_format == "NHWC" and array.ndim > 2 else array


def standardized(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + EPSILON)


def check_node(op, x, weights, expected, opset=23, **attributes):
    """`expected` has the float64 values of each output."""
    dtype = x.dtype.type
    outputs = [f"y{index}" for index in range(len(expected))]
    model = make_model(node(op, ["x", *weights], outputs, **attributes), {"x": x}, weights=weights, opset=opset)
    check(model, {"x": x}, [values.astype(dtype) for values in expected], rtol=RTOL[dtype], atol=RTOL[dtype])


def batch_parameters(*shape, dtype=np.float32):
    parameters = {name: random(*shape, dtype=dtype) for name in ("scale", "bias", "mean", "variance")}
    return parameters | {"variance": np.abs(parameters["variance"])}


def batch_norm(x, scale, bias, mean, variance):
    scale, bias, mean, variance = (
        wide(each).reshape(each.shape + (1,) * (x.ndim - 1 - each.ndim)) for each in (scale, bias, mean, variance)
    )
    return (wide(x) - mean) / np.sqrt(variance + EPSILON) * scale + bias


@every_float
@both_formats
@pytest.mark.parametrize("shape", [(7,), (4, 19), (1, 3, 21), (2, 70, 3, 3), (2, 3, 2, 1, 9)])
@pytest.mark.parametrize("training", [0, 1])
def test_batch_normalization(dtype, data_format, shape, training):
    x = random(*shape, dtype=dtype)
    weights = batch_parameters(shape[1] if len(shape) > 1 else 1, dtype=dtype)
    used, running = weights, []
    if training:
        axes = tuple(axis for axis in range(x.ndim) if axis != 1)
        batch = {"mean": wide(x).mean(axes).reshape(-1), "variance": wide(x).var(axes).reshape(-1)}
        used, running = weights | batch, [0.75 * wide(weights[name]) + 0.25 * batch[name] for name in batch]
    expected = [laid_out(batch_norm(x, **used), data_format), *running]
    attributes = {"epsilon": EPSILON, "momentum": 0.75, "training_mode": training, "data_format": data_format}
    check_node("BatchNormalization", laid_out(x, data_format), weights, expected, **attributes)


@pytest.mark.parametrize(
    ("opset", "attributes", "parameter_shape"),
    [
        (6, {"is_test": 1}, (3,)),
        (7, {"spatial": 0}, (3, 4, 5)),
        (8, {"spatial": 0}, (3,)),
        (9, {"momentum": 0.5}, (3,)),
    ],
)
def test_batch_normalization_of_old_opsets_uses_stored_statistics(opset, attributes, parameter_shape):
    x, weights = random(2, 3, 4, 5), batch_parameters(*parameter_shape)
    check_node("BatchNormalization", x, weights, [batch_norm(x, **weights)], opset, epsilon=EPSILON, **attributes)


def test_batch_normalization_of_float16_with_float32_parameters():
    x, weights = random(2, 3, 5, dtype=np.float16), batch_parameters(3)
    check_node("BatchNormalization", x, weights, [batch_norm(x, **weights)], epsilon=EPSILON)


def test_batch_normalization_names_a_parameter_of_the_wrong_size():
    inputs = {"x": random(2, 3, 5)}
    model = make_model(node("BatchNormalization", "x scale bias mean variance"), inputs, weights=batch_parameters(4))
    assert "'scale' is 4, but axis 1 of 'x' is 3" in error(model, inputs)


@every_float
@both_formats
@pytest.mark.parametrize("shape", [(2, 4, 10), (1, 35, 13, 11), (2, 3, 2, 1, 9)])
def test_global_pools(dtype, data_format, shape):
    x = random(*shape, dtype=dtype)
    over = {"axis": tuple(range(2, x.ndim)), "keepdims": True}
    cases = [("Average", {}, wide(x).mean(**over)), ("Max", {}, wide(x).max(**over)), ("Min", {}, wide(x).min(**over))]
    cases += [("Lp", {"p": p}, (np.abs(wide(x)) ** p).sum(**over) ** (1 / p)) for p in (1, 2, 3)]
    for kind, attributes, expected in cases:
        attributes["data_format"] = data_format
        check_node(f"Global{kind}Pool", laid_out(x, data_format), {}, [laid_out(expected, data_format)], **attributes)


@every_float
@both_formats
@pytest.mark.parametrize("groups", [None, 1, 3])
@pytest.mark.parametrize("height", [5, 41])
def test_instance_and_group_normalization(dtype, data_format, groups, height):
    x = (random(2, 6, height, 7) + 30).astype(dtype)
    weights = {"scale": random(6, dtype=dtype), "bias": random(6, dtype=dtype)}
    y = standardized(wide(x).reshape(2, groups or 6, -1), 2).reshape(x.shape)
    y = y * wide(weights["scale"])[:, None, None] + wide(weights["bias"])[:, None, None]
    op, attributes = ("GroupNormalization", {"num_groups": groups}) if groups else ("InstanceNormalization", {})
    attributes |= {"epsilon": EPSILON, "data_format": data_format}
    check_node(op, laid_out(x, data_format), weights, [laid_out(y, data_format)], **attributes)


@every_float
@pytest.mark.parametrize(("axis", "parameter_shape"), [(-1, (5,)), (1, (5, 5)), (1, (5,)), (2, (5, 1)), (0, ())])
def test_layer_and_rms_normalization(dtype, axis, parameter_shape):
    x, scale, bias = random(3, 5, 5, dtype=dtype), *(random(*parameter_shape, dtype=dtype) for _ in range(2))
    axes = tuple(range(axis % 3, 3))
    y = standardized(wide(x), axes) * wide(scale) + wide(bias)
    check_node("LayerNormalization", x, {"scale": scale, "bias": bias}, [y], axis=axis, epsilon=EPSILON)
    y = wide(x) / np.sqrt((wide(x) ** 2).mean(axes, keepdims=True) + EPSILON) * wide(scale)
    check_node("RMSNormalization", x, {"scale": scale}, [y], axis=axis, epsilon=EPSILON)


@pytest.mark.parametrize("outputs", [1, 3])
def test_layer_normalization_of_a_large_mean(outputs):
    x = np.array([[40000, 40001, 40002, 40003]], np.float32)
    deviation = np.sqrt(1.25 + EPSILON)
    expected = [np.array([[-1.5, -0.5, 0.5, 1.5]]) / deviation, np.array([[40001.5]]), np.array([[1 / deviation]])]
    check_node("LayerNormalization", x, {"scale": np.ones(4, np.float32)}, expected[:outputs], epsilon=EPSILON)


def test_lp_normalization_leaves_zeros_alone():
    x = np.array([[3, -4], [0, 0]], np.float32)
    check_node("LpNormalization", x, {}, [wide(x) / 5])
    check_node("LpNormalization", x, {}, [np.sign(wide(x))], p=1, axis=0)


@pytest.mark.parametrize("activation", ["Relu", "Sigmoid"])
def test_batch_normalization_takes_in_one_activation(activation):
    nodes = [
        node("BatchNormalization", "x scale bias mean variance", "n"),
        node(activation, "n", "a"),
        node("Tanh", "a"),
    ]
    inputs = {"x": random(2, 3, 21)}
    inputs["x"][0, 0, 0] = np.nan
    model = make_model(nodes, inputs, weights=batch_parameters(3))
    assert optimized_ops(model) == ["BatchNormalization", "Tanh"]
    check(model, inputs)


def test_mean_variance_normalization():
    x = random(2, 3, 4, 5)
    over = {"axis": (0, 2, 3), "keepdims": True}
    check_node("MeanVarianceNormalization", x, {}, [(wide(x) - wide(x).mean(**over)) / wide(x).std(**over)])
