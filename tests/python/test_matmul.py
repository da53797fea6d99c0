"""MatMul, and what the optimizer fuses into it."""

import ml_dtypes
import numpy as np
import pytest

from conftest import check, dump, error, make_model, node, optimized_ops, random

SHAPES = [
    ((5,), (5,)),
    ((5,), (2, 5, 3)),
    ((2, 4, 5), (5,)),
    ((7, 33), (33, 70)),
    ((2, 3, 4, 5), (5, 6)),
    ((4, 5), (1, 1, 5, 6)),
    ((3, 1, 4, 5), (2, 5, 6)),
    ((4, 5), (9, 5, 1)),
    ((3, 1000), (1000, 2)),
    ((3, 0), (0, 4)),
    ((0, 2, 3), (3, 4)),
]


@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize(("left", "right"), SHAPES)
def test_shapes(left, right, constant):
    a, b = random(*left), random(*right)
    inputs, weights = ({"a": a}, {"b": b}) if constant else ({"a": a, "b": b}, {})
    expected = np.asarray(a.astype(np.float64) @ b, np.float32)
    check(make_model(node("MatMul", "a b"), inputs, weights=weights), inputs, expected, atol=1e-4)


@pytest.mark.parametrize(
    "dtype", [np.float16, ml_dtypes.bfloat16, np.float64, np.int32, np.int64, np.uint32, np.uint64]
)
def test_dtypes(dtype):
    inputs, b = {"a": random(2, 3, 9, dtype=dtype)}, random(9, 4, dtype=dtype)
    expected = (inputs["a"].astype(np.float64) @ b.astype(np.float64)).astype(dtype)
    check(make_model(node("MatMul", "a b"), inputs, weights={"b": b}), inputs, expected, rtol=1e-12)


def test_integers_wrap():
    inputs = {"a": np.full((1, 3), 2**30 + 1, np.int32), "b": np.full((3, 1), -7, np.int32)}
    check(make_model(node("MatMul", "a b"), inputs), inputs, inputs["a"] @ inputs["b"])


def test_mismatched_depth_is_reported():
    inputs = {"a": random(2, 3), "b": random(4, 5)}
    assert "MatMul" in error(make_model(node("MatMul", "a b"), inputs), inputs)


def test_symbolic_shape():
    model = make_model(node("MatMul", "a b"), {"a": (np.float32, ["N", 1, "L", "K"]), "b": (np.float32, [3, 8, "M"])})
    assert dump(model)["tensors"]["y"]["shape"] == ["N", 3, "L", "M"]


@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize("transpose_a", [0, 1])
@pytest.mark.parametrize("transpose_b", [0, 1])
def test_gemm(transpose_a, transpose_b, constant):
    inputs = {"a": random(19, 5) if transpose_a else random(5, 19)}
    others = {"b": random(37, 19) if transpose_b else random(19, 37), "c": random(1, 37)}
    inputs, weights = (inputs, others) if constant else (inputs | others, {})
    gemm = node("Gemm", "a b c", transA=transpose_a, transB=transpose_b, alpha=0.5, beta=2.0)
    check(make_model(gemm, inputs, weights=weights), inputs)


def test_transposes_are_absorbed():
    inputs = {"a": random(6, 20, 3), "b": random(6, 18, 20)}
    nodes = [node("Transpose", name, name + "t", perm=[0, 2, 1]) for name in "ab"] + [node("MatMul", "at bt")]
    model = make_model(nodes, inputs)
    check(model, inputs)
    assert optimized_ops(model) == ["MatMul"]


def linear_then(*nodes, outputs=None, **weights):
    inputs = {"x": random(2, 7, 24), "skip": random(2, 7, 70)}
    inputs["x"][0, 1, 2] = np.nan
    weights |= {"w": random(24, 70), "bias": random(70)}
    nodes = [node("MatMul", "x w", "product"), node("Add", "bias product", "linear"), *nodes]
    return make_model(nodes, inputs, outputs, weights), inputs


@pytest.mark.parametrize("activation", ["Relu", "LeakyRelu", "Sigmoid", "Tanh", "Gelu", "HardSigmoid", "HardSwish"])
def test_scale_bias_residual_and_activation_are_fused(activation):
    model, inputs = linear_then(
        node("Mul", "gain linear", "scaled"),
        node("Add", "scaled shift", "shifted"),
        node("Add", "skip shifted", "sum"),
        node(activation, "sum"),
        gain=random(1, 70),
        shift=np.float32(0.5),
    )
    check(model, inputs)
    assert optimized_ops(model) == ["PackedMatMul"]


@pytest.mark.parametrize(("shape", "fused"), [((5, 24), True), ((5, 7, 24), False), ((24,), False)])
def test_batch_normalization_is_folded_only_along_the_columns(shape, fused):
    inputs, channels = {"x": random(*shape)}, 7 if len(shape) > 1 else 1
    weights = {name: random(channels) for name in ("scale", "bias", "mean")}
    weights |= {"w": random(24, 7), "variance": random(channels) ** 2 + 0.5}
    nodes = [node("MatMul", "x w", "product"), node("BatchNormalization", "product scale bias mean variance")]
    model = make_model(nodes, inputs, weights=weights)
    check(model, inputs)
    assert ("BatchNormalization" not in optimized_ops(model)) == fused


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-4), (np.float16, 5e-2)])
def test_large_weights_with_special_values(dtype, tolerance):
    x, w, bias = random(21, 800, dtype=dtype), random(800, 150, dtype=dtype) / 16, random(150, dtype=dtype)
    x[3], x[8, 5], x[9, 799], w[:, 4] = 0, np.nan, np.inf, 0
    nodes = [node("MatMul", "x w", "product"), node("Add", "product bias")]
    with np.errstate(invalid="ignore"):
        expected = (x.astype(np.float64) @ w.astype(np.float64) + bias).astype(dtype)
    check(make_model(nodes, {"x": x}, weights={"w": w, "bias": bias}), {"x": x}, expected, tolerance, tolerance)


def test_fusion_reaches_through_a_reshape():
    model, inputs = linear_then(node("Reshape", "linear shape", "flat"), node("Tanh", "flat"), shape=[-1, 70])
    check(model, inputs)
    assert "Tanh" not in optimized_ops(model)


@pytest.mark.parametrize(
    ("op", "operand"),
    [("Add", random(7, 1)), ("Add", random(3, 1, 1, 70)), ("Mul", random(7, 70)), ("Mul", np.float32(np.inf))],
)
def test_other_operands_stay_apart(op, operand):
    model, inputs = linear_then(node(op, "linear operand"), operand=operand)
    check(model, inputs)
    assert optimized_ops(model) == ["PackedMatMul", op]


def test_nothing_is_fused_past_an_activation_or_a_second_reader():
    check(*linear_then(node("Tanh", "linear", "active"), node("Add", "active skip")))
    check(*linear_then(node("Tanh", "linear"), outputs=["y", "linear", "product"]))


@pytest.mark.parametrize(
    ("rows", "depth", "columns"), [(1, 1, 1), (3, 0, 5), (9, 300, 33), (251, 20, 70), (2, 513, 64)]
)
@pytest.mark.parametrize("transposed", [False, True])
def test_float64_across_tiles_and_blocks(rows, depth, columns, transposed):
    a, b = random(rows, depth, dtype=np.float64), random(depth, columns, dtype=np.float64)
    inputs = {"a": a, "b": b.T.copy() if transposed else b}
    nodes = [node("Transpose" if transposed else "Identity", "b", "right"), node("MatMul", "a right")]
    check(make_model(nodes, inputs), inputs, a @ b, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("bias", [None, (), (4,), (2, 1), (2, 4)])
@pytest.mark.parametrize("attributes", [{}, {"transA": 1, "alpha": 0.5}, {"transB": 1, "beta": -2.0}, {"beta": 0.0}])
def test_gemm_with_any_bias(attributes, bias):
    inputs = {
        "a": random(3, 2) if "transA" in attributes else random(2, 3),
        "b": random(4, 3) if "transB" in attributes else random(3, 4),
    }
    if bias is not None:
        inputs["c"] = random(*bias)
    check(make_model(node("Gemm", list(inputs), **attributes), inputs), inputs)
