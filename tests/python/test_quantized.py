"""Quantisation, and the integer products over the whole range of their codes."""

import ml_dtypes
import numpy as np
import pytest

from conftest import check, dump, error, make_model, node, random, random_codes, reference_outputs

U8, I8 = np.uint8, np.int8


def scales(*shape):
    return np.asarray(2.0 ** (random(*shape, dtype=I8) // 4 - 5), np.float32)


def with_weights(op, x, *constants, outputs="y", **attributes):
    weights = {f"c{i}": constant for i, constant in enumerate(constants)}
    return make_model(node(op, ["x", *weights], outputs, **attributes), {"x": x}, weights=weights, opset=25), {"x": x}


def agrees(*arguments, **options):
    model, inputs = with_weights(*arguments, **options)
    check(model, inputs, reference_outputs(model, inputs), rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [U8, I8, np.int16, ml_dtypes.int4, ml_dtypes.uint2])
@pytest.mark.parametrize(
    ("shape", "attributes"),
    [
        ((), {}),
        ((35,), {"axis": 1}),
        ((50,), {"axis": -1}),
        ((3, 5, 50), {"axis": 1, "block_size": 8}),
        ((3, 35, 3), {"axis": 2, "block_size": 20}),
    ],
)
def test_quantize_and_dequantize(dtype, shape, attributes):
    parameters = scales(*shape), random_codes(*shape, dtype=dtype)
    agrees("QuantizeLinear", np.round(random(3, 35, 50) * 64) / 64, *parameters, **attributes)
    agrees("DequantizeLinear", random_codes(3, 35, 50, dtype=dtype), *parameters, **attributes)


def test_quantize_saturates():
    x = np.float32([np.inf, -np.inf, 3e9, -3e9, 0.5, 1.5])
    check(*with_weights("QuantizeLinear", x, np.float32(1), I8(1)), I8([127, -128, 127, -128, 1, 3]))


def test_dynamic_quantize():
    agrees("DynamicQuantizeLinear", random(9001), outputs="y scale zero")


def test_adjacent_products_do_not_saturate():
    model, inputs = with_weights("MatMulInteger", np.full((2, 64), 255, U8), np.full((64, 3), -128, I8))
    check(model, inputs, np.full((2, 3), 64 * 255 * -128, np.int32))
    assert "PackIntegerWeights" in [entry["op"] for entry in dump(model, "--optimized")["nodes"]]


@pytest.mark.parametrize(("left", "right"), [(U8, I8), (I8, U8)])
@pytest.mark.parametrize(
    "shapes",
    [
        [(2, 101, 67), (67, 83), (2, 101, 1), (83,)],
        [(2, 1, 7, 9), (3, 9, 5), (), (3, 1, 5)],
        [(9,), (9,), (), ()],
        [(3, 0), (0, 2), (), ()],
    ],
    ids=str,
)
def test_integer_matmul(left, right, shapes):
    a, b, a_zero, b_zero = (
        random_codes(*shape, dtype=dtype) for shape, dtype in zip(shapes, [left, right] * 2, strict=True)
    )
    sums = (a.astype(np.int32) - a_zero) @ (b.astype(np.int32) - b_zero)
    check(*with_weights("MatMulInteger", a, b, a_zero, b_zero), sums)
    a_scale, b_scale, y_zero = scales(*a_zero.shape), scales(*b_zero.shape), random_codes(dtype=left)
    y = np.clip(np.rint(sums * a_scale * b_scale) + y_zero, np.iinfo(left).min, np.iinfo(left).max).astype(left)
    check(*with_weights("QLinearMatMul", a, a_scale, a_zero, b, b_scale, b_zero, np.float32(1), y_zero), y)


def test_float8_matmul():
    a, b, zero = (np.asarray(x, ml_dtypes.float8_e4m3fn) for x in ([[1, 2], [3, 4]], [[2], [0.5]], 0))
    model, inputs = with_weights(
        "QLinearMatMul", a, np.float32([1, 2]), zero, b, np.float32(1), zero, np.float32(0.5), zero
    )
    check(model, inputs, np.asarray([[6], [32]], a.dtype))


@pytest.mark.parametrize(("left", "right"), [(U8, U8), (I8, I8)])
@pytest.mark.parametrize(
    ("image", "weights", "attributes"),
    [
        ((2, 19, 11, 13), (70, 19, 3, 3), {"pads": [1, 2, 0, 1], "strides": [1, 2]}),
        ((1, 24, 9, 9), (24, 1, 3, 3), {"group": 24, "auto_pad": "SAME_UPPER"}),
        ((1, 6, 20), (12, 2, 3), {"group": 3, "dilations": [2]}),
    ],
)
def test_integer_conv(left, right, image, weights, attributes):
    x, w, x_zero, w_zero = (
        random_codes(*image, dtype=left),
        random_codes(*weights, dtype=right),
        random_codes(dtype=left),
        random_codes(weights[0], dtype=right),
    )
    per_channel = (-1,) + (1,) * (x.ndim - 2)
    centred = x.astype(np.float64) - x_zero, w.astype(np.float64) - w_zero.reshape(*per_channel, 1)
    sums = reference_outputs(*with_weights("Conv", *centred, **attributes))["y"]
    check(*with_weights("ConvInteger", x, w, x_zero, w_zero, **attributes), sums.astype(np.int32))
    w_scale, bias = scales(weights[0]), random_codes(weights[0], dtype=np.int16).astype(np.int32)
    y = np.rint((sums + bias.reshape(per_channel)) * w_scale.reshape(per_channel) / 32) + 3
    operands = x, np.float32(0.25), x_zero, w, w_scale, w_zero, np.float32(8), left(3), bias
    check(
        *with_weights("QLinearConv", *operands, **attributes),
        np.clip(y, np.iinfo(left).min, np.iinfo(left).max).astype(left),
    )


def test_parameters_of_the_wrong_shape():
    assert "broadcasts to [1,5]" in error(
        *with_weights("MatMulInteger", random_codes(2, 3), random_codes(3, 5), random_codes(), random_codes(4))
    )
    assert "QuantizeLinear" in error(*with_weights("QuantizeLinear", random(2, 3), scales(4)))
