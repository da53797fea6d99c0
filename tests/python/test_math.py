"""Elementwise operators and reductions in every dtype, against NumPy and ONNX Runtime, and their symbolic values."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto

from conftest import check, dump, error, make_model, node, onnxruntime_outputs, random

FLOATS = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64]
INTEGERS = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]
RTOL = {np.float16: 1e-3, ml_dtypes.bfloat16: 8e-3, np.float32: 2e-6, np.float64: 1e-12}

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def check_all(cases, inputs, weights=None, **tolerances):
    """Runs `(op, inputs, attributes, expected)` cases side by side in one model."""
    names = [f"{op}_{index}" for index, (op, *_) in enumerate(cases)]
    nodes = [
        node(op, reads, [name], **attributes) for name, (op, reads, attributes, _) in zip(names, cases, strict=True)
    ]
    model = make_model(nodes, inputs, names, weights, opset=28)
    check(model, inputs, [np.asarray(case[3]) for case in cases], **tolerances)


@pytest.mark.parametrize("dtype", FLOATS)
def test_unary_functions(dtype):
    ops = "Abs Neg Sign Ceil Floor Round Reciprocal Sqrt Exp Log Erf Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh"
    ops += " Acosh Atanh Relu LeakyRelu ThresholdedRelu Shrink Elu Celu Selu HardSigmoid HardSwish Sigmoid Gelu"
    ops += " Softplus Softsign Mish"
    nodes = [node(op, "x", [op]) for op in ops.split()]
    nodes += [node("Gelu", "x", "tanh_gelu", approximate="tanh"), node("Celu", "x", "celu", alpha=2.0)]
    nodes += [node("Shrink", "x", "shrink", lambd=1.0, bias=0.25), node("Elu", "x", "elu", alpha=0.3)]
    names = [each.output[0] for each in nodes]
    x = (np.arange(-40, 41) / 8).astype(dtype)
    single = {"x": x.astype(np.float32)}
    expected = onnxruntime_outputs(make_model(nodes, single, names), single)
    expected = {name: values.astype(dtype) for name, values in expected.items()}
    check(make_model(nodes, {"x": x}, names), {"x": x}, expected, rtol=max(RTOL[dtype], 1e-5), atol=1e-6)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_are_exact_and_wrap(dtype):
    limits = np.iinfo(dtype)
    edges = np.array([limits.min, limits.min + 1, limits.max - 1, limits.max, 0, 1, 2, 7], dtype)
    a = np.concatenate([edges, -edges])[:, None]
    b = a[a != 0]
    shifts = np.arange(limits.bits + 3).astype(dtype)
    cases = [
        ("Add", "a b", {}, a + b),
        ("Sub", "a b", {}, a - b),
        ("Mul", "a b", {}, a * b),
        ("Div", "a b", {}, (a - np.fmod(a, b)) // b),
        ("Mod", "a b", {}, np.mod(a, b)),
        ("Mod", "a b", {"fmod": 1}, np.fmod(a, b)),
        ("Min", "a b", {}, np.minimum(a, b)),
        ("Max", "a b", {}, np.maximum(a, b)),
        ("Greater", "a b", {}, a > b),
        ("LessOrEqual", "a b", {}, a <= b),
        ("Equal", "a b", {}, a == b),
        ("BitwiseAnd", "a b", {}, a & b),
        ("BitwiseOr", "a b", {}, a | b),
        ("BitwiseXor", "a b", {}, a ^ b),
        ("BitwiseNot", "a", {}, ~a),
        ("BitShift", "a shifts", {"direction": "LEFT"}, a << shifts),
        ("BitShift", "a shifts", {"direction": "RIGHT"}, a >> shifts),
        ("Abs", "a", {}, np.abs(a)),
        ("Sign", "a", {}, np.sign(a)),
        ("Clip", ["a", "", "seven"], {}, np.minimum(a, dtype(7))),
        ("ReduceMax", "a", {}, a.max(keepdims=True)),
        ("ReduceSum", "a", {}, a.sum(keepdims=True, dtype=dtype)),
        ("ArgMin", "b", {}, b.argmin(keepdims=True)),
    ]
    check_all(cases, {"a": a, "b": b, "shifts": shifts}, {"seven": dtype(7)})


@pytest.mark.parametrize("op", ["Div", "Mod"])
@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.uint64])
def test_integer_division_by_zero_is_an_error(op, dtype):
    inputs = {"a": np.ones(3, dtype), "b": np.array([1, 0, 1], dtype)}
    assert "division by zero" in error(make_model(node(op, "a b"), inputs), inputs)


@pytest.mark.parametrize("dtype", FLOATS)
def test_float_arithmetic_on_special_values(dtype):
    b = np.array([0, 1, -1, 2.5, -3, np.inf, -np.inf, np.nan])
    a = b[:, None]
    functions = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide, "Pow": np.power}
    functions |= {"Min": np.minimum, "Max": np.maximum, "Mod": np.mod}
    cases = [(op, "a b", {}, function(a, b).astype(dtype)) for op, function in functions.items()]
    cases += [
        ("Mod", "a b", {"fmod": 1}, np.fmod(a, b).astype(dtype)),
        ("Mean", "a b a", {}, ((a + b + a) / 3).astype(dtype)),
        ("GreaterOrEqual", "a b", {}, a >= b),
        ("IsNaN", "b", {}, np.isnan(b)),
        ("IsInf", "b", {"detect_positive": 0}, np.isneginf(b)),
        ("Relu", "b", {}, np.maximum(b, 0).astype(dtype)),
        ("Clip", "b low high", {}, np.clip(b, -2, 2).astype(dtype)),
        ("Clip", "b high low", {}, np.clip(b, 2, -2).astype(dtype)),
    ]
    check_all(
        cases, {"a": a.astype(dtype), "b": b.astype(dtype)}, {"low": dtype(-2), "high": dtype(2)}, rtol=RTOL[dtype]
    )


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int64])
def test_broadcasting(dtype):
    shapes = [(), (1, 1), (531,), (3, 1), (2, 1, 531), (2, 3, 1), (2, 3, 531)]
    inputs = {f"x{index}": random(*shape, dtype=dtype) for index, shape in enumerate(shapes)}
    mask = random(3, 531, dtype=bool)
    cases = []
    for (first, a), (second, b) in itertools.product(inputs.items(), repeat=2):
        cases += [("Sub", [first, second], {}, a - b), ("Where", ["mask", first, second], {}, np.where(mask, a, b))]
    check_all(cases, inputs | {"mask": mask}, rtol=0, atol=0)


def test_swiglu():
    a, b = random(2, 9), random(2, 9)
    check_all([("SwiGLU", "a b", {"alpha": 2.0}, a / (1 + np.exp(-2 * a)) * b)], {"a": a, "b": b})


def test_powers_of_mixed_types():
    inputs = {"i": np.array([-3, -1, 1, 3]), "x": np.array([-2, 0.5, 1.5, 4], np.float32)}
    weights = {"n": np.int32(39), "minus": np.int64(-3), "half": np.float32(2.5), "three": np.float32(3)}
    cases = [
        ("Pow", "i n", {}, inputs["i"] ** 39),
        ("Pow", "i minus", {}, np.array([0, -1, 1, 0])),
        ("Pow", "i three", {}, inputs["i"] ** 3),
        ("Pow", "x i", {}, (inputs["x"] ** inputs["i"]).astype(np.float32)),
        ("Pow", "x three", {}, inputs["x"] ** 3),
        ("Pow", "x half", {}, inputs["x"] ** 2.5),
    ]
    check_all(cases, inputs, weights)


def test_strings_and_bools():
    words, others = np.array([["a"], ["long enough to be on the heap"]], object), np.array(["a", "b", ""], object)
    p, q = np.array([[False], [True]]), np.array([False, True, True])
    cases = [
        ("Equal", "words others", {}, words == others),
        ("Where", "q words others", {}, np.where(q, words, others)),
    ]
    cases += [("And", "p q", {}, p & q), ("Or", "p q", {}, p | q), ("Xor", "p q", {}, p ^ q), ("Not", "q", {}, ~q)]
    cases += [("ReduceMin", "q", {}, [False]), ("ReduceMax", "q", {}, [True])]
    check_all(cases, {"words": words, "others": others, "p": p, "q": q})


REDUCTIONS = {
    "ReduceSum": np.sum,
    "ReduceMean": np.mean,
    "ReduceProd": np.prod,
    "ReduceMin": lambda x, **options: np.min(x, initial=np.inf, **options),
    "ReduceMax": lambda x, **options: np.max(x, initial=-np.inf, **options),
    "ReduceL1": lambda x, **options: np.sum(np.abs(x), **options),
    "ReduceL2": lambda x, **options: np.sqrt(np.sum(x * x, **options)),
    "ReduceSumSquare": lambda x, **options: np.sum(x * x, **options),
    "ReduceLogSumExp": lambda x, **options: np.log(np.sum(np.exp(x), **options)),
}


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", [(3, 2, 1, 19), (2, 0, 3, 1), ()])
def test_reductions_over_every_set_of_axes(dtype, shape):
    x = random(*shape, dtype=dtype)
    subsets = [axes for count in range(len(shape) + 1) for axes in itertools.combinations(range(len(shape)), count)]
    weights = {f"axes{index}": np.array(axes, np.int64) for index, axes in enumerate(subsets)}
    cases = []
    for (op, function), (index, axes) in itertools.product(REDUCTIONS.items(), enumerate(subsets)):
        expected = function(x.astype(np.float64), axis=axes, keepdims=index % 2 == 1).astype(dtype)
        cases.append((op, f"x axes{index}", {"keepdims": index % 2, "noop_with_empty_axes": 1}, expected))
    check_all(cases, {"x": x}, weights, rtol=RTOL[dtype], atol=1e-5)


def test_log_sum_exp_does_not_overflow():
    x = np.array([[1000, 1000], [-np.inf, -np.inf], [np.inf, 0]], np.float32)
    expected = np.array([[1000 + np.log(2)], [-np.inf], [np.inf]], np.float32)
    check_all([("ReduceLogSumExp", "x axes", {}, expected)], {"x": x, "axes": np.array([-1])})


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_softmax_and_positions_of_extremes(dtype, axis):
    x = random(3, 9, 70, dtype=np.int8).astype(np.float64)
    powers = np.exp(x) / np.exp(x).sum(axis, keepdims=True)
    softmax = powers.astype(dtype)
    if dtype == np.float16:
        # The standard's definition rounds after each step, and one of its own cases depends on that.
        terms = np.exp(x - x.max(axis, keepdims=True)).astype(dtype)
        softmax = terms / terms.sum(axis, np.float64, keepdims=True).astype(dtype)
    first, last = x.argmax(axis, keepdims=True), x.shape[axis] - 1 - np.flip(x, axis).argmin(axis)
    cases = [
        ("Softmax", "x", {"axis": axis}, softmax),
        ("LogSoftmax", "x", {"axis": axis}, np.log(powers).astype(dtype)),
        ("Hardmax", "x", {"axis": axis}, (np.indices(x.shape)[axis] == first).astype(dtype)),
        ("ArgMax", "x", {"axis": axis}, first),
        ("ArgMin", "x", {"axis": axis, "keepdims": 0, "select_last_index": 1}, last),
    ]
    check_all(cases, {"x": x.astype(dtype)}, rtol=RTOL[dtype], atol=2e-7)


def cast(source, target, to):
    return node("Cast", [source], [target], to=to)


SIZE_ARITHMETIC = {
    "affine": [node("Mul", "s three", "a"), node("Sub", "a one", "size")],
    "truncating": [node("Sub", "three s", "a"), node("Div", "a two", "b"), node("Abs", "b", "size")],
    "remainders": [node("Neg", "s", "a"), node("Mod", "a three", "b"), node("Max", "b one", "size")],
    "product": [node("ReduceProd", "s", "size")],
    "choice": [node("Greater", "s three", "a"), node("Not", "a", "b"), node("Where", "b s two", "size")],
    "int32": [cast("s", "a", TensorProto.INT32), node("Add", "a a", "b"), cast("b", "size", TensorProto.INT64)],
    "float": [
        cast("s", "a", TensorProto.FLOAT),
        node("Mul", "a twice", "b"),
        node("Floor", "b", "c"),
        cast("c", "size", TensorProto.INT64),
    ],
}


@pytest.mark.parametrize("name", SIZE_ARITHMETIC)
def test_sizes_that_a_model_computes_are_expressions(name):
    nodes = [node("Shape", "x", "s"), *SIZE_ARITHMETIC[name], node("ConstantOfShape", "size")]
    weights = {"one": np.int64(1), "two": np.int64(2), "three": np.int64(3), "twice": np.float32(2)}
    model = make_model(nodes, {"x": (np.float32, ["H", "W"])}, weights=weights)
    sizes = dump(model)["tensors"]["y"]["shape"]
    for height, width in [(1, 8), (3, 4), (6, 2)]:
        y = check(model, {"x": random(height, width)})["y"]
        assert tuple(eval(str(size), {"H": height, "W": width}) for size in sizes) == y.shape


def test_shapes_that_do_not_broadcast_are_named():
    inputs = {"a": random(2, 3), "b": random(4)}
    assert "[2,3] and [4] do not broadcast" in error(make_model(node("Add", "a b"), inputs), inputs)


@pytest.mark.parametrize("count", [1, 2, 4])
@pytest.mark.parametrize("op", ["Sum", "Mean", "Min", "Max"])
def test_variadic_operators(op, count):
    inputs = {f"x{index}": random(2, 3) for index in range(count)}
    check(make_model(node(op, list(inputs)), inputs), inputs)
