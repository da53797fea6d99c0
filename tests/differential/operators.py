"""Single operators, with random attributes, shapes and dtypes. Each function adds one, and returns its result."""

import math
from collections.abc import Callable

import numpy as np

from differential.builder import Builder
from differential.graph import BOOL, F16, F32, F64, FLOATS, I8, I32, I64, U8, onnx_type

Piece = Callable[[Builder], str]

_INTEGERS = (I32, I64, I8, U8)
_WIDE = (*FLOATS, I32, I64)
_NUMBERS = (*FLOATS, *_INTEGERS)
_ALL = (*_NUMBERS, BOOL)
_UNARY = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor Gelu HardSwish IsInf IsNaN Log Mish Neg
    Reciprocal Relu Round Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Tan Tanh Identity Dropout"""
_WITH_ALPHA = "Celu Elu HardSigmoid LeakyRelu Selu ThresholdedRelu"
_REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare"

_OPERATORS: list[Piece] = []


def _operator(weight: int = 1) -> Callable[[Piece], Piece]:
    def register(piece: Piece) -> Piece:
        _OPERATORS.extend([piece] * weight)
        return piece

    return register


def any_operator(b: Builder) -> str:
    return b.pick(*_OPERATORS)(b)


def batch_norm(b: Builder, x: str, channels: int, epsilon: float | None = 1e-3) -> str:
    return b.op("BatchNormalization", x, *(b.weight(channels) for _ in range(3)), b.positive(channels), epsilon=epsilon)


def _some_axes(b: Builder, rank: int) -> list[int]:
    return [axis - b.pick(0, rank) for axis in b.permutation(rank)[: b.between(1, max(rank, 1))]]


def _indices(b: Builder, shape: list[int] | tuple[int, ...], size: int) -> str:
    array = np.asarray(b.numbers.integers(-size, max(size, 1), shape)).astype(b.pick(I64, I32))
    return b.pick(b.constant, b.given)(array)


@_operator(4)
def _unary(b: Builder) -> str:
    if b.chance(0.2):
        return b.op(b.pick(*_WITH_ALPHA.split()), b.tensor(), alpha=b.pick(None, 0.3, 1.5))
    if b.chance(0.15):
        return b.op(b.pick("Abs", "Neg", "Sign", "BitwiseNot", "Relu"), b.tensor(dtypes=(I32, I64, I8)))
    return b.op(b.pick(*_UNARY.split()), b.tensor())


@_operator(5)
def _binary(b: Builder) -> str:
    ops, dtypes = b.pick(
        *[("Add Sub Mul Div Max Min", _NUMBERS)] * 3,
        ("Equal Less Greater LessOrEqual GreaterOrEqual Mod", _NUMBERS),
        ("Pow PRelu Sum Mean", ()),
        b.pick(("And Or Xor", (BOOL,)), ("BitwiseAnd BitwiseOr BitwiseXor", _INTEGERS)),
    )
    op, x = b.pick(*ops.split()), b.tensor(dtypes=dtypes)
    array = b.value(x)
    other = x if b.chance(0.1) else b.operand(b.broadcast_shape(array.shape), array.dtype)
    if op == "Pow" and b.chance(0.7):
        return b.op(op, x, b.pick(2, 3, 0.5, -0.5, -1, 0, 1))
    operands = [x, other] if op == "PRelu" or b.chance(0.7) else [other, x]
    if op in ("Max", "Min", "Sum", "Mean") and b.chance(0.3):
        operands.append(b.operand(b.broadcast_shape(array.shape), array.dtype))
    return b.op(op, *operands, fmod=int(array.dtype in FLOATS or b.chance()) if op == "Mod" else None)


@_operator()
def _where(b: Builder) -> str:
    array = b.value(x := b.tensor(dtypes=_WIDE))
    condition, other = (b.operand(b.broadcast_shape(array.shape), dtype) for dtype in (BOOL, array.dtype))
    return b.op("Where", b.op("Not", condition) if b.chance(0.2) else condition, *b.pick((x, other), (other, x)))


@_operator()
def _clip(b: Builder) -> str:
    dtype = b.value(x := b.tensor(dtypes=_NUMBERS)).dtype
    return b.op("Clip", x, *("" if b.chance(0.25) else b.operand([], dtype) for _ in range(2)))


@_operator(2)
def _cast(b: Builder) -> str:
    return b.op("Cast", b.tensor(dtypes=_ALL), to=onnx_type(b.pick(F32, F32, F16, F64, BOOL, *_INTEGERS)))


@_operator(3)
def _reduce(b: Builder) -> str:
    name = b.pick(*_REDUCTIONS.split())
    x = b.tensor(dtypes=_WIDE if name in ("Max", "Min", "Sum") else ())
    axes = [] if b.chance(0.15) else [_some_axes(b, len(b.shape(x)))]
    return b.op(f"Reduce{name}", x, *axes, keepdims=b.pick(0, 1), noop_with_empty_axes=b.pick(None, None, 1))


@_operator(3)
def _along_axis(b: Builder) -> str:
    shape = b.shape(x := b.tensor(1))
    axis = b.axis(len(shape))
    match b.pick("Softmax", "LogSoftmax", "Hardmax", "ArgMax", "ArgMin", "CumSum", "TopK", "LpNormalization"):
        case "ArgMax" | "ArgMin" as op:
            return b.op(op, x, axis=axis, keepdims=b.pick(0, 1), select_last_index=b.pick(0, 1))
        case "CumSum":
            return b.op("CumSum", x, np.array(axis), exclusive=b.pick(0, 1), reverse=b.pick(0, 1))
        case "TopK":
            return b.ops("TopK", 2, x, [b.between(0, shape[axis])], axis=axis, largest=b.pick(0, 1))[0]
        case op:
            return b.op(op, x, axis=axis, p=b.pick(1, 2) if op == "LpNormalization" else None)


@_operator(4)
def _view(b: Builder) -> str:
    shape = b.shape(x := b.tensor(dtypes=_ALL))
    rank, cut = len(shape), b.between(0, len(shape))
    match b.pick("Reshape", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "computed"):
        case "Reshape":
            sizes = [shape[axis] for axis in b.permutation(rank)]
            return b.op("Reshape", x, b.pick([0] * cut + [-1], [-1, *shape[cut:]], sizes), allowzero=b.pick(0, 0, 0, 1))
        case "Flatten":
            return b.op("Flatten", x, axis=cut - b.pick(0, rank * (cut < rank)))
        case "Squeeze":
            units = [axis for axis in range(rank) if shape[axis] == 1]
            return b.op("Squeeze", x, *([units[: b.between(1, 2)]] if units and b.chance(0.8) else []))
        case "Unsqueeze":
            return b.op("Unsqueeze", x, [b.axis(rank + 1)])
    rest = b.op("ReduceProd", b.op("Shape", x, start=cut), keepdims=1) if b.chance() else [-1]
    return b.op("Reshape", x, b.op("Concat", b.op("Shape", x, end=cut), rest, axis=0))


@_operator(2)
def _transpose(b: Builder) -> str:
    rank = len(b.shape(x := b.tensor(1, dtypes=_ALL)))
    return b.op("Transpose", x, perm=b.permutation(rank) if b.chance(0.9) else None)


@_operator(2)
def _slice(b: Builder) -> str:
    shape = b.shape(x := b.tensor(1, dtypes=_ALL))
    axes = _some_axes(b, len(shape))[:2]

    def bounds() -> list[int]:
        return [b.pick(0, 1, -1, b.between(-shape[axis] - 2, shape[axis] + 2), 2**63 - 1, -(2**63)) for axis in axes]

    if b.chance():
        return b.op("Slice", x, [b.pick(0, 1, -2) for _ in axes], [b.pick(-1, 3, 2**31) for _ in axes], axes)
    return b.op("Slice", x, bounds(), bounds(), axes, [b.pick(1, 1, 2, 3, -1, -2) for _ in axes])


@_operator(2)
def _concat_or_split(b: Builder) -> str:
    array = b.value(x := b.tensor(1, dtypes=_ALL))
    axis, shape = b.axis(array.ndim), list(array.shape)
    if b.chance():
        shape[axis] = b.between(0, 4)
        return b.op("Concat", *b.random.choices([x, b.operand(shape, array.dtype)], k=b.between(0, 2)), x, axis=axis)
    if b.chance():
        first = b.between(0, shape[axis])
        return b.pick(*b.ops("Split", 2, x, [first, shape[axis] - first], axis=axis))
    count = b.between(1, 3)
    return b.pick(*b.ops("Split", count, x, axis=axis, num_outputs=count))


@_operator(2)
def _pad(b: Builder) -> str:
    array = b.value(x := b.tensor(1, dtypes=_NUMBERS))
    axes, mode = _some_axes(b, array.ndim), b.pick("constant", "constant", "edge", "reflect", "wrap")
    if mode == "constant":
        pads = [b.pick(0, 0, 1, 2, -(array.shape[axis] > 1)) for axis in axes * 2]
    else:
        pads = [b.between(0, min(2, max(array.shape[axis] - 1, 0))) for axis in axes * 2]
    return b.op("Pad", x, pads, b.operand([], array.dtype) if b.chance() else "", axes, mode=mode)


@_operator(2)
def _repeat(b: Builder) -> str:
    shape = b.shape(x := b.tensor(0, 4, _ALL))
    if b.chance():
        return b.op("Tile", x, [b.pick(1, 1, 1, 2, 3, b.pick(0, 1)) for _ in shape])
    sizes = [b.pick(1, size) if size != 1 else b.pick(1, 3, 2, b.pick(0, 1)) for size in shape]
    return b.op("Expand", x, [2] * b.pick(0, 0, 1) + sizes)


@_operator(3)
def _gather_or_scatter(b: Builder) -> str:
    array = b.value(x := b.tensor(1, 4, _WIDE))
    axis, shape = b.axis(array.ndim), list(array.shape)
    size = shape[axis]
    rows = np.array(b.permutation(shape[0])[: b.between(0, 3)], np.int64).reshape(-1, 1)
    shape[axis] = b.between(0, 3)
    match b.pick("Gather", "Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND"):
        case "Gather":
            return b.op("Gather", x, _indices(b, b.pick([], [], [3], [2, 1], [0]), size), axis=axis)
        case "GatherElements":
            return b.op("GatherElements", x, _indices(b, shape, size), axis=axis)
        case "GatherND":
            return b.op("GatherND", x, rows)
        case "ScatterND":
            updates = b.operand([len(rows), *array.shape[1:]], array.dtype)
            return b.op("ScatterND", x, rows, updates, reduction=b.pick("none", "add", "mul"))
    # Repeated indices are defined only under a reduction.
    operands = _indices(b, shape, size), b.operand(shape, array.dtype)
    return b.op("ScatterElements", x, *operands, axis=axis, reduction=b.pick("add", "max", "min"))


@_operator(2)
def _from_sizes(b: Builder) -> str:
    """Arithmetic on a size, which inference follows as an expression."""
    rank = len(b.shape(x := b.tensor(1, dtypes=_ALL)))
    size = b.op("Gather", b.op("Shape", x), np.array(b.axis(rank))) if b.chance(0.9) else b.op("Size", x)
    for _ in range(b.between(0, 3)):
        size = b.op(b.pick("Add", "Sub", "Mul", "Div", "Mod", "Min", "Max"), size, np.array(b.pick(1, 2, 3, 5, -2)))
    if b.chance():
        return b.op("Range", np.array(b.pick(0, 2)), size, np.array(b.pick(1, 2, -1, -3)))
    sizes = b.op("Unsqueeze", size, [0])
    return b.op("Slice", x, [0], sizes, [b.axis(rank)]) if b.chance() else b.op("ConstantOfShape", b.op("Abs", sizes))


@_operator()
def _by_data(b: Builder) -> str:
    shape = b.shape(x := b.tensor(1, 3, (F32, I64)))
    axis = b.axis(len(shape))
    match b.pick("NonZero", "Compress", "Unique"):
        case "Compress":
            return b.op("Compress", x, b.operand([shape[axis]], BOOL), axis=axis)
        case "Unique":
            return b.ops("Unique", 4, x)[0]
    return b.op("NonZero", b.op("Relu", x))


@_operator(2)
def _rearrange(b: Builder) -> str:
    match b.pick("Trilu", "EyeLike", "OneHot", "ReverseSequence", "DepthToSpace", "SpaceToDepth"):
        case "Trilu":
            return b.op("Trilu", b.tensor(2, dtypes=_WIDE), np.array(b.between(-3, 3)), upper=b.pick(0, 1))
        case "EyeLike":
            return b.op("EyeLike", b.tensor(2, 2, _WIDE), k=b.between(-2, 2))
        case "OneHot":
            return b.op("OneHot", b.tensor(1, 2, (I64,)), np.array(b.between(1, 9)), b.weight(2), axis=b.axis(2))
        case "ReverseSequence":
            shape = b.shape(x := b.tensor(2))
            return b.op("ReverseSequence", x, [b.between(min(1, shape[0]), shape[0]) for _ in range(shape[1])])
        case "DepthToSpace":
            x = b.input([b.batch(), 4 * b.between(1, 3), *b.any_shape(2)])
            return b.op("DepthToSpace", x, blocksize=2, mode=b.pick("DCR", "CRD"))
    return b.op("SpaceToDepth", b.input([b.batch(), 3, 2 * b.between(1, 4), 2 * b.between(1, 4)]), blocksize=2)


@_operator(2)
def _product(b: Builder) -> str:
    array = b.value(x := b.tensor(1, 4, _WIDE))
    stack = b.broadcast_shape(array.shape[:-2])
    if b.chance(0.15):
        return b.op("MatMul", x, b.operand([array.shape[-1]], array.dtype))
    if b.chance(0.3) and array.ndim > 1:
        return b.op("MatMul", b.operand([*stack, b.width(), array.shape[-2]], array.dtype), x)
    return b.op("MatMul", x, b.operand([*stack, array.shape[-1], b.width()], array.dtype))


@_operator(2)
def _einsum(b: Builder) -> str:
    shape = b.shape(x := b.tensor(1, 4))
    sizes = dict(zip("abcd", shape, strict=False))
    first = "".join(sizes)
    sizes |= {"y": b.between(1, 5), "z": b.between(1, 3)}
    terms = [first] + ["".join(b.random.sample([*sizes], b.between(1, 3))) for _ in range(b.pick(0, 1, 1, 1, 2))]
    letters = sorted({*"".join(terms)})
    result = "->" + "".join(b.random.sample(letters, b.between(0, len(letters)))) if b.chance(0.85) else ""
    others = [b.operand([sizes[letter] for letter in term]) for term in terms[1:]]
    return b.op("Einsum", x, *others, equation=",".join(terms) + result)


@_operator(2)
def _normalization(b: Builder) -> str:
    shape = b.shape(x := b.tensor(3))
    channels, axis = shape[1], b.axis(len(shape))
    match b.pick("Layer", "RMS", "Instance", "Group", "Batch", "LRN"):
        case "Layer":
            return b.op("LayerNormalization", x, b.operand(shape[axis:]), b.operand(shape[axis:]), axis=axis)
        case "RMS":
            return b.op("RMSNormalization", x, b.operand(shape[axis:]), axis=axis)
        case "Instance":
            return b.op("InstanceNormalization", x, b.weight(channels), b.weight(channels))
        case "Group":
            groups = math.gcd(channels, b.pick(1, 2, 12))
            return b.op("GroupNormalization", x, b.weight(channels), b.weight(channels), num_groups=groups)
        case "LRN":
            return b.op("LRN", x, size=b.pick(1, 3, 5), alpha=0.1)
    return batch_norm(b, x, channels, None)
