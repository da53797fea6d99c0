"""Quantised models in their three forms: QDQ, QLinear operators and dynamic."""

import math
from typing import NamedTuple

import numpy as np

from differential.builder import Builder
from differential.graph import F32, I8, I32, U8, onnx_type
from differential.operators import Piece, batch_norm
from differential.patterns import images, products
from differential.patterns.arithmetic import activation, elementwise_steps
from differential.patterns.attention import attention


class Codes(NamedTuple):
    codes: str
    scale: str
    zero: str


def _parameters(b: Builder) -> tuple[str, str]:
    """A scale and a zero point for numbers of about 1. Powers of two make many ties."""
    dtype = b.pick(U8, U8, I8)
    zero = b.pick(0, 128, 128, b.between(100, 150)) - 128 * (dtype == I8)
    scale = b.pick(b.random.uniform(0.01, 0.06), b.random.uniform(0.01, 0.06), 1 / 32)
    return b.constant(np.array(scale, F32)), b.constant(np.array(zero, dtype))


def _quantized(b: Builder, x: str, parameters: tuple[str, str] | None = None) -> Codes:
    parameters = parameters or _parameters(b)
    return Codes(b.op("QuantizeLinear", x, *parameters), *parameters)


def _rounded(b: Builder, x: str, parameters: tuple[str, str] | None = None) -> str:
    return b.op("DequantizeLinear", *_quantized(b, x, parameters))


def _weights(b: Builder, shape: list[int], axis: int) -> Codes:
    dtype, sizes = b.pick(I8, I8, U8), b.pick([], [shape[axis]])
    depth = max(1, math.prod(shape) // max(1, shape[axis]))
    scale = np.asarray(b.numbers.uniform(0.5, 1.5, sizes) / 74 / depth**0.5, F32)
    zero = np.asarray(b.numbers.integers(-9, 9, sizes) * b.chance(0.3) + 128 * (dtype == U8), dtype)
    return Codes(b.weight(*shape, dtype=dtype), b.constant(scale), b.constant(zero))


def _dynamic(b: Builder, op: str, x: str, weights: Codes, scales_shape: list[int], **attributes: object) -> str:
    codes, scale, zero = b.ops("DynamicQuantizeLinear", 3, x)
    sums = b.op("Cast", b.op(op, codes, weights.codes, zero, weights.zero, **attributes), to=onnx_type(F32))
    scales = b.weights[weights.scale]
    factors = scales.reshape(scales_shape) if scales.ndim else scales
    return b.mul(sums, b.mul(scale, factors)) if b.chance(0.7) else b.mul(b.mul(sums, scale), factors)


def _convolution(b: Builder, x: str) -> str:
    shape, attributes = images.filter_for(b, b.shape(x))
    weights, axes = _weights(b, shape, 0), len(shape) - 2
    match b.pick("qdq", "qdq", "qdq", "operator", "dynamic"):
        case "operator":
            bias = [b.constant(b.numbers.integers(-999, 999, shape[0]).astype(I32))] if b.chance() else []
            result = _parameters(b)
            y = b.op("QLinearConv", *_quantized(b, x), *weights, *result, *bias, **attributes)
            return b.op("DequantizeLinear", y, *result)
        case "dynamic":
            y = _dynamic(b, "ConvInteger", x, weights, [-1] + [1] * axes, **attributes)
        case _:
            bias = [b.weight(shape[0])] if b.chance() else []
            y = b.op("Conv", _rounded(b, x), b.op("DequantizeLinear", *weights, axis=0), *bias, **attributes)
    y = images.epilogue(b, y, shape[0], axes)
    return _rounded(b, y) if b.chance(0.8) else y


def _product(b: Builder) -> str:
    shape, columns = b.shape(x := products.rows(b)), b.width()
    weights = _weights(b, [shape[-1], columns], 1)
    match b.pick("qdq", "qdq", "operator", "dynamic", "activations"):
        case "operator":
            result = _parameters(b)
            y = b.op("DequantizeLinear", b.op("QLinearMatMul", *_quantized(b, x), *weights, *result), *result)
        case "dynamic":
            y = _dynamic(b, "MatMulInteger", x, weights, [-1])
        case "activations":
            y = _rounded(b, b.op("MatMul", _rounded(b, x), _rounded(b, b.input([shape[-1], columns]))))
        case _:
            y = b.op("MatMul", _rounded(b, x), b.op("DequantizeLinear", *weights, axis=1))
            y = _rounded(b, y) if b.chance() else y
    if b.chance(0.3):
        y = b.add(_rounded(b, b.add(y, b.weight(columns))), _rounded(b, b.input([*shape[:-1], columns])))
    y = products.epilogue(b, y, columns)
    return _rounded(b, y) if b.chance() else y


def _between_codes(b: Builder, x: str) -> str:
    """Something that can be done on codes, of an image that has just been dequantised."""
    shape = b.shape(x)
    producer = b.nodes[-1]
    same = (producer.inputs[1], producer.inputs[2]) if producer.op == "DequantizeLinear" and b.chance() else None
    match b.pick("move", "move", "function", "sum", "sum", "scale", "norm", "concat", "mean", "steps"):
        case "move":
            y = b.pick(images.pool, images.pool, images.padded, images.resized, images.shuffled)(b, x)
        case "function":
            y = activation(b, x)
        case "sum":
            y = b.op(b.pick("Add", "Add", "Sub"), *[x, _rounded(b, b.input(shape))][:: b.pick(1, -1)])
        case "scale":
            y = b.op(b.pick("Mul", "Add", "Sub"), *[x, b.operand(b.broadcast_shape(shape))][:: b.pick(1, -1)])
        case "norm":
            y = batch_norm(b, x, shape[1])
        case "concat":
            y = b.op("Concat", x, _rounded(b, b.input(shape), same), axis=b.pick(1, 1, -1))
        case "mean":
            y = b.op("ReduceMean", x, b.pick([*range(2, len(shape))], [1], [-1]), keepdims=1)
        case _:
            y = elementwise_steps(b, x, shape, 3)
    return _rounded(b, activation(b, y) if b.chance(0.25) else y, same)


def _network(b: Builder) -> str:
    x = images.image(b, 3 * b.chance(0.15))
    for step in b.pick("c", "c", "cb", "cb", "cb", "cbc", "cc", "rb", "rbb"):
        if 0 in b.shape(x)[1:]:
            break
        x = {"c": _convolution, "b": _between_codes, "r": _rounded}[step](b, x)
    return x


def _in_float32(pattern: Piece) -> Piece:
    def piece(b: Builder) -> str:
        b.dtype = F32
        return pattern(b)

    return piece


PATTERNS: list[Piece] = [
    *map(_in_float32, [*[_network] * 4, *[_product] * 2, lambda b: attention(b, lambda x: _rounded(b, x))])
]
