"""Custom operators and backends, through the plugin that is built from tests/support/plugin.cpp."""

import numpy as np
import pytest

from conftest import TINFER, assert_close, dump, error, make_model, node, onnxruntime_outputs, random, run, subgraph

PLUGIN = ("--plugin", TINFER.with_name("libtinfer_test_plugin.so"))
F = np.float32


def custom(op, inputs, outputs="y", **attributes):
    return node(op, inputs, outputs, domain="test", name="mine", **attributes)


def expect(model, inputs, expected):
    for flags in ((), ("--no-optimize",)):
        assert_close(run(model, inputs, *PLUGIN, *flags)["y"], expected)


def backends_of(model):
    nodes = dump(model, "--optimized", *PLUGIN)["nodes"]
    return [entry["details"].split(",")[0] for entry in nodes if entry["op"].startswith("Backend")]


def test_an_operator_is_inferred_and_run():
    model = make_model([custom("RepeatRows", "x", "r", times=3), node("Relu", "r")], {"x": (F, ["N", 2])})
    report = dump(model, *PLUGIN)
    assert report["tensors"]["y"]["shape"] == ["3*N", 2]
    assert (report["nodes"][0]["op"], report["nodes"][0]["details"]) == ("RepeatRows", "3 times")
    x = random(4, 2)
    expect(model, {"x": x}, np.repeat(x, 3, axis=0).clip(0))
    assert "RepeatRows (test, opset 1)" in error(model, {"x": x}, status=4)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_size_may_depend_on_data(dtype):
    x = random(3, 5, dtype=dtype)
    expect(make_model(custom("Positives", "x"), {"x": x}), {"x": x}, x[x > 0])


def test_an_operator_replaces_a_built_in_one_and_escapes_its_rewrites():
    x = random(9)
    expect(make_model([node("Identity", "x", "p"), node("Neg", "p")], {"x": x}), {"x": x}, -x[x > 0])


def test_an_operator_in_a_subgraph():
    branches = {
        "then_branch": subgraph([custom("RepeatRows", "x", "a", times=2)]),
        "else_branch": subgraph([node("Neg", "x", "b")]),
    }
    inputs = {"c": np.array(True), "x": random(2, 3)}
    expect(make_model(node("If", "c", **branches), inputs), inputs, np.repeat(inputs["x"], 2, axis=0))


def test_an_operator_sees_the_backends():
    model = make_model(custom("CountBackends", "s"), {}, weights={"s": np.array([2])})
    assert run(model, {}, *PLUGIN)["y"].tolist() == [2, 2]


@pytest.mark.parametrize(
    ("op", "attributes", "status", "message"),
    [
        ("RepeatRows", {"times": 2, "axis": 1}, 4, "unknown attribute 'axis'"),
        ("RepeatRows", {}, 3, "the attribute 'times' is missing"),
        ("RepeatRows", {"times": 2}, 3, "rank"),
        ("Thrower", {"stage": "constructor"}, 3, "trouble in constructor"),
        ("Thrower", {"stage": "rules"}, 3, "trouble in rules"),
        ("Thrower", {"stage": "eval"}, 3, "trouble in eval"),
        ("Thrower", {"stage": "eval", "standard": 0}, 3, "an exception of an unknown type"),
    ],
)
def test_errors_name_the_node(op, attributes, status, message):
    inputs = {"x": random(3)}
    text = error(make_model(custom(op, "x", **attributes), inputs), inputs, *PLUGIN, status=status)
    assert "node 'mine'" in text
    assert message in text


def test_bad_plugins():
    inputs = {"x": random(3)}
    model = make_model(node("Relu", "x"), inputs)
    assert "cannot use the plugin" in error(model, inputs, "--plugin", "missing.so", status=2)
    assert "registered twice" in error(model, inputs, *PLUGIN, *PLUGIN, status=2)


@pytest.mark.parametrize(
    ("op", "shapes", "attributes", "backends"),
    [
        ("MatMul", [(3, 7), (7, 5)], {}, ["on picky"]),
        ("MatMul", [(3, 6), (6, 5)], {}, ["on broad"]),
        ("MatMul", [(3, 11), (11, 5)], {}, []),
        ("MatMul", [(2, 3, 6), (6, 5)], {}, ["on broad"]),
        ("MatMul", [(2, 1, 3, 6), (4, 6, 5)], {}, ["on broad"]),
        ("MatMul", [(6,), (4, 6, 5)], {}, ["on broad"]),
        ("MatMul", [(2, 3, 6), (6,)], {}, ["on broad"]),
        ("Gemm", [(6, 3), (5, 6), (5,)], {"transA": 1, "transB": 1, "alpha": 2.0}, ["on broad"]),
        ("Conv", [(2, 4, 9, 8), (6, 2, 3, 2), (6,)], {"group": 2, "pads": [1, 0, 2, 1]}, ["on broad"]),
        ("Conv", [(1, 2, 8, 7), (3, 2, 3, 4)], {"auto_pad": "SAME_LOWER", "strides": [2, 1]}, ["on broad"]),
        ("Conv", [(1, 2, 9), (3, 2, 3)], {"dilations": [2]}, ["on broad"]),
        ("BatchNormalization", [(2, 3, 4, 5), *[(3,)] * 4], {}, ["on broad"]),
    ],
)
def test_the_chain(op, shapes, attributes, backends):
    x, *others = (random(*shape) for shape in shapes)
    weights = {f"w{index}": abs(array) for index, array in enumerate(others)}
    declared = {"x": (F, ["N", *x.shape[1:]])}
    model = make_model([node(op, ["x", *weights], "z", **attributes), node("Relu", "z")], declared, weights=weights)
    assert backends_of(model) == backends
    expect(model, {"x": x}, onnxruntime_outputs(model, {"x": x})["y"])


@pytest.mark.parametrize(("dtype", "depth"), [(np.float64, 6), (F, "K")])
def test_what_stays_on_the_cpu(dtype, depth):
    assert not backends_of(make_model(node("MatMul", "a b"), {"a": (dtype, [2, depth]), "b": (dtype, [depth, 3])}))


def test_a_backend_in_a_subgraph_throws():
    branches = {
        "then_branch": subgraph([node("MatMul", "x w", "a", name="product")]),
        "else_branch": subgraph([node("Neg", "x", "b")]),
    }
    inputs = {"c": np.array(True), "x": random(13, 7)}
    model = make_model(node("If", "c", **branches), inputs, weights={"w": random(7, 7)})
    assert "node 'product' (BackendMatMul): backend 'picky': unlucky" in error(model, inputs, *PLUGIN)
