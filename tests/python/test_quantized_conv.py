"""Convolutions of codes: their kernels against exact sums, and the ways of writing them that the optimizer fuses.

Scales are powers of two, so that float arithmetic is exact and every path must give the same codes.
"""

import numpy as np
import pytest

from conftest import check, make_model, node, optimized_ops, random, random_codes, reference_outputs, run
from net import Net

U8, I8 = np.uint8, np.int8


def same_padding(size, rank=2):
    return {"pads": [size // 2] * 2 * rank}


def depthwise(channels, size, stride):
    attributes = {"group": channels, "strides": [stride] * 2, **same_padding(size)}
    return (2, channels, 23, 37), (channels, 1, size, size), attributes


WINDOWS = [
    ((2, 3, 37, 70), (24, 3, 7, 7), {"strides": [2, 2], **same_padding(7)}),
    ((1, 3, 9, 9), (5, 3, 1, 1), {}),
    ((1, 32, 60, 40), (48, 32, 3, 3), same_padding(3)),
    ((2, 8, 9, 9), (70, 8, 1, 1), {"strides": [2, 2]}),
    ((1, 58, 7, 7), (58, 58, 1, 1), {}),
    ((1, 256, 3, 3), (200, 256, 3, 3), same_padding(3)),
    ((1, 12, 8, 9), (6, 12, 2, 3), {"dilations": [3, 2], "pads": [9, 0, 1, 7]}),
    ((1, 24, 9, 9), (24, 4, 3, 3), {"group": 6, **same_padding(3)}),
    ((1, 10, 9, 9), (40, 5, 1, 1), {"group": 2}),
    ((1, 5, 9, 9), (10, 1, 3, 3), {"group": 5}),
    ((2, 5, 300), (20, 5, 10), {"strides": [5], "pads": [3, 3]}),
    ((1, 4, 5, 6, 7), (9, 4, 3, 2, 3), {"pads": [1, 0, 1, 1, 1, 0]}),
    ((1, 20, 40), (20, 1, 5), {"group": 20, **same_padding(5, 1)}),
    ((1, 20, 9, 9), (20, 1, 7, 7), {"group": 20, **same_padding(7)}),
    ((1, 20, 9, 9), (20, 1, 3, 3), {"group": 20, "dilations": [2, 1]}),
    *[depthwise(*sizes) for sizes in [(88, 3, 1), (3, 3, 2), (58, 5, 1), (144, 5, 2)]],
]


@pytest.mark.parametrize(("dtype", "weight_zeros"), [(U8, False), (I8, False), (U8, True)])
@pytest.mark.parametrize(("image", "filters", "attributes"), WINDOWS, ids=str)
def test_sums_are_exact(dtype, weight_zeros, image, filters, attributes):
    x, x_zero, w = (
        random_codes(*image, dtype=dtype),
        random_codes(dtype=dtype),
        random_codes(*filters, dtype=U8 if weight_zeros else I8),
    )
    if dtype == I8:
        x_zero = I8(-128)  # The padding is then 0 in unsigned codes, and the kernel passes over it.
    w_zero = random_codes(filters[0]) if weight_zeros else np.zeros(filters[0], I8)
    centred = {"x": x.astype(np.float64) - x_zero, "w": (w.T.astype(np.float64) - w_zero).T}
    sums = reference_outputs(make_model(node("Conv", "x w", **attributes), centred), centred)["y"].astype(np.int32)
    weights = {"w": w, "x_zero": x_zero, "w_zero": w_zero}
    model = make_model(node("ConvInteger", "x w x_zero w_zero", **attributes), {"x": x}, weights=weights)
    check(model, {"x": x}, sums)
    np.testing.assert_array_equal(run(model, {"x": x}, "--threads", 3)["y"], sums)


class Network(Net):
    """Builds a graph in the QDQ form on an input `x` of 3 channels."""

    def __init__(self, dtype=U8):
        super().__init__()
        self.dtype = dtype

    def requantize(self, x, scale=1 / 16, zero=100):
        parameters = np.float32(scale), self.dtype(zero + np.iinfo(self.dtype).min)
        return self("DequantizeLinear", self("QuantizeLinear", x, *parameters), *parameters)

    def conv(self, x, inputs, outputs, size=3, group=1, axis=0):
        w = random_codes(outputs, inputs // group, size, size, dtype=I8)
        scales = np.float32(2.0 ** -(9 + np.arange(w.shape[axis]) % 2))
        bias = self("DequantizeLinear", random_codes(outputs, dtype=I8).astype(np.int32), np.float32(1 / 128))
        weights = self("DequantizeLinear", w, scales, axis=axis)
        return self("Conv", x, weights, bias, group=group, **same_padding(size))

    def checked_ops(self, outputs=None, **tolerances):
        inputs = {"x": random(2, 3, 13, 18)}
        model = make_model(self.nodes, inputs, outputs, self.weights)
        check(model, inputs, **(tolerances or {"rtol": 0, "atol": 0}))
        return optimized_ops(model)


EDGES = ["QuantizeLinear", "DequantizeLinear", "Transpose"]


def inside(ops):
    """The operators apart from one of each of those at the edges of a region."""
    for edge in EDGES:
        if edge in ops:
            ops.remove(edge)
    return ops


@pytest.mark.parametrize("dtype", [U8, I8])
def test_a_chain_stays_in_channels_last_codes(dtype):
    n = Network(dtype)
    x = n.requantize(n("Relu", n.conv(n.requantize("x"), 3, 70)))
    x = n.requantize(n("Clip", n.conv(x, 70, 70, group=70), np.float32(0), np.float32(6)), 1 / 32, 0)
    n.requantize(n("Relu", n.conv(x, 70, 20, size=1)), zero=0)
    assert inside(n.checked_ops()) == ["QuantizedConv"] * 3


@pytest.mark.parametrize("quantized_residual", [False, True])
def test_a_residual_before_the_quantisation(quantized_residual):
    n = Network()
    x = n.requantize("x")
    shortcut = n.conv(x, 3, 20, size=1)
    shortcut = n.requantize(shortcut) if quantized_residual else shortcut
    n.requantize(n("Relu", n("Add", n.conv(x, 3, 20), shortcut)))
    assert "Add" not in n.checked_ops()


@pytest.mark.parametrize("dtype", [U8, I8])
@pytest.mark.parametrize("order", [1, -1])
def test_a_sum_and_a_table_follow_in_the_cache(dtype, order):
    n = Network(dtype)
    x = n.requantize(n.conv(n.requantize("x"), 3, 70))
    total = n.requantize(n("Add", *[n.requantize(n.conv(x, 70, 70), 1 / 4), x][::order]), 1 / 8)
    n.requantize(n("LeakyRelu", total, alpha=0.25))
    assert inside(n.checked_ops()) == ["QuantizedConv"] * 2


def test_codes_that_are_read_twice_keep_their_table_apart():
    n = Network()
    x = n.requantize(n.conv(n.requantize("x"), 3, 20))
    assert "LookUpCodes" in n.checked_ops([x, n.requantize(n("LeakyRelu", x, alpha=0.25))])


def test_channels_last_qlinear_conv():
    x = random_codes(2, 9, 8, 5)
    parameters = (
        np.float32(0.25),
        U8(7),
        random_codes(20, 5, 3, 3, dtype=I8),
        np.float32(1 / 128),
        I8(0),
        np.float32(1),
        U8(99),
    )
    weights = {f"c{i}": parameter for i, parameter in enumerate(parameters)}
    conv = node("QLinearConv", ["x", *weights], domain="com.microsoft", channels_last=1, strides=[2, 1])
    check(make_model(conv, {"x": x}, weights=weights), {"x": x})


def test_batch_normalisation_and_a_float_result():
    n = Network()
    x = n.conv(n.requantize("x"), 3, 20)
    n("HardSwish", n("BatchNormalization", x, random(20), random(20), random(20), random(20) ** 2 + np.float32(0.5)))
    assert inside(n.checked_ops(rtol=1e-4, atol=1e-5)) == ["QuantizedConv"]


def test_a_result_that_is_also_an_output_stays_real():
    n = Network()
    real = n.conv(n.requantize("x"), 3, 20)
    assert "QuantizedConv" in n.checked_ops([real, n.requantize(n("Relu", real))])


def test_scales_along_the_inputs_are_not_fused():
    n = Network()
    n.requantize(n.conv(n.requantize("x"), 3, 20, axis=1))
    assert "QuantizedConv" not in n.checked_ops()


@pytest.mark.parametrize("image", [(1, 6, 50), (2, 6, 9, 8)])
def test_dynamic_quantisation(image):
    n, rank = Network(), len(image) - 2
    n.nodes.append(node("DynamicQuantizeLinear", "x", "codes scale zero"))
    sums = n("ConvInteger", "codes", random_codes(20, 6, *[3] * rank), "zero", U8(120), **same_padding(3, rank))
    scaled = n("Mul", n("Cast", sums, to=1), n("Mul", "scale", np.float32(0.01)))
    n("Relu", n("Add", scaled, random(1, 20, *[1] * rank)))
    inputs = {"x": random(*image)}
    model = make_model(n.nodes, inputs, weights=n.weights)
    check(model, inputs)
    assert not {"Cast", "Add", "Relu", "ElementwiseChain"} & set(optimized_ops(model))
