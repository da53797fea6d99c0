"""The rows of the operator benchmark, by family. Each has a small and a large realistic size.

`op` makes a model of one node. For any other model, give a `Row` the function that builds it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx.parser
from onnx import TensorProto

from operator_case import Operands, Row, Weight, bools, floats, generator, integers, op, uniform, weight
from operator_ml import ML_ROWS
from suite import Arrays

# Pairs of a small and a large shape.
IMAGES = (1, 16, 14, 14), (2, 64, 112, 112)
TOKENS = (1, 16, 64), (8, 256, 768)
HEADS = (1, 4, 16, 16), (8, 12, 256, 64)
MATRIX = (16, 64), (1024, 1024)
LOGITS = (1, 1000), (32, 32000)


def each(
    count: int, make: Callable[..., np.ndarray] = floats, *constants: Any, **options: Any
) -> Callable[..., Operands]:
    """`count` inputs of the row's shape, followed by `constants`."""
    return lambda *shape: [*(make(*shape, **options) for _ in range(count)), *constants]


def x_and(*constants: Any, dtype: Any = np.float32) -> Callable[..., Operands]:
    return each(1, integers if np.issubdtype(dtype, np.integer) else floats, *constants, dtype=dtype)


X = x_and()
FAMILIES: dict[str, list[Row]] = {}

FAMILIES["unary"] = [
    *(op(name, X, *TOKENS) for name in ["Abs", "Neg", "Sign", "Floor", "Round", "Exp", "Erf", "Sin", "Cos", "Atan"]),
    *(op(name, X, *TOKENS) for name in ["Relu", "LeakyRelu", "Elu", "Selu", "HardSigmoid", "HardSwish", "Sigmoid"]),
    *(op(name, X, *TOKENS) for name in ["Tanh", "Gelu", "Softplus", "Softsign", "Mish", "IsNaN", "IsInf"]),
    *(op(name, each(1, uniform), *TOKENS) for name in ["Log", "Sqrt", "Reciprocal", "Tan", "Asin", "Sinh", "Atanh"]),
    *(op(f"{name} float64", each(1, uniform, dtype=np.float64), *TOKENS) for name in ["Exp", "Log", "Sqrt", "Tanh"]),
    *(op(f"{name} int64", x_and(dtype=np.int64), *TOKENS) for name in ["Abs", "Neg"]),
    op("Clip", x_and(0.0, 6.0), *TOKENS),
    op("Not", each(1, bools), *TOKENS),
]

FAMILIES["binary"] = [
    *(op(name, each(2, uniform), *TOKENS) for name in ["Add", "Mul", "Div", "Max", "Pow", "Less", "Equal"]),
    *(op(f"{name} int64", each(2, integers, low=1), *TOKENS) for name in ["Add", "Mul", "Div", "Mod", "Min", "Equal"]),
    *(op(f"{name} int32", each(2, integers, dtype=np.int32), *TOKENS) for name in ["Add", "Less", "BitwiseAnd"]),
    *(op(f"{name} float64", each(2, uniform, dtype=np.float64), *TOKENS) for name in ["Add", "Div", "Greater"]),
    op("Add float16", each(2, dtype=np.float16), *TOKENS, tolerance=1e-3),
    op("Add row", lambda *s: [floats(*s), floats(s[-1])], *TOKENS),
    op("Sub column", lambda *s: [floats(*s), floats(*s[:-1], 1)], *TOKENS),
    op("Mul channel", lambda *s: [floats(*s), floats(s[1], 1, 1)], *IMAGES),
    op("Mul outer", lambda m, n: [floats(m, 1), floats(n)], *MATRIX),
    op("Sub points", lambda n: [floats(n, 1, 3), floats(n, 3)], 16, 512),
    op("Greater scalar", x_and(0.5), *TOKENS),
    op("Pow square", x_and(2.0), *TOKENS),
    op("Pow cube", x_and(3.0), *TOKENS),
    op("PRelu", lambda *s: [floats(*s), weight(s[1], 1, 1)], *IMAGES),
    op("Sum of 4", each(4), *TOKENS),
    op("And", each(2, bools), *TOKENS),
    op("Where", lambda *s: [bools(*s), floats(*s), floats(*s)], *TOKENS),
    op("Where mask", lambda *s: [bools(*s[2:]), floats(*s), -1e9], *HEADS),
]

FAMILIES["cast"] = [
    op("Cast float32 to float16", X, *TOKENS, to=TensorProto.FLOAT16),
    op("Cast float16 to float32", x_and(dtype=np.float16), *TOKENS, to=TensorProto.FLOAT),
    op("Cast float32 to int64", X, *TOKENS, to=TensorProto.INT64),
    op("Cast float32 to bool", X, *TOKENS, to=TensorProto.BOOL),
    op("Cast float64 to float32", x_and(dtype=np.float64), *TOKENS, to=TensorProto.FLOAT),
    op("Cast int64 to float32", x_and(dtype=np.int64), *TOKENS, to=TensorProto.FLOAT),
    op("Cast int64 to int32", x_and(dtype=np.int64), *TOKENS, to=TensorProto.INT32),
    op("Cast uint8 to float32", x_and(dtype=np.uint8), *IMAGES, to=TensorProto.FLOAT),
    op("Cast bool to float32", each(1, bools), *TOKENS, to=TensorProto.FLOAT),
]

FAMILIES["reduce"] = [
    *(
        op(f"{name} axes {axes}", x_and(axes), *TOKENS)
        for name in ["ReduceSum", "ReduceMax"]
        for axes in [[0], [1], [2]]
    ),
    *(op(f"ReduceMean axes {axes}", x_and(axes), *IMAGES) for axes in [[1], [2, 3], [0, 2, 3], [0, 1, 2, 3]]),
    *(op(name, x_and([-1]), *TOKENS) for name in ["ReduceL2", "ReduceMin", "ReduceLogSumExp"]),
    *(op(f"{name} int64", x_and([-1], dtype=np.int64), *TOKENS) for name in ["ReduceSum", "ReduceMax"]),
    *(op(f"{name} float64", x_and([-1], dtype=np.float64), *TOKENS) for name in ["ReduceSum", "ReduceMax"]),
    op("ReduceSum points", x_and([-1]), (16, 3), (500000, 3)),
    *(op(f"ArgMax axis {axis}", X, *TOKENS, axis=axis) for axis in range(3)),
    *(op(f"Softmax axis {axis}", X, *TOKENS, axis=axis) for axis in range(3)),
    op("Softmax of pairs", X, (16, 2), (500000, 2)),
    op("LogSoftmax", X, *LOGITS),
]

FAMILIES["norm"] = [
    op("BatchNormalization", lambda *s: [floats(*s), *(weight(s[1]) for _ in range(3)), [1.0] * s[1]], *IMAGES),
    op("InstanceNormalization", lambda *s: [floats(*s), weight(s[1]), weight(s[1])], *IMAGES),
    op("GroupNormalization", lambda *s: [floats(*s), weight(s[1]), weight(s[1])], *IMAGES, num_groups=8),
    op("LayerNormalization", lambda *s: [floats(*s), weight(s[-1]), weight(s[-1])], *TOKENS),
    op("RMSNormalization", lambda *s: [floats(*s), weight(s[-1])], *TOKENS, opset=23),
    op("LpNormalization", X, *TOKENS),
    op("MeanVarianceNormalization", X, *IMAGES),
    op("LRN", X, *IMAGES, size=5),
]

FAMILIES["movement"] = [
    op("Transpose matrix", X, *MATRIX),
    op("Transpose heads", X, *HEADS, perm=[0, 2, 1, 3]),
    op("Transpose to NHWC", X, *IMAGES, perm=[0, 2, 3, 1]),
    op("Transpose RGB to NCHW", X, (1, 32, 32, 3), (1, 640, 640, 3), perm=[0, 3, 1, 2]),
    op("Transpose RGB to NHWC", X, (1, 3, 32, 32), (1, 3, 640, 640), perm=[0, 2, 3, 1]),
    op("Transpose uint8", x_and(dtype=np.uint8), (1, 32, 32, 3), (1, 640, 640, 3), perm=[0, 3, 1, 2]),
    op("Transpose int64", x_and(dtype=np.int64), *MATRIX),
    op("DepthToSpace", X, *IMAGES, blocksize=2, mode="CRD"),
    op("SpaceToDepth", X, *IMAGES, blocksize=2),
    *(op(f"Concat axis {axis}", each(2), *HEADS, axis=axis) for axis in [1, 3]),
    op("Concat columns", each(4), (16, 1), (200000, 1), axis=1),
    *(op(f"Split axis {axis}", X, *HEADS, axis=axis, num_outputs=2, outputs=2) for axis in [1, 3]),
    op("Slice crop", x_and([1, 1], [-1, -1], [2, 3]), *IMAGES),
    op("Slice step 2", x_and([0, 0], [9999, 9999], [2, 3], [2, 2]), *IMAGES),
    op("Slice reversed", x_and([-1], [-9999], [3], [-1]), *IMAGES),
    *(op(f"Pad {m}", x_and([0, 0, 2, 2] * 2), *IMAGES, mode=m) for m in ["constant", "reflect", "edge"]),
    op("Tile", x_and([2, 2]), *MATRIX),
    op("Expand rows", lambda m, n: [floats(n), [m, n]], *MATRIX),
    op("Expand columns", lambda m, n: [floats(m, 1), [m, n]], *MATRIX),
    op("Trilu", X, *MATRIX),
]


def some_rows(count: int, total: int) -> np.ndarray:
    """Indices for GatherND and ScatterND, all different."""
    return generator.permutation(total)[:count, None]


def shuffled_rows(rows: int, columns: int) -> np.ndarray:
    return np.argsort(floats(rows, columns))


FAMILIES["indexing"] = [
    op("Gather embeddings", lambda n: [weight(8000, 384), integers(n, high=8000)], 16, 4096),
    op("Gather columns", lambda m, n: [floats(m, n), integers(n, high=n)], *MATRIX, axis=1),
    op("Gather elements", lambda n: [floats(n), integers(n, high=n)], 100, 500000),
    op("GatherElements axis 0", lambda m, n: [floats(m, n), integers(m, n, high=m)], *MATRIX),
    op("GatherElements axis 1", lambda m, n: [floats(m, n), integers(m, n, high=n)], *MATRIX, axis=1),
    op("GatherND rows", lambda m, n: [floats(m, n), some_rows(m, m)], *MATRIX),
    op("GatherND elements", lambda m, n: [floats(m, n), integers(m * n // 4, 2, high=m)], *MATRIX),
    op("ScatterElements", lambda *s: [floats(*s), shuffled_rows(*s), floats(*s)], *MATRIX, axis=1),
    op("ScatterElements add", lambda *s: [floats(*s), integers(*s, high=s[0]), floats(*s)], *MATRIX, reduction="add"),
    op("ScatterND", lambda m, n: [floats(m, n), some_rows(m // 2, m), floats(m // 2, n)], *MATRIX),
    op("ScatterND add", lambda m, n: [floats(m, n), some_rows(m, m), floats(m, n)], *MATRIX, reduction="add"),
]


def einsum(equation: str, small: int, large: int, **sizes: int) -> Row:
    """Each letter that has no size of its own takes the row's."""
    terms = equation.split("->")[0].split(",")

    def operands(size: int) -> Operands:
        return [floats(*(sizes.get(letter, size) for letter in term)) for term in terms]

    return op(f"Einsum {equation}", operands, small, large, equation=equation)


def classes(*shape: int) -> Operands:
    return [floats(*shape), integers(shape[0], *shape[2:], high=shape[1])]


FAMILIES["array"] = [
    *(op(f"TopK {k}", x_and([k]), *LOGITS, outputs=2) for k in [1, 5, 50, 1000]),
    op("TopK 2 of 8", x_and([2]), (16, 8), (50000, 8), outputs=2),
    op("TopK axis 0", x_and([10]), *MATRIX, axis=0, outputs=2),
    op("TopK all", lambda n: [floats(n), [n]], 100, 100000, outputs=2),
    *(op(f"Unique of {n}", each(1, integers, high=n), 100, 100000, outputs=4) for n in [100, 100000]),
    op("Unique rows", each(1, integers, high=10), (16, 3), (10000, 3), axis=0, outputs=4),
    *(op(f"NonZero {share:.0%}", each(1, bools, share=share), *MATRIX) for share in [0.01, 0.5]),
    op("NonZero float32", lambda *s: [floats(*s) * bools(*s, share=0.1)], *MATRIX),
    op("Compress rows", lambda m, n: [floats(m, n), bools(m)], *MATRIX, axis=0),
    op("Compress elements", lambda m, n: [floats(m, n), bools(m * n)], *MATRIX),
    *(op(f"CumSum axis {axis}", x_and(axis), *MATRIX) for axis in range(2)),
    op("CumSum int64", x_and(1, dtype=np.int64), *MATRIX),
    op("CumProd", each(1, uniform, 1, low=0.99, high=1.01), *MATRIX, opset=26),
    op("OneHot", lambda m, n: [integers(m, high=n), n, [0.0, 1.0]], *MATRIX),
    op("EyeLike", X, *MATRIX),
    op("Det 3x3", X, (3, 3), (20000, 3, 3)),
    op("Det 128x128", lambda n: [floats(n, 128, 128) / 7], 1, 8, tolerance=1e-3),
    op(
        "ReverseSequence", lambda *s: [floats(*s), integers(s[0], low=1, high=s[1])], *TOKENS, batch_axis=0, time_axis=1
    ),
    op("TensorScatter", lambda *s: [floats(*s), floats(*s[:2], 1, s[3]), integers(s[0], high=s[2])], *HEADS, opset=24),
    op("NegativeLogLikelihoodLoss", classes, (4, 10), (2, 21, 128, 128)),
    op("SoftmaxCrossEntropyLoss", classes, *LOGITS),
    einsum("bhqd,bhkd->bhqk", 8, 128, b=2, h=12, d=64),
    einsum("bhqk,bkhd->bqhd", 8, 128, b=2, h=12, d=64),
    einsum("bqc,bchw->bqhw", 8, 64, b=1, q=100, c=256),
    einsum("bi,oij,bj->bo", 8, 64),
    einsum("bd,bd->b", 16, 1024),
    einsum("bij,bj->bi", 4, 4, b=20000),
    einsum("i,j->ij", 16, 1024),
    einsum("bii->b", 8, 64, b=256),
]


def conv(kernel: list[int], depthwise: bool = False) -> Callable[..., Operands]:
    return lambda *s: [floats(*s), weight(s[1], 1 if depthwise else s[1], *kernel), weight(s[1])]


FAMILIES["window"] = [
    op("Conv 1D", conv([5]), (1, 16, 100), (1, 128, 4000), pads=[2, 2]),
    op("Conv 3x3", conv([3, 3]), (1, 16, 14, 14), (1, 128, 56, 56), pads=[1] * 4),
    op("Conv 3x3 dilated", conv([3, 3]), (1, 16, 14, 14), (1, 64, 56, 56), pads=[2] * 4, dilations=[2, 2]),
    op("Conv 1x1", conv([1, 1]), *IMAGES),
    op("Conv of a waveform", lambda *s: [floats(*s), weight(512, 1, 10)], (1, 1, 400), (1, 1, 16000), strides=[5]),
    op(
        "Conv in groups of 3",
        lambda *s: [floats(*s), weight(48, 3, 3, 3)],
        (1, 48, 14, 14),
        (1, 48, 56, 56),
        pads=[1] * 4,
        group=16,
    ),
    op("Conv depthwise", conv([3, 3], depthwise=True), (1, 64, 7, 7), (2, 64, 112, 112), pads=[1] * 4, group=64),
    op("Conv 3D", conv([3, 3, 3]), (1, 8, 4, 8, 8), (1, 32, 16, 28, 28), pads=[1] * 6),
    op("MaxPool 1D", X, (1, 16, 100), (1, 128, 8000), kernel_shape=[3], strides=[2]),
    op("MaxPool 3x3", X, *IMAGES, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4),
    op("MaxPool 3 channels", X, (1, 3, 20, 20), (2, 3, 448, 448), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4),
    op("MaxPool indices", X, *IMAGES, kernel_shape=[2, 2], strides=[2, 2], outputs=2),
    op("MaxPool 3D", X, (1, 8, 4, 8, 8), (1, 32, 16, 56, 56), kernel_shape=[2] * 3, strides=[2] * 3),
    op("AveragePool 3x3", X, *IMAGES, kernel_shape=[3, 3], pads=[1] * 4),
    op("LpPool", X, *IMAGES, kernel_shape=[2, 2], strides=[2, 2]),
    *(op(name, X, *IMAGES) for name in ["GlobalAveragePool", "GlobalMaxPool"]),
]


def recurrent(gates: int, hidden: int) -> Callable[..., Operands]:
    return lambda *s: [floats(*s), weight(1, gates * hidden, s[-1]), weight(1, gates * hidden, hidden)]


FAMILIES["ml"] = ML_ROWS

FAMILIES["linear"] = [
    op("MatMul weights", lambda m, n: [floats(m, n), weight(n, n)], (4, 64), (256, 768)),
    op("MatMul vector", lambda n: [floats(1, n), weight(n, n)], 64, 2048),
    op("MatMul by vector", lambda *s: [floats(*s), floats(s[-1])], *MATRIX),
    op("MatMul square", each(2), (32, 32), (512, 512)),
    op("MatMul batched", each(2), (4, 16, 16), (96, 64, 64)),
    op("MatMul batched 4x4", each(2), (16, 4, 4), (20000, 4, 4)),
    op("MatMul float64", each(2, dtype=np.float64), (32, 32), (256, 256)),
    op("MatMul int32", each(2, integers, dtype=np.int32), (32, 32), (256, 256)),
    op("Gemm transposed", each(3), (32, 32), (512, 512), transA=1, transB=1),
    *(op(name, recurrent(n, 128), (4, 1, 16), (100, 8, 128), hidden_size=128) for name, n in [("LSTM", 4), ("GRU", 3)]),
]


def regions(count: int, size: float) -> np.ndarray:
    corners = uniform(count, 2, low=0, high=0.7 * size)
    return np.hstack([corners, corners + uniform(count, 2, low=0.02 * size, high=0.3 * size)])


def resize(name: str, scale: float, **attributes: Any) -> Row:
    return op(f"Resize {name}", x_and(None, [1.0, 1.0, scale, scale]), *IMAGES, **attributes)


def conv_transpose(kernel: int, outputs: int, **attributes: Any) -> Row:
    def operands(channels: int, size: int) -> Operands:
        return [floats(1, channels, size, size), weight(channels, outputs, kernel, kernel), weight(outputs)]

    name = f"ConvTranspose {kernel}x{kernel} to {outputs}"
    return op(name, operands, (16, 8), (128, 56), strides=[2, 2], **attributes)


def grid_sample(n: int, c: int, h: int, w: int) -> Operands:
    return [floats(n, c, h, w), uniform(n, h, w, 2, low=-1)]


def roi_align(channels: int, count: int) -> Operands:
    return [floats(1, channels, 50, 50), regions(count, 50), integers(count, high=1)]


def max_roi_pool(channels: int, count: int) -> Operands:
    return [floats(1, channels, 50, 50), np.pad(regions(count, 50), [(0, 0), (1, 0)])]


def max_unpool(*shape: int) -> Operands:
    return [floats(*shape), 4 * np.arange(np.prod(shape)).reshape(shape)]


def deform_conv(channels: int, size: int) -> Operands:
    return [floats(1, channels, size, size), weight(channels, channels, 3, 3), floats(1, 18, size, size)]


def detections(classes: int, count: int) -> Operands:
    return [regions(count, 640)[None], uniform(1, classes, count, low=0) ** 8, [100], [0.5], [0.25]]


FAMILIES["vision"] = [
    resize("nearest 2x", 2.0, coordinate_transformation_mode="asymmetric", nearest_mode="floor"),
    resize("linear 2x", 2.0, mode="linear"),
    resize("linear half", 0.5, mode="linear"),
    resize("cubic", 1.5, mode="cubic"),
    resize("antialias", 0.25, mode="linear", antialias=1),
    conv_transpose(2, 64),
    conv_transpose(3, 64, pads=[1, 1, 1, 1], output_padding=[1, 1]),
    conv_transpose(4, 3, pads=[1, 1, 1, 1]),
    *(op(f"GridSample {mode}", grid_sample, *IMAGES, mode=mode) for mode in ["linear", "nearest"]),
    op("AffineGrid", lambda n, size: [floats(n, 2, 3), [n, 3, size, size]], (1, 16), (8, 256)),
    op("RoiAlign", roi_align, (16, 4), (256, 100), output_height=7, output_width=7, sampling_ratio=2),
    op("MaxRoiPool", max_roi_pool, (16, 4), (256, 100), pooled_shape=[7, 7]),
    op("MaxUnpool", max_unpool, (1, 16, 7, 7), (2, 64, 56, 56), kernel_shape=[2, 2], strides=[2, 2]),
    op("Col2Im", lambda c, n: [floats(1, 9 * c, n * n), [n, n], [3, 3]], (4, 14), (64, 56), pads=[1, 1, 1, 1]),
    op("DeformConv", deform_conv, (8, 8), (64, 56), pads=[1, 1, 1, 1]),
    op("NonMaxSuppression", detections, (2, 100), (80, 8400)),
    op("CenterCropPad", x_and([100, 120]), *IMAGES, axes=[2, 3]),
]

FAMILIES["signal"] = [
    op("DFT", X, (1, 64, 2), (256, 1024, 2), tolerance=1e-3),
    op("DFT prime length", X, (1, 61, 2), (32, 1009, 2), tolerance=1e-3),
    op("STFT", lambda n: [floats(1, n, 1), 160, weight(512)], 1600, 160000, tolerance=1e-3),
]


def program(outputs: str, nodes: str) -> Callable[[int], tuple[onnx.ModelProto, Arrays]]:
    """A model in ONNX's text form, over the matrix `x` with `n` rows, its `first` row, and a true `go`."""

    def build(rows: int) -> tuple[onnx.ModelProto, Arrays]:
        text = f"""<ir_version: 10, opset_import: ["" : 21]>
            g (int64 n, bool go, float[{rows},64] x, float[64] first) => ({outputs}) {{ {nodes} }}"""
        x = floats(rows, 64)
        return onnx.parser.parse_model(text), {"n": np.array(rows), "go": np.array(True), "x": x, "first": x[0]}

    return build


LOOP = """y, all = Loop(n, go, first) <body = b (int64 i, bool c, float[64] v)
    => (bool d, float[64] w, float[64] item) {
    d = Identity(c)  row = Gather(x, i)  w = Add(v, row)  item = Relu(w) }>"""
SCAN = """y, all = Scan(first, x) <num_scan_inputs = 1, body = b (float[64] v, float[64] row)
    => (float[64] w, float[64] item) { w = Add(v, row)  item = Relu(w) }>"""
APPEND = """none = SequenceEmpty()
    all = Loop(n, go, none) <body = b (int64 i, bool c, seq(float[64]) s) => (bool d, seq(float[64]) t) {
        d = Identity(c)  row = Gather(x, i)  t = SequenceInsert(s, row) }>
    y = ConcatFromSequence<axis = 0, new_axis = 1>(all)"""
SPLIT = "rows = SplitToSequence(x)  y = ConcatFromSequence<axis = 0>(rows)"

FAMILIES["control"] = [
    Row("Loop", program("float[64] y, float[?,64] all", LOOP), 10, 10_000),
    Row("Scan", program("float[64] y, float[?,64] all", SCAN), 10, 10_000),
    Row("SequenceInsert in a Loop", program("float[?,64] y", APPEND), 10, 1000),
    Row("SplitToSequence and back", program("float[?,64] y", SPLIT), 10, 10_000),
]


def attention(rows: int, past: int, heads: int, key_heads: int, width: int) -> Operands:
    cache = [None, *each(2)(1, key_heads, past, width)] if past else []
    return [floats(1, heads, rows, width), *each(2)(1, key_heads, rows, width), *cache]


def rotary(*shape: int) -> Operands:
    tables = (weight(shape[2], shape[3] // 2) for _ in range(2))
    return [floats(*shape), *tables, integers(shape[0], shape[2], high=shape[2])]


PROMPT = (16, 0, 4, 4, 16), (512, 0, 12, 12, 64)
FAMILIES["attention"] = [
    op("Attention", attention, *PROMPT, opset=23),
    op("Attention causal", attention, *PROMPT, opset=23, is_causal=1),
    op("Attention decoding", attention, (1, 16, 4, 2, 16), (1, 1024, 32, 8, 128), opset=23, outputs=3),
    op("RotaryEmbedding", rotary, *HEADS, opset=23),
]


def codes(*shape: int) -> np.ndarray:
    return integers(*shape, high=256, dtype=np.uint8)


def integer_product(scaled: bool) -> Callable[..., Operands]:
    def operands(shape: tuple[int, ...], weight_shape: tuple[int, ...]) -> Operands:
        # Weights of 7 bits, on which ONNX Runtime is exact without VNNI too.
        x, w = codes(*shape), Weight(integers(*weight_shape, low=-64, high=64, dtype=np.int8))
        zero = np.uint8(128)
        return [x, 2**-5, zero, w, 2**-6, np.int8(0), 1.0, zero] if scaled else [x, w, zero]

    return operands


PROJECTION = ((16, 64), (64, 64)), ((256, 768), (768, 3072))
FILTERING = ((1, 16, 14, 14), (16, 16, 3, 3)), ((1, 128, 56, 56), (128, 128, 3, 3))
DEPTHWISE = ((1, 96, 7, 7), (96, 1, 3, 3)), ((1, 96, 56, 56), (96, 1, 3, 3))
FAMILIES["quantized"] = [
    op("QuantizeLinear", x_and(0.02, np.uint8(128)), *TOKENS),
    op("DequantizeLinear", each(1, codes, 0.02, np.uint8(128)), *TOKENS),
    op("DynamicQuantizeLinear", X, *TOKENS, outputs=3),
    op("MatMulInteger", integer_product(False), *PROJECTION),
    op("QLinearMatMul", integer_product(True), *PROJECTION),
    op("ConvInteger", integer_product(False), *FILTERING, pads=[1] * 4),
    op("QLinearConv", integer_product(True), *FILTERING, pads=[1] * 4),
    op("QLinearConv depthwise", integer_product(True), *DEPTHWISE, pads=[1] * 4, group=96),
]
