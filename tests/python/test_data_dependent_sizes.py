"""What a rule assumes of a size is never relied on where the size depends on data."""

import numpy as np
import pytest

from conftest import check, dump, make_model, node, subgraph

COUNT = [node("NonZero", "mask", "found"), node("Shape", "found", "n", start=1)]
WEIGHTS = {"one": [1], "zero": [0], "rest": [-1], "six": [6], "large": [2**24], "huge": [2**31 - 1]}


def if_of(*nodes):
    body = subgraph(nodes)
    return node("If", "flag", "part", then_branch=body, else_branch=body)


# Each makes a size that is `n` in the usual case, and something else for some masks.
RESHAPE = [node("Concat", "n rest", "sizes", axis=0), node("Reshape", "x sizes", "part")]
CASES = {
    "a zero in a Reshape": [*RESHAPE, node("Shape", "part", "size", end=1)],
    "in a branch": [
        if_of(node("Shape", "found", "m", start=1), node("Concat", "m rest", "s", axis=0), node("Reshape", "x s", "r")),
        node("Shape", "part", "size", end=1),
    ],
    "a position of -1": [
        node("Sub", "n one", "end"),
        node("Slice", "x zero end", "part"),
        node("Shape", "part", "length", end=1),
        node("Max", "end zero", "clamped"),
        node("Min", "clamped six", "usual"),
        node("Sub", "length usual", "difference"),
        node("Add", "difference n", "size"),
    ],
    "past float32": [
        node("Mul", "n large", "big"),
        node("Add", "big one", "odd"),
        node("Cast", "odd", "rounded", to=1),
        node("Cast", "rounded", "back", to=7),
        node("Sub", "back odd", "lost"),
        node("Add", "lost n", "size"),
    ],
    "past int32": [
        node("Mul", "n huge", "big"),
        node("Cast", "big", "wrapped", to=6),
        node("Cast", "wrapped", "back", to=7),
        node("Sub", "back big", "lost"),
        node("Add", "lost n", "size"),
    ],
}


@pytest.mark.parametrize("count", [0, 1, 2])
@pytest.mark.parametrize("case", CASES)
def test_the_unusual_case_gets_the_right_answer(case, count):
    inputs = {"mask": np.arange(3) < count, "x": np.zeros((6, 2), np.float32), "flag": np.array(True)}
    check(make_model([*COUNT, *CASES[case], node("Sub", "size n")], inputs, weights=WEIGHTS), inputs)


def test_a_size_that_needs_no_assumption_is_kept():
    nodes = [*COUNT, node("Compress", "x mask", "rows", axis=0), node("Shape", "rows", "m", end=1)]
    nodes += [node("Concat", "m rest", "sizes", axis=0), node("Reshape", "rows sizes")]
    inputs = {"mask": (bool, [3]), "x": (np.float32, [3, 4, 5])}
    tensors = dump(make_model(nodes, inputs, weights=WEIGHTS))["tensors"]
    assert tensors["y"]["shape"] == [tensors["rows"]["shape"][0], 20]
