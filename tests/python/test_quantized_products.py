"""Quantised matrix products and attention, in each form that quantisers write, against ONNX Runtime's plain answer.

The scales are powers of two, so that float arithmetic is exact and every rounding has to agree.
"""

import numpy as np
import pytest

from conftest import check, dump, onnxruntime_outputs, optimized_ops, random, run
from net import Net

U8, I8 = np.uint8, np.int8


class Products(Net):
    def rounded(self, x, exponent, dtype=U8, zero=119):
        parameters = np.float32(2.0**exponent), dtype(zero - (128 if dtype == I8 else 0))
        return self("DequantizeLinear", self("QuantizeLinear", x, *parameters), *parameters)


def codes(*shape, dtype=I8):
    """Of seven bits, which ONNX Runtime multiplies without saturating on any CPU."""
    return np.asarray(np.clip(random(*shape) * 24, -63, 63) + (128 if dtype == U8 else 0)).astype(dtype)


def scales(*shape):
    return np.asarray(2.0 ** (random(*shape, dtype=I8) // 8 - 8), np.float32)


def eighths(*shape):
    return np.round(random(*shape) * 8) / 8


def working_ops(model):
    return [op for op in optimized_ops(model) if op not in ("Reshape", "Sizes")]


@pytest.mark.parametrize("dtype", [U8, I8])
@pytest.mark.parametrize("channels", [(), (75,)])
@pytest.mark.parametrize("activation", ["Relu", "Gelu"])
def test_dynamic_quantization(dtype, channels, activation):
    net = Products(x=random(2, 7, 70), residual=random(14, 75))
    x, scale, zero = net("DynamicQuantizeLinear", "x", outputs=3)
    sums = net("MatMulInteger", x, codes(70, 75, dtype=dtype), zero, codes(*channels, dtype=dtype))
    y = net("Add", random(75), net("Mul", net("Cast", sums, to=1), net("Mul", scale, scales(*channels))))
    net(activation, net("Add", net("Reshape", y, np.int64([14, 75])), "residual"))
    check(net.model(), net.inputs)
    assert working_ops(net.model()) == ["DynamicQuantizeLinear", "QuantizedMatMul"]


def test_sums_that_are_shared_or_scaled_by_row_stay_apart():
    net = Products(x=codes(5, 40, dtype=U8), by_row=random(5, 1))
    shared, scaled = (net("MatMulInteger", "x", codes(40, 33)) for _ in range(2))
    outputs = shared, net("Cast", shared, to=1), net("Mul", net("Cast", scaled, to=1), "by_row")
    check(net.model(*outputs), net.inputs)
    assert sorted(working_ops(net.model(*outputs))) == ["Cast", "MatMulInteger", "Mul", "QuantizedMatMul"]


def static_layer(dtype, channels, transposed=False):
    net = Products(x=random(9, 70))
    x = net.rounded("x", -5, dtype)
    weights = net("DequantizeLinear", codes(70, 70), scales(*channels), codes(*channels), axis=int(not transposed))
    product = net.rounded(net("Gemm", x, weights, transB=int(transposed)), -6, dtype)
    biased = net.rounded(net("Add", eighths(70), product), -5, dtype, zero=90)
    return net, product, net("QuantizeLinear", net("Add", biased, x), np.float32(1 / 16), dtype(40))


@pytest.mark.parametrize("dtype", [U8, I8])
@pytest.mark.parametrize("channels", [(), (70,)])
@pytest.mark.parametrize("transposed", [False, True])
def test_static_quantization_keeps_every_rounding(dtype, channels, transposed):
    net, _, _ = static_layer(dtype, channels, transposed)
    check(net.model(), net.inputs)
    assert working_ops(net.model()) == ["QuantizeLinear", "QuantizedMatMul"]


def test_a_rounded_product_that_is_an_output_too():
    net, product, y = static_layer(U8, ())
    check(net.model(product, y), net.inputs)


def test_weights_scaled_along_the_depth_stay_floats():
    net = Products(x=random(3, 70))
    net("MatMul", net.rounded("x", -5), net("DequantizeLinear", codes(70, 70), scales(70), axis=0))
    check(net.model(), net.inputs)
    assert "QuantizedMatMul" not in working_ops(net.model())


def test_an_int32_bias():
    net = Products(x=random(4, 70))
    scale = scales(80)
    bias = net("DequantizeLinear", (random(80) * 3000).astype(np.int32), scale / 32, axis=0)
    y = net("Gemm", net.rounded("x", -5), net("DequantizeLinear", codes(70, 80), scale), bias)
    net("QuantizeLinear", net("Relu", y), np.float32(1 / 64), U8(7))
    check(net.model(), net.inputs)
    assert working_ops(net.model()) == ["QuantizeLinear", "QuantizedMatMul"]


def test_a_product_of_two_activations():
    net = Products(a=random(2, 5, 30), b=random(2, 30, 9))
    net("QuantizeLinear", net("MatMul", net.rounded("a", -5), net.rounded("b", -4, I8)), np.float32(0.25), U8(99))
    check(net.model(), net.inputs)
    assert "QLinearMatMul" in working_ops(net.model())


def test_only_the_rows_that_are_read_are_dequantised():
    net = Products(ids=np.int64([[3, 99, -1]]))
    net("Gather", net("DequantizeLinear", codes(100, 64), scales(), codes()), "ids")
    check(net.model(), net.inputs)
    assert working_ops(net.model()) == ["Gather", "DequantizeLinear"]


@pytest.mark.parametrize("dtype", [U8, I8])
@pytest.mark.parametrize("everywhere", [False, True], ids=["products", "every operator"])
@pytest.mark.parametrize(("length", "features"), [(1, 16), (67, 10), (130, 64)])
def test_attention(dtype, everywhere, length, features):
    net = Products(**{name: random(2, length, 3 * features) for name in "qkv"}, mask=eighths(2, 1, 1, length))

    def maybe_rounded(x, exponent, zero=119):
        return net.rounded(x, exponent, dtype, zero) if everywhere else x

    def heads(x, perm):
        split = net("Reshape", maybe_rounded(x, -5), np.int64([2, length, 3, features]))
        return maybe_rounded(net("Transpose", maybe_rounded(split, -5), perm=perm), -5)

    queries = net.rounded(net("Mul", heads("q", [0, 2, 1, 3]), np.float32(0.5)), -5, dtype, 130)
    keys = net.rounded(heads("k", [0, 2, 3, 1]), -5, dtype)
    scores = maybe_rounded(net("Div", net.rounded(net("MatMul", queries, keys), -4, dtype), np.float32(2)), -4)
    weights = maybe_rounded(net("Softmax", maybe_rounded(net("Add", scores, "mask"), -3)), -8, 0)
    mixed = net("MatMul", net.rounded(weights, -7, dtype, 0), net.rounded(heads("v", [0, 2, 1, 3]), -5, dtype))
    net("Transpose", net.rounded(mixed, -6, dtype), perm=[0, 2, 1, 3])
    model = net.model()
    first_roundings = ("QuantizeLinear", "DequantizeLinear", "ElementwiseChain") if everywhere else ()
    assert [op for op in working_ops(model) if op not in first_roundings] == ["FusedAttention"]
    assert "int8" in str(dump(model, "--optimized")["nodes"])
    (expected,) = onnxruntime_outputs(model, net.inputs).values()
    (alone,), (shared,) = (run(model, net.inputs, "--threads", threads).values() for threads in (1, 2))
    np.testing.assert_array_equal(alone, shared)
    # The last bit of an exponential can send a weight to the next code.
    assert np.mean(alone != expected) < 0.01
    assert np.abs(alone - expected).max() <= 3 / 64


@pytest.mark.parametrize("channels", [(), (75,)])
def test_microsoft_matmuls(channels):
    net = Products(x=random(2, 7, 70), codes=codes(7, 70, dtype=U8))
    weights, scale, zero, bias = codes(70, 75), scales(*channels), codes(*channels), random(75)
    outputs = [
        net.contrib("DynamicQuantizeMatMul", "x", weights, scale, zero, bias),
        net.contrib("DynamicQuantizeMatMul", "x", weights, scale),
        net.contrib("MatMulIntegerToFloat", "codes", weights, np.float32(0.03), scale, U8(120), zero, bias),
    ]
    check(net.model(*outputs), net.inputs)
    assert set(working_ops(net.model(*outputs))) == {"DynamicQuantizeLinear", "QuantizedMatMul"}


@pytest.mark.parametrize("channels", [(), (70,)])
@pytest.mark.parametrize("attributes", [{}, {"transB": 1, "alpha": 0.5}, {"transA": 1}])
@pytest.mark.parametrize("result", [(), (np.float32(1 / 32), U8(100))])
def test_qgemm(channels, attributes, result):
    net = Products(x=codes(70, 70, dtype=U8))
    weights = codes(70, 70), scales(*channels), codes(*channels)
    bias = (random(70) * 3000).astype(np.int32)
    net.contrib("QGemm", "x", np.float32(1 / 32), U8(120), *weights, bias, *result, **attributes)
    check(net.model(), net.inputs)
    assert "transA" in attributes or working_ops(net.model()) == ["QuantizedMatMul"]


@pytest.mark.parametrize("channels", [(), (96,)])
def test_qattention(channels):
    net = Products(x=codes(2, 9, 32, dtype=U8), mask=np.int32([9, 5]))
    operands = codes(32, 96), random(96), np.float32(0.03), scales(*channels), "mask", U8(120), codes(*channels)
    net.contrib("QAttention", "x", *operands, num_heads=4)
    check(net.model(), net.inputs)
    assert "QuantizedMatMul" in working_ops(net.model())


@pytest.mark.parametrize("channels", [(2,), (2, 32)])
def test_dynamic_quantize_lstm_is_the_lstm_of_its_weights(channels):
    fused, plain = Products(x=random(5, 3, 6)), Products()
    plain.inputs = fused.inputs
    weights, parameters = [codes(2, 6, 32), codes(2, 8, 32)], [scales(*channels), np.zeros(channels, I8)]
    bias, attributes = random(2, 64), {"hidden_size": 8, "direction": "bidirectional", "outputs": 3}
    fused.contrib("DynamicQuantizeLSTM", "x", *weights, bias, "", "", "", "", *parameters, *parameters, **attributes)
    reals = [(matrix * parameters[0].reshape(2, 1, -1)).transpose(0, 2, 1) for matrix in weights]
    plain("LSTM", "x", *reals, bias, **attributes)
    check(fused.model(), fused.inputs, onnxruntime_outputs(plain.model(), plain.inputs))
    check(fused.model(), fused.inputs, atol=0.02)
