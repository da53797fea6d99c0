"""TopK, Unique, NonZero and Compress."""

import numpy as np
import pytest

from conftest import check, dump, error, make_model, node, random

NAN, INF = np.nan, np.inf


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize(
    ("shape", "axis", "k", "dtype"),
    [
        ((3, 1000), -1, 7, "float32"),
        ((2, 300, 3), 1, 300, "float64"),
        ((500, 2), 0, 40, "int64"),
        ((2, 3000), 1, 70, "float32"),
        ((2, 200), 1, 1, "uint8"),
        ((200,), 0, 20, "float16"),
        ((4, 5), 1, 0, "int32"),
    ],
)
def test_top_k_is_a_stable_sort(shape, axis, k, dtype, largest):
    x = random(*shape, dtype=dtype)
    order = np.argsort(x.astype(np.float64) * (-1 if largest else 1), axis, kind="stable").take(range(k), axis)
    model = make_model(node("TopK", "x k", "y i", axis=axis, largest=largest), {"x": x}, weights={"k": [k]})
    check(model, {"x": x}, [np.take_along_axis(x, order, axis), order], rtol=0, atol=0)


@pytest.mark.parametrize(("largest", "expected"), [(1, [150, 70, 3]), (0, [99, 0, 1])])
def test_top_k_ranks_nan_highest_and_zeros_alike(largest, expected):
    x = np.zeros(200, np.float32)
    x[[1, 3, 70, 99, 150]] = -0.0, 1, INF, -INF, NAN
    model = make_model(node("TopK", "x k", "y i", largest=largest), {"x": x}, weights={"k": [3]})
    check(model, {"x": x}, [x[expected], np.array(expected)])


def test_top_k_of_opset_1():
    inputs = {"x": random(3, 9)}
    check(make_model(node("TopK", "x", "y i", k=2), inputs, opset=9), inputs)


@pytest.mark.parametrize("is_sorted", [0, 1])
@pytest.mark.parametrize(
    ("x", "axis"),
    [
        (np.arange(300).reshape(3, 100) * 7919 % 41 - 20, None),
        (np.float32([2, NAN, -0.0, -INF, 0, NAN, -1.5, 2]), None),
        (np.uint64([2**63, 1, 2**64 - 1, 1]), None),
        (np.complex64([1 + 2j, 1 - 1j, -3, 1 + 2j]), None),
        (np.array([True, False, True]), None),
        (np.array(["b", "", "ab", "b", "a"], object), None),
        (np.arange(72, dtype=np.int8).reshape(2, 12, 3) * 5 % 4 - 2, -2),
        (np.zeros(0, np.float16), None),
    ],
)
def test_unique(x, axis, is_sorted):
    y, firsts, inverse, counts = np.unique(x, True, True, True, axis=axis)
    order = np.arange(len(firsts)) if is_sorted else np.argsort(firsts)
    expected = [y.take(order, axis), firsts[order], np.argsort(order)[inverse.ravel()], counts[order]]
    check(make_model(node("Unique", "x", "y i j n", axis=axis, sorted=is_sorted), {"x": x}), {"x": x}, expected)


@pytest.mark.parametrize(
    "x",
    [
        np.arange(3 * 4 * 5000).reshape(3, 4, 5000) % 37 < 3,
        np.float16([[0, -0.0, NAN], [1, 0, 0]]),
        np.complex128([0, 1j, 2]),
        np.array(["", "0"], object),
        np.zeros((2, 3), np.int64),
        np.zeros((2, 0), np.float32),
    ],
)
def test_non_zero(x):
    check(make_model(node("NonZero", "x"), {"x": x}), {"x": x}, np.array(np.nonzero(x)))


@pytest.mark.parametrize(("axis", "length", "share"), [(None, 100, 0.5), (0, 2, 1), (-2, 20, 0.3), (2, 4, 0)])
def test_compress(axis, length, share):
    inputs = {"x": random(3, 20, 4), "c": np.random.default_rng(0).random(length) < share}
    check(make_model(node("Compress", "x c", axis=axis), inputs), inputs, np.compress(inputs["c"], inputs["x"], axis))


def test_sizes_that_do_not_depend_on_data_are_exact():
    nodes = [
        node("Shape", "x", "k", end=1),
        node("TopK", "x k", "top i"),
        node("Unique", "x", "u first inverse counts", axis=0),
        node("NonZero", "x", "where"),
    ]
    tensors = dump(make_model(nodes, {"x": (np.float32, ["N", "M"])}, ["i", "counts", "where"]))["tensors"]
    shapes = {name: tensor["shape"] for name, tensor in tensors.items()}
    assert (shapes["i"], shapes["inverse"], shapes["where"][0]) == (["N", "N"], ["N"], 2)
    assert shapes["u"] == [*shapes["counts"], "M"]


@pytest.mark.parametrize(
    ("op", "second"), [("TopK", [4]), ("TopK", [-1]), ("TopK", [1, 1]), ("Compress", [False, True, False, True])]
)
def test_bad_arguments(op, second):
    inputs = {"x": random(3), "a": np.array(second)}
    assert op in error(make_model(node(op, "x a"), inputs), inputs)
