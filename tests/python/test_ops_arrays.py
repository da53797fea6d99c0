"""Running totals, determinants, losses, and the operators that mark or move positions."""

import numpy as np
import pytest

from conftest import check, dump, error, make_model, node, one_node, random, reference_outputs


@pytest.mark.parametrize(("exclusive", "reverse"), [(0, 0), (0, 1), (1, 0), (1, 1)])
@pytest.mark.parametrize(
    ("op", "shape", "axis", "dtype"),
    [
        ("CumSum", (2, 5, 1025), 1, "float32"),
        ("CumSum", (3, 1), -1, "int32"),
        ("CumProd", (3, 40), -1, "int64"),
        ("CumProd", (4, 3), 0, "float64"),
    ],
)
def test_running_totals(op, shape, axis, dtype, exclusive, reverse):
    x = random(*shape, dtype=dtype)
    flip = (lambda a: np.flip(a, axis)) if reverse else (lambda a: a)
    totals = (np.cumsum if op == "CumSum" else np.cumprod)(flip(x), axis, dtype)
    if exclusive:
        totals = np.delete(np.insert(totals, 0, op == "CumProd", axis), -1, axis)
    check(*one_node(op, [x, axis], opset=26, exclusive=exclusive, reverse=reverse), flip(totals))


@pytest.mark.parametrize(
    "x",
    [
        np.random.default_rng(0).normal(size=(2, 3, 9, 9)),
        np.float32([[0, 2], [3, 0]]),
        np.float32([[0, 1, 2], [0, 3, 4], [0, 5, 7]]),
        np.zeros((2, 0, 0), np.float32),
    ],
)
def test_determinant(x):
    check(*one_node("Det", [x]), np.linalg.det(x))


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
@pytest.mark.parametrize(("op", "outputs"), [("NegativeLogLikelihoodLoss", "y"), ("SoftmaxCrossEntropyLoss", "y p")])
def test_losses(op, outputs, reduction):
    inputs = [random(3, 10, 4, 2), random(3, 4, 2, dtype=np.uint8).astype(np.int64), abs(random(10))]
    check(*one_node(op, inputs, outputs, reduction=reduction, ignore_index=3))


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("values", [np.float32([-1, 2]), np.array(["off", "on"], object)])
def test_one_hot(axis, values):
    indices = np.float32([[0, -1, 4], [-5, 2.7, -4]])
    hot = np.array([[0, 3, -1], [-1, 2, 0]])[..., None] == np.arange(4)
    check(*one_node("OneHot", [indices, np.float32(4), values], axis=axis), values[np.moveaxis(hot, -1, axis) * 1])


def test_one_hot_of_opset_9_has_no_negative_indices():
    check(*one_node("OneHot", [[1, -1], 2, [0, 1]], opset=9), np.array([[0, 1], [0, 0]]))


def test_one_hot_has_a_symbolic_depth():
    nodes = [node("Shape", "x", "depth"), node("OneHot", "x depth v")]
    model = make_model(nodes, {"x": (np.int64, ["N"])}, weights={"v": [0, 1]})
    assert dump(model)["tensors"]["y"]["shape"] == ["N", "N"]


@pytest.mark.parametrize("k", [-9, -2, 0, 3, 5])
def test_eye_like(k):
    check(*one_node("EyeLike", [random(3, 5)], k=k, dtype=10), np.eye(3, 5, k, np.float16))


@pytest.mark.parametrize("batch_axis", [0, 1])
def test_reverse_sequence(batch_axis):
    x = np.moveaxis(random(3, 5, 2, 2), 0, batch_axis)
    check(*one_node("ReverseSequence", [x, [5, 1, 3]], batch_axis=batch_axis, time_axis=1 - batch_axis))


@pytest.mark.parametrize(("mode", "starts"), [("linear", [0, 3]), ("circular", [4, 13]), ("circular", [-1, 5])])
@pytest.mark.parametrize("axis", [1, -2, -1])
def test_tensor_scatter(mode, starts, axis):
    cache = random(2, 6, 6, 6)
    update = random(*cache.shape).take(range(3), axis)
    model, inputs = one_node("TensorScatter", [cache, update, starts], opset=24, mode=mode, axis=axis)
    check(model, inputs, reference_outputs(model, inputs))


@pytest.mark.parametrize(
    ("op", "inputs", "message"),
    [
        ("CumSum", [np.ones(3), 1], "axis 1 is out of range"),
        ("Det", [np.ones((2, 3))], "axis 0 of 'x0' is 2, but axis 1 of 'x0' is 3"),
        ("NegativeLogLikelihoodLoss", [np.ones((2, 3)), [0, 3]], "the class 3 is not one of 3"),
        ("SoftmaxCrossEntropyLoss", [np.ones((2, 3)), [-1, 0]], "the class -1 is not one of 3"),
        ("OneHot", [[0], -2, [0, 1]], "the size -2 must be at least 0"),
        ("OneHot", [[0], 2, [0]], "axis 0 of 'x2' is 1, expected 2"),
        ("EyeLike", [np.ones(3)], "has rank 1, expected 2"),
        ("ReverseSequence", [np.ones((2, 2)), [1, 3]], "the length 3, expected 0 to 2"),
        ("TensorScatter", [np.ones((1, 4, 2)), np.ones((1, 2, 2)), [3]], "do not fit in a cache of 4"),
    ],
)
def test_bad_inputs(op, inputs, message):
    assert message in error(*one_node(op, inputs, opset=24))
