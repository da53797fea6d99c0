"""Runs of elementwise nodes become one operator, which gives the same bits as the nodes."""

import numpy as np
import pytest

from conftest import check, error, make_model, node, optimized_ops, random, run

CHAIN = "ElementwiseChain"
UNFUSED = ("--skip-pass", "fuse-elementwise-chains")


def nodes_of(text):
    """`Add a b c; Exp c y` is y = Exp(c = Add(a, b))."""
    return [node(op, names[:-1], names[-1]) for op, *names in map(str.split, text.split(";"))]


def assert_same_as_unfused(model, inputs):
    expected = run(model, inputs, *UNFUSED, "--threads", 1)
    for threads in (1, 3):
        for name, actual in run(model, inputs, "--threads", threads).items():
            assert actual.shape == expected[name].shape
            np.testing.assert_array_equal(np.isnan(actual), np.isnan(expected[name]))
            numbers = ~np.isnan(actual)
            np.testing.assert_array_equal(actual[numbers].view(np.uint32), expected[name][numbers].view(np.uint32))


CONSTANTS = {"two": np.float32(2), "half": np.float32(0.5), "scale": np.float32([0.5, 1.5, 3]).reshape(3, 1, 1)}
CHAINS = {
    "snake": "Mul x scale a; Sin a b; Pow b two c; Div c scale d; Add x d y",
    "gate": "Tanh x a; Sigmoid z b; Mul a b y",
    "two products": "Mul x scale a; Mul half z b; Sub a b y",
    "read twice": "Add x z a; Cos a b; Mul a a c; Max b c d; Min d a y",
    "activations": "Sub half x a; Clip a half two b; Sub b z c; PRelu c scale d; Elu d y",
}


@pytest.mark.parametrize("name", CHAINS)
def test_chain(name):
    inputs = {"x": random(2, 3, 101, 67), "z": random(2, 3, 101, 67)}
    model = make_model(nodes_of(CHAINS[name]), inputs, weights=CONSTANTS)
    assert optimized_ops(model) == [CHAIN]
    check(model, inputs)
    special = np.float32([np.nan, np.inf, -np.inf, -0.0, 1e30])
    inputs["x"][1, 1, :5, :6] = special[:, None]
    inputs["z"][1, 1, :6, :5] = special
    assert_same_as_unfused(model, inputs)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ((7, 1700, 3), ()),
        ((7, 1700, 3), (3,)),
        ((7, 1700, 3), (1700, 1)),
        ((7, 1700, 3), (7, 1, 3)),
        ((3, 5, 2500), (5, 1)),
        ((1, 2500), (15, 1)),
    ],
)
def test_broadcast(first, second):
    inputs = {"x": random(*first), "z": random(*second)}
    model = make_model(nodes_of("Sub z x a; Mul a z b; Add z b c; Sub c x y"), inputs)
    assert optimized_ops(model) == [CHAIN]
    check(model, inputs)
    assert_same_as_unfused(model, inputs)


@pytest.mark.parametrize(("rows", "other_rows"), [(0, 0), (0, 1), (1, 1), (900, 900), (900, 1), (1, 900)])
def test_symbolic_sizes(rows, other_rows):
    declared = {"x": (np.float32, ["N", 5]), "z": (np.float32, ["M", 5])}
    model = make_model(nodes_of("Add x z a; Tanh a b; Mul b x y"), declared)
    assert optimized_ops(model) == [CHAIN]
    x, z = random(rows, 5), random(other_rows, 5)
    check(model, {"x": x, "z": z}, np.tanh(x + z) * x)


def test_sizes_that_do_not_broadcast_are_an_error():
    declared = {"x": (np.float32, ["N"]), "z": (np.float32, ["M"])}
    model = make_model(nodes_of("Add x z a; Tanh a y"), declared)
    inputs = {"x": random(3), "z": random(4)}
    assert "M = 4, N = 3" in error(model, inputs)


@pytest.mark.parametrize(
    ("text", "outputs", "expected"),
    [
        ("Sin x a; Cos a y", ["a", "y"], ["Cos", "Sin"]),
        ("Sin x a; Cos a b; Abs b c; Neg c y", ["b", "y"], [CHAIN, CHAIN]),
        ("Sin x a; Softmax a b; Add a b c; Cos c y", ["y"], [CHAIN, "Sin", "Softmax"]),
        ("Sin row a; Add x a b; Cos b y", ["y"], [CHAIN, "Sin"]),
        ("Sin row a; Cos a y", ["y"], ["Cos", "Sin"]),
        ("Sin wide a; Cos a y", ["y"], ["Cos", "Sin"]),
    ],
)
def test_near_misses(text, outputs, expected):
    inputs = {"x": random(50, 70), "row": random(70), "wide": random(50, 70, dtype=np.float64)}
    model = make_model(nodes_of(text), inputs, outputs)
    assert sorted(optimized_ops(model)) == expected
    check(model, inputs)


def test_long_run_becomes_several_chains():
    inputs = {"v0": random(3000)}
    model = make_model([node("Cos", f"v{index}", f"v{index + 1}") for index in range(40)], inputs)
    assert optimized_ops(model) == [CHAIN] * 3
    assert_same_as_unfused(model, inputs)
