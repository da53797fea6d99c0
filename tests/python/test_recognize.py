"""The optimizer finds activations and normalisations in the ways that exporters spell them, and only there."""

import ast

import numpy as np
import pytest

from conftest import check, make_model, node, optimized_ops, random

OPERATORS = {ast.Add: "Add", ast.Sub: "Sub", ast.Mult: "Mul", ast.Div: "Div", ast.Pow: "Pow"}
CENTRED = "(x - Mean(x))"
INVERSE = f"Reciprocal(Sqrt(Mean({CENTRED} * {CENTRED}) + 1e-5))"


def model_of(formula, columns=8):
    """A formula in x, where `w` and `b` are weights for each column, `column` for each row, and `one` has rank 4."""
    weights = {"w": random(8), "b": random(8), "column": random(8, 1), "one": np.ones((1, 1, 1, 1), np.float32)}
    nodes = {}

    def emit(tree):
        name = ast.unparse(tree)
        if isinstance(tree, ast.Constant | ast.UnaryOp):
            weights[name] = np.float32(name)
        elif isinstance(tree, ast.BinOp):
            nodes[name] = node(OPERATORS[type(tree.op)], [emit(tree.left), emit(tree.right)], [name])
        elif isinstance(tree, ast.Call):
            attributes = {keyword.arg: ast.literal_eval(keyword.value) for keyword in tree.keywords}
            op = tree.func.id
            if op == "Mean":
                op, attributes = "ReduceMean", {"axes": [-1]} | attributes
            nodes[name] = node(op, [emit(argument) for argument in tree.args], [name], **attributes)
        return name

    emit(ast.parse(formula, mode="eval").body)
    return make_model(list(nodes.values()), {"x": (np.float32, ["N", 8, columns])}, weights=weights, opset=17)


def awkward_input():
    x = random(2, 8, 8) * 3
    x[0, :3, 0] = [np.nan, np.inf, -np.inf]
    return {"x": x}


@pytest.mark.parametrize(
    ("op", "formula"),
    [
        ("Gelu", "x * (Erf(x / 1.4142135) + 1) * 0.5"),
        ("Gelu", "x * (0.5 * (1 + Erf(x * 0.70710678)))"),
        ("Gelu", "x * 0.5 * (Erf(x / 1.4142135) + 1)"),
        ("Gelu", "0.5 * (x * (1 + Tanh(0.7978846 * (x + 0.044715 * (x * (x * x))))))"),
        ("Gelu", "x * 0.5 * (Tanh((x + x ** 3 * 0.044715) * 0.7978846) + 1)"),
        ("Gelu", "x * 0.5 * (Tanh(x * 0.7978846 * (x * 0.044715 * x + 1)) + 1)"),
        ("Gelu", "0.5 * x * (1 - Erf(Neg(x) * 0.70710678))"),
        ("Gelu", "0.5 * x * (1 - Erf(x * -0.70710678))"),
        ("Swish", "x * Sigmoid(x)"),
        ("Swish", "Sigmoid(1.702 * x) * x"),
        ("HardSwish", "x * HardSigmoid(x, alpha=0.16666667)"),
        ("HardSwish", "x * Clip(x + 3, 0, 6) / 6"),
        ("Mish", "x * Tanh(Softplus(x))"),
        ("LayerNormalization", f"{CENTRED} / Sqrt(Mean({CENTRED} ** 2) + 1e-5) * w + b"),
        ("LayerNormalization", f"{CENTRED} * (Mean({CENTRED} * {CENTRED}) + 1e-3) ** -0.5"),
        ("LayerNormalization", f"x * ({INVERSE} * w) + (b - Mean(x) * ({INVERSE} * w))"),
        ("RMSNormalization", "w * Cast(x * (1 / Sqrt(Mean(x ** 2) + 1e-6)), to=1)"),
        ("RMSNormalization", "x * Reciprocal(Sqrt(Mean(x ** 2, axes=[1, 2]) + 1e-6))"),
    ],
)
def test_a_spelling_becomes_one_operator(op, formula):
    model = model_of(formula)
    assert optimized_ops(model) == [op]
    check(model, awkward_input())


@pytest.mark.parametrize(
    "formula",
    [
        "x * (Erf(x / 1.41) + 1) * 0.5",
        "x * (Erf(x / 1.4142135) + one) * 0.5",
        "x * (Erf(x / 1.4142135) + 1)",
        "0.5 * x * (1 - Erf(x * 0.70710678))",
        f"x * ({INVERSE} * column) + (b - Mean(x) * ({INVERSE} * column))",
        f"x * ({INVERSE} * w) + (b - Mean(x) * ({INVERSE} * b))",
        f"x * ({INVERSE} * w) + (b - Mean(x * x) * ({INVERSE} * w))",
        "x * Sigmoid(x + 1)",
        "x * Sigmoid(x * 3 + x * -2)",
        "x * HardSigmoid(x)",
        "x * Clip(x + 3, 0, 5) / 6",
        "x / Sqrt(Mean(x ** 2, axes=[1]) + 1e-6)",
        f"x / Sqrt(Mean({CENTRED} ** 2) + 1e-5)",
        "x / Sqrt(Mean(x ** 2) + 1e-6) * column",
        "x / Sqrt(Mean(x ** 2) + 1e-6) + b",
    ],
)
def test_a_near_miss_keeps_its_answer(formula):
    model = model_of(formula)
    assert len(optimized_ops(model, "--skip-pass", "fuse-elementwise-chains")) > 1
    check(model, awkward_input())


STANDARD = f"({CENTRED} / Sqrt(Mean({CENTRED} * {CENTRED}) + 1e-5))"


@pytest.mark.parametrize(
    ("formula", "rest"),
    [
        (STANDARD, []),
        (f"column * {STANDARD} + Neg(column)", []),
        (f"({STANDARD} + column) * column", ["Mul"]),
        (f"{STANDARD} * column * column", ["Mul"]),
        (f"{STANDARD} * column + {STANDARD}", ["Mul", "Add"]),
        (f"{STANDARD} * w", ["Mul"]),
    ],
)
def test_a_norm_along_a_varying_length_is_an_instance_norm(formula, rest):
    model = model_of(formula, columns="T")
    assert optimized_ops(model, "--skip-pass", "fuse-elementwise-chains") == ["InstanceNormalization", *rest]
    check(model, awkward_input())
