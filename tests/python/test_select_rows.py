"""The choice of one token moves before the operators that work row by row, and no further."""

import numpy as np
import pytest

from conftest import check, make_model, node, optimized_ops, random

WIDTH = 8
CHOICES = {
    "first": (node("Gather", "last index", axis=1), {"index": 0}),
    "last": (node("Gather", "last index", axis=1), {"index": -1}),
    "item": (node("Gather", "last index", axis=0), {"index": 1}),
    "slice": (node("Slice", "last start end axes"), {"start": [1], "end": [3], "axes": [1]}),
}


def block(choice, weights, outputs=None, norm_axis=-1):
    nodes = [
        node("Softmax", "x", "mixed", axis=1),
        node("Mul", "mixed gate", "residual"),
        node("LayerNormalization", "residual scale", "normal", axis=norm_axis),
        node("MatMul", "normal w", "product"),
        node("Tanh", "product", "active"),
        node("Add", "residual active", "last"),
        choice,
    ]
    weights = weights | {"w": random(WIDTH, WIDTH), "scale": random(WIDTH)}
    declared = {"x": (np.float32, [2, "L", WIDTH]), "gate": (np.float32, [1, "L", 1])}
    model = make_model(nodes, declared, outputs, weights)
    check(model, {"x": random(2, 5, WIDTH), "gate": random(1, 5, 1)})
    return optimized_ops(model)


@pytest.mark.parametrize("name", CHOICES)
def test_the_choice_passes_a_block(name):
    choice, weights = CHOICES[name]
    ops = block(choice, weights)
    assert ops.index("Softmax") < ops.index(choice.op_type)
    assert choice.op_type not in ops[ops.index("Mul") :]


def test_the_choice_stops_at_a_value_that_is_wanted_whole():
    ops = block(*CHOICES["first"], outputs=["y", "product"])
    assert "Gather" in ops[ops.index("PackedMatMul") :]


def test_the_choice_stops_at_a_norm_across_rows():
    ops = block(*CHOICES["first"], norm_axis=1)
    assert "Gather" in ops[ops.index("LayerNormalization") : ops.index("PackedMatMul")]


def test_the_choice_of_a_column_stays():
    assert block(node("Gather", "last index", axis=2), {"index": 3})[-1] == "Gather"
