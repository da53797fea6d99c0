"""Activations and normalisations as exporters spell them out, and runs of elementwise operators."""

import math

import numpy as np

from differential.builder import Builder, Operand
from differential.graph import F32, onnx_type
from differential.operators import Piece


def _gated(b: Builder, x: str, gate: str, coefficient: float) -> str:
    """`coefficient * x * gate`, in any grouping."""
    return b.one_of(
        lambda: b.mul(b.mul(x, gate), coefficient),
        lambda: b.mul(b.mul(x, coefficient), gate),
        lambda: b.mul(x, b.mul(gate, coefficient)),
        lambda: b.op("Div", b.mul(x, gate), 1 / coefficient),
    )


def spelled_activation(b: Builder, x: str) -> str:
    match b.pick("erf", "erfc", "tanh", "swish", "hard", "clip", "mish"):
        case "erf":
            argument = b.op("Div", x, math.sqrt(2)) if b.chance() else b.mul(x, math.sqrt(0.5))
            return _gated(b, x, b.add(b.op("Erf", argument), 1), 0.5)
        case "erfc":
            return _gated(b, x, b.op("Sub", 1, b.op("Erf", b.mul(b.op("Neg", x), math.sqrt(0.5)))), 0.5)
        case "tanh":
            cube = b.op("Pow", x, 3) if b.chance() else b.mul(b.mul(x, x), x)
            argument = b.mul(b.add(x, b.mul(cube, 0.044715)), math.sqrt(2 / math.pi))
            return _gated(b, x, b.add(b.op("Tanh", argument), 1), 0.5)
        case "swish":
            return b.mul(x, b.op("Sigmoid", x if b.chance(0.7) else b.mul(x, 1.702)))
        case "hard":
            return b.mul(x, b.op("HardSigmoid", x, alpha=1 / 6, beta=0.5))
        case "clip":
            return _gated(b, x, b.op("Clip", b.add(x, 3), 0, 6), 1 / 6)
    return b.mul(x, b.op("Tanh", b.op("Softplus", x)))


def activation(b: Builder, x: str) -> str:
    match b.pick("Relu", "Relu", "Relu", "Clip", "other", "spelled"):
        case "Relu":
            return b.op("Relu", x)
        case "Clip":
            lows: list[Operand] = [0, 0, -1, ""]
            highs: list[Operand] = [6, 6, 0.5, ""]
            return b.op("Clip", x, b.pick(*lows), b.pick(*highs))
        case "other":
            return b.op(b.pick("Sigmoid", "Tanh", "LeakyRelu", "HardSwish", "HardSigmoid", "Gelu", "Elu"), x)
    return spelled_activation(b, x)


def _square(b: Builder, x: str) -> str:
    return b.op("Pow", x, 2) if b.chance() else b.op("Mul", x, x)


def _over_root(b: Builder, dividend: str, radicand: str) -> str:
    return b.one_of(
        lambda: b.op("Div", dividend, b.op("Sqrt", radicand)),
        lambda: b.mul(dividend, b.op("Reciprocal", b.op("Sqrt", radicand))),
        lambda: b.mul(dividend, b.op("Div", 1, b.op("Sqrt", radicand))),
        lambda: b.mul(dividend, b.op("Pow", radicand, -0.5)),
    )


def _multiply_add(b: Builder, x: str, mean: str, radicand: str, scale: str, bias: str) -> str:
    """TensorFlow's form of a normalisation."""
    factor = _over_root(b, scale, radicand)
    return b.op("Add", b.op("Mul", x, factor), b.op("Sub", bias, b.op("Mul", mean, factor)))


def spelled_norm(b: Builder, x: str, axes: list[int], parameters: tuple[int, ...]) -> str:
    def mean_of(value: str) -> str:
        return b.op("ReduceMean", value, axes, keepdims=1)

    mean = mean_of(x) if b.chance(0.7) else ""
    centred = b.op("Sub", x, mean) if mean else x
    variance = mean_of(_square(b, centred))
    if mean and b.chance(0.15):
        variance = b.op("Max", b.op("Sub", variance, _square(b, mean_of(centred))), 0)
    radicand = b.add(variance, b.pick(1e-5, 1e-3, 1e-12))
    if mean and b.chance(0.2):
        return _multiply_add(b, x, mean, radicand, b.weight(*parameters), b.weight(*parameters))
    if b.chance(0.15):
        return b.mul(centred, _over_root(b, b.weight(*parameters), radicand))
    y = _over_root(b, b.op("Sub", x, mean) if mean and b.chance(0.2) else centred, radicand)
    for combine in b.pick([b.mul, b.add], [b.mul, b.add], [b.mul], [b.add, b.mul], []):
        y = combine(y, b.weight(*parameters))
    return y


def _norm(b: Builder) -> str:
    shape = b.shape(x := b.tensor(1, 4))
    if len(shape) > 2 and b.chance(0.3):
        return spelled_norm(b, x, list(range(2, len(shape))), (shape[1],) + (1,) * (len(shape) - 2))
    count = b.pick(1, 1, min(2, len(shape)))
    if b.dtype == F32 or b.chance():
        return spelled_norm(b, x, list(range(-count, 0)), shape[-count:])
    half, b.dtype = b.dtype, F32
    y = spelled_norm(b, b.op("Cast", x, to=onnx_type(F32)), [-1], shape[-1:])
    b.dtype = half
    return b.op("Cast", y, to=onnx_type(half))


def _batch_norm_of_rows(b: Builder) -> str:
    """Keras 2's layer normalisation, in which each row becomes a channel."""
    shape = [b.between(1, 3), b.between(1, 5), b.width()]
    rows, columns = shape[0] * shape[1], shape[2]
    image = b.op("Reshape", b.input(shape), [1, rows, columns, 1])
    ones, zeros = b.constant(np.ones(rows, b.dtype)), b.constant(np.zeros(rows, b.dtype))
    if b.chance():
        mean = b.op("ReduceMean", image, [0, 2, 3], keepdims=1)
        squares = b.op("ReduceSumSquare", b.op("Sub", image, mean), [0, 2, 3], keepdims=0)
        statistics = b.op("Squeeze", mean, [0, 2, 3]), b.op("Div", squares, columns)
        y = b.op("BatchNormalization", image, ones, zeros, *statistics, epsilon=1e-3)
    else:
        x = b.op("Transpose", image, perm=[0, 2, 3, 1])
        mean = b.op("ReduceMean", x, [0, 1, 2], keepdims=0)
        variance = b.op("ReduceMean", _square(b, b.op("Sub", x, mean)), [0, 1, 2], keepdims=0)
        y = b.op("Transpose", _multiply_add(b, x, mean, b.add(variance, 1e-3), ones, zeros), perm=[0, 3, 1, 2])
    return b.add(b.mul(b.op("Reshape", y, shape), b.weight(columns)), b.weight(columns))


def _scale_and_shift(b: Builder) -> str:
    channels = b.shape(x := b.tensor(3, 4))[-1]
    return activation(b, b.add(b.mul(x, b.weight(channels)), b.weight(channels)))


def elementwise_steps(b: Builder, x: str, shape: tuple[int, ...], count: int) -> str:
    values = [x]
    for _ in range(count):
        if b.chance(0.35):
            values.append(b.op(b.pick("Relu", "Sigmoid", "Tanh", "Neg", "Abs", "Erf", "Exp", "Floor"), values[-1]))
        else:
            other = b.pick(*values) if b.chance(0.4) else b.operand(b.broadcast_shape(shape))
            operands = b.pick((values[-1], other), (other, values[-1]))
            values.append(b.op(b.pick("Add", "Add", "Sub", "Mul", "Mul", "Div", "Max", "Min"), *operands))
    return values[-1]


def _chain(b: Builder) -> str:
    x = b.start([3, 4], lambda: [b.batch(), b.free(b.pick(5, 9, 33)), b.pick(7, 64, 131)])
    return elementwise_steps(b, x, b.shape(x), b.pick(2, 3, 4, 6, 19))


PATTERNS: list[Piece] = [
    lambda b: spelled_activation(b, b.tensor()),
    _norm,
    _norm,
    _batch_norm_of_rows,
    _scale_and_shift,
    _chain,
]
