"""Operators between DequantizeLinear and QuantizeLinear stay in integers, and keep the plain answer."""

import numpy as np
import pytest

from conftest import check, onnxruntime_outputs, optimized_ops, random, run
from net import Net

BYTES = pytest.mark.parametrize("dtype", [np.uint8, np.int8])
CONVERSIONS = {"QuantizeLinear", "DequantizeLinear"}


class Region(Net):
    """Builds a graph on codes. Each method adds nodes and returns the name of their result."""

    def __init__(self, dtype):
        super().__init__()
        self.dtype = dtype

    def constant(self, value, dtype=np.float32):
        return super().constant(np.asarray(value, dtype))

    def scale(self, scale, offset=0, dtype=None):
        """A scale, and a zero point that is `offset` from the middle of the codes."""
        limits = np.iinfo(dtype or self.dtype)
        return self.constant(scale), self.constant((limits.min + limits.max + 1) // 2 + offset, limits.dtype)

    def codes(self, *shape):
        name, limits = f"x{len(self.inputs)}", np.iinfo(self.dtype)
        generator = np.random.default_rng(len(self.inputs))
        self.inputs[name] = generator.integers(limits.min, limits.max + 1, shape).astype(self.dtype)
        return name

    def real(self, *shape, scale=0.0371, offset=-9):
        return self("DequantizeLinear", self.codes(*shape), *self.scale(scale, offset))

    def quantize(self, x, scale=0.0371, offset=-9, dtype=None):
        return self("QuantizeLinear", x, *self.scale(scale, offset, dtype))

    def rounded(self, x, scale=0.0371, offset=-9):
        return self("DequantizeLinear", self.quantize(x, scale, offset), *self.scale(scale, offset))

    def image(self, *shape):
        """Dequantised codes in a channels-last region, which a pool starts."""
        return self.rounded(self("MaxPool", self.real(*shape), kernel_shape=[2, 1]))

    def check(self, outputs=(), ties=False):
        """Compares with ONNX Runtime, exactly or but for a few ties, and returns the operators that run."""
        model = self.model(*outputs)
        if not ties:
            check(model, self.inputs)
            return optimized_ops(model)
        for flags in (["--no-optimize"], ["--threads=1"], ["--threads=3"]):
            actual = run(model, self.inputs, *flags)
            for name, expected in onnxruntime_outputs(model, self.inputs).items():
                assert (actual[name].shape, actual[name].dtype) == (expected.shape, expected.dtype)
                distance = np.abs(actual[name].astype(np.float64) - expected)
                assert distance.max() <= 1 and (distance > 1e-4).mean() < 0.005
        return optimized_ops(model)


MOVES = {
    "Reshape": lambda r, x: r("Reshape", x, r.constant([2, -1], np.int64)),
    "Transpose": lambda r, x: r("Transpose", x, perm=[0, 2, 1, 3]),
    "Slice": lambda r, x: r("Slice", x, *(r.constant([n], np.int64) for n in (1, 5, 2))),
    "Gather": lambda r, x: r("Gather", x, r.constant([3, 0, 3], np.int64), axis=1),
    "Pad": lambda r, x: r("Pad", x, r.constant([0, 0, 1, 2, 0, 1, 0, 3], np.int64)),
    "Resize": lambda r, x: r("Resize", x, "", r.constant([1, 1, 2, 1.5])),
    "MaxPool": lambda r, x: r("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1]),
}


@BYTES
@pytest.mark.parametrize("move", MOVES)
@pytest.mark.parametrize("scale", [0.0371, 0.05])
def test_movement_is_on_codes(dtype, move, scale):
    r = Region(dtype)
    r.quantize(MOVES[move](r, r.real(2, 70, 9, 8)), scale)
    ops = r.check()
    assert not CONVERSIONS & set(ops)
    assert ("LookUpCodes" in ops) == (scale != 0.0371)


def test_moves_that_make_new_numbers_stay_in_floats():
    r = Region(np.uint8)
    x = r.real(1, 3, 6, 6)
    padded = r.quantize(r("Pad", x, r.constant([0, 0, 1, 1, 0, 0, 1, 1], np.int64), r.constant(50)), 0.5)
    resized = r.quantize(r("Resize", x, "", r.constant([1, 1, 2, 2]), mode="linear"), 0.0293)
    assert "DequantizeLinear" in r.check([padded, resized], ties=True)


@BYTES
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_concat_requantizes_each_part(dtype, axis):
    r = Region(dtype)
    shapes = [np.where(np.arange(3) == axis % 3, size, [3, 5, 7]) for size in (5, 32, 100)]
    parts = [r.real(*shape, scale=scale) for shape, scale in zip(shapes, (0.02, 0.0371, 0.05), strict=True)]
    r.quantize(r("Concat", *parts, axis=axis))
    assert r.check() == ["LookUpCodes"]


@BYTES
@pytest.mark.parametrize("channels", [6, 58])
def test_channel_shuffle(dtype, channels):
    r = Region(dtype)
    x = r.rounded(r("Concat", r.image(2, channels, 6, 5), r.image(2, channels, 6, 5), axis=1))
    x = r.rounded(r("Reshape", x, r.constant([2, 2, channels, 5, 5], np.int64)))
    x = r.rounded(r("Transpose", x, perm=[0, 2, 1, 3, 4]))
    r.quantize(r("Reshape", x, r.constant([2, 2 * channels, 5, 5], np.int64)))
    ops = r.check()
    assert "SelectChannels" in ops and not CONVERSIONS & set(ops)


@BYTES
@pytest.mark.parametrize("output", [np.uint8, np.int8])
@pytest.mark.parametrize("size", [20, 1000])
def test_function_of_one_code_is_a_table(dtype, output, size):
    r = Region(dtype)
    x = r.real(3, size)
    gate = r.rounded(r("Erf", r("Div", x, r.constant(1.4142))), 0.008, 0)
    gate = r.rounded(r("Add", gate, r.constant(1)), 0.008, -128)
    r.quantize(r("Mul", r.rounded(r("Mul", x, gate), 0.041), r.constant(0.5)), 0.0123, -100, output)
    assert r.check() == ["LookUpCodes"]


@pytest.mark.parametrize("rank", [1, 3, 4])
def test_table_with_a_constant_of_many_axes(rank):
    r = Region(np.uint8)
    x = r("PRelu", r.real(2, 3, 100), r.constant([[[0.3]]]))
    r.quantize(r("Add", x, r.constant(np.full([1] * rank, 0.21))))
    assert (r.check() == ["LookUpCodes"]) == (rank <= 3)


def test_table_leaves_a_shared_step_right():
    r = Region(np.uint8)
    x = r.real(3, 100)
    gate = r("Sigmoid", x)
    assert "LookUpCodes" in r.check([gate, r.quantize(r("Mul", x, gate))], ties=True)


def test_wide_codes_are_not_tabulated():
    r = Region(np.int16)
    r.quantize(r("Relu", r("Transpose", r.real(30, 100))), 0.05)
    assert "LookUpCodes" not in r.check()


@BYTES
@pytest.mark.parametrize("op", ["Add", "Sub", "Mul"])
@pytest.mark.parametrize("shape", [(2, 40, 31, 24), (2, 1, 1, 24), (40, 1, 1), (31, 24), (2, 1, 31, 1), ()])
@pytest.mark.parametrize("swap", [False, True])
def test_arithmetic(dtype, op, shape, swap):
    r = Region(dtype)
    operands = [r.real(2, 40, 31, 24), r.real(*shape, scale=0.01913, offset=20)]
    y = r(op, *(reversed(operands) if swap else operands))
    r.quantize(r("Relu", y) if swap else y, 0.04177, 3)
    assert r.check(ties=True)[-1] == ("ElementwiseChain" if op == "Mul" and 40 in shape[1:] else "CombineCodes")


def test_clip_within_the_codes_is_kept():
    r = Region(np.uint8)
    r.quantize(r("Clip", r("Add", r.real(50, 99), r.real(50, 99, scale=0.0213)), r.constant(-1), r.constant(2)))
    assert r.check(ties=True) == ["ElementwiseChain"]


@BYTES
@pytest.mark.parametrize("source", [Region.real, Region.image])
@pytest.mark.parametrize("channels", [5, 600])
def test_batch_normalization(dtype, source, channels):
    r = Region(dtype)
    parameters = [r.constant(values) for values in (*random(3, channels), 0.5 + random(channels) ** 2)]
    r.quantize(r("Relu", r("BatchNormalization", source(r, 2, channels, 9, 11), *parameters)))
    ops = r.check(ties=True)
    assert "CombineCodes" in ops and not CONVERSIONS & set(ops)


@BYTES
@pytest.mark.parametrize("source", [Region.real, Region.image])
@pytest.mark.parametrize("shape", [(2, 3, 170, 150), (1, 300, 20, 19)])
@pytest.mark.parametrize("op", ["GlobalAveragePool", "ReduceMean"])
def test_mean(dtype, source, shape, op):
    r = Region(dtype)
    x = source(r, *shape)
    r(op, x, r.constant([2, 3], np.int64), keepdims=0) if op == "ReduceMean" else r(op, x)
    assert "MeanOfCodes" in r.check()


@BYTES
@pytest.mark.parametrize(
    "window",
    [
        {"kernel_shape": [2, 2], "strides": [2, 2]},
        {"kernel_shape": [3, 3], "pads": [1, 1, 1, 1]},
        {"kernel_shape": [3, 2], "pads": [2, 0, 1, 1], "strides": [2, 3], "count_include_pad": 1},
    ],
)
def test_average_pool(dtype, window):
    r = Region(dtype)
    r.quantize(r("AveragePool", r.image(2, 19, 12, 13), **window), 0.02931)
    assert "AveragePoolCodes" in r.check(ties=True)


@BYTES
def test_chain_reads_and_writes_codes(dtype):
    r = Region(dtype)
    r.inputs["f"] = random(70, 99)
    x = r.real(70, 99)
    first = r.quantize(r("Mul", r.rounded(r("Add", x, "f")), "f"))
    assert r.check([first, r("Sub", x, "f")]) == ["ElementwiseChain"] * 2


def operand(r, *shape, scale=0.0371):
    return r.codes(*shape), *r.scale(scale, -9)


def where(r, y):
    r.inputs["condition"] = random(20, 50, dtype=bool)
    return r.contrib("QLinearWhere", "condition", *operand(r, 20, 50), *operand(r, 20, 50, scale=0.02), *y)


QLINEAR = {
    "add": lambda r, y: r.contrib("QLinearAdd", *operand(r, 20, 50), *operand(r, 50, scale=0.02), *y),
    "mul": lambda r, y: r.contrib("QLinearMul", *operand(r, 20, 50), *operand(r, 20, 1, scale=0.02), *y),
    "sigmoid": lambda r, y: r.contrib("QLinearSigmoid", *operand(r, 999), *y),
    "leaky relu": lambda r, y: r.contrib("QLinearLeakyRelu", *operand(r, 999), *y, alpha=0.3),
    "softmax": lambda r, y: r.contrib("QLinearSoftmax", *operand(r, 9, 4, 5), *r.scale(1 / 256, -128), opset=13),
    "old softmax": lambda r, y: r.contrib(
        "QLinearSoftmax", *operand(r, 9, 4, 5), *r.scale(1 / 256, -128), axis=1, opset=11
    ),
    "average": lambda r, y: r.contrib("QLinearAveragePool", *operand(r, 2, 5, 9, 9), *y, kernel_shape=[3, 2]),
    "average, channels last": lambda r, y: r.contrib(
        "QLinearAveragePool", *operand(r, 2, 9, 9, 5), *y, kernel_shape=[3, 2], channels_last=1
    ),
    "global": lambda r, y: r.contrib("QLinearGlobalAveragePool", *operand(r, 2, 50, 3, 3), *y),
    "global, channels last": lambda r, y: r.contrib(
        "QLinearGlobalAveragePool", *operand(r, 2, 3, 3, 50), *y, channels_last=1
    ),
    "concat": lambda r, y: r.contrib("QLinearConcat", *y, *operand(r, 9, 40), *operand(r, 9, 3, scale=0.02), axis=1),
    "where": where,
    "quantize": lambda r, y: r.contrib("QuantizeLinear", r.contrib("DequantizeLinear", *operand(r, 999)), *y),
}


@BYTES
@pytest.mark.parametrize("case", QLINEAR)
def test_qlinear_operators(dtype, case):
    r = Region(dtype)
    QLINEAR[case](r, r.scale(0.04177, 3))
    r.check(ties=True)


def test_qlinear_reduce_mean():
    """ONNX Runtime has its schema, but no kernel."""
    r = Region(np.uint8)
    r.contrib("QLinearReduceMean", *operand(r, 4, 7, 5), *r.scale(0.0371, -9), axes=[1], keepdims=0)
    expected = np.rint(r.inputs["x0"].mean(1)).astype(np.uint8)
    check(r.model(), r.inputs, expected)


@BYTES
def test_qlinear_zero_points_default_to_zero(dtype):
    r = Region(dtype)
    one = r.constant(1)
    r.contrib("QLinearAdd", r.codes(99), one, "", r.codes(99), one, "", one)
    expected = np.clip(r.inputs["x0"].astype(int) + r.inputs["x1"], np.iinfo(dtype).min, np.iinfo(dtype).max)
    check(r.model(), r.inputs, expected.astype(dtype))
