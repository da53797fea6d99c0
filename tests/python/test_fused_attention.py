"""Attention as exporters spell it out is found, and keeps its answer."""

import numpy as np
import pytest

from conftest import assert_close, check, make_model, node, optimized_ops, random, run

BATCH, LENGTH, HEADS, FEATURES = 2, 13, 4, 16
WIDTH = HEADS * FEATURES
SCALARS = {"root": np.float32(4), "half": np.float32(0.5), "zero": np.float32(0)}


def separate_projections():
    nodes, weights = [], {"heads": [0, 0, HEADS, FEATURES]}
    for name in "qkv":
        weights |= {f"w{name}": random(WIDTH, WIDTH) / 8, f"b{name}": random(WIDTH)}
        nodes += [
            node("MatMul", f"x w{name}", f"{name}0"),
            node("Identity", "k0", "k1") if name == "k" else node("Add", f"{name}0 b{name}", f"{name}1"),
            node("Reshape", f"{name}1 heads", f"{name}2"),
            node("Transpose", f"{name}2", name, perm=[0, 2, 1, 3]),
        ]
    return nodes, weights


def joint_projection(op):
    weights = {"w": random(WIDTH, 3 * WIDTH) / 8, "heads": [0, 0, 3, HEADS, FEATURES], "front": [0]}
    nodes = [
        node("MatMul", "x w", "joint"),
        node("Reshape", "joint heads", "split"),
        node("Transpose", "split", "stack", perm=[2, 0, 3, 1, 4]),
    ]
    if op == "Split":
        nodes.append(node("Split", "stack", "q1 k1 v1", num_outputs=3))
    for index, name in enumerate("qkv"):
        if op == "Gather":
            weights[f"{name}_index"] = index - 3
            nodes.append(node("Gather", f"stack {name}_index", name))
            continue
        if op == "Slice":
            weights |= {f"{name}_start": [index], f"{name}_end": [index + 1]}
            nodes.append(node("Slice", f"stack {name}_start {name}_end front", f"{name}1"))
        nodes.append(node("Squeeze", f"{name}1 front", name))
    return nodes, weights


SCALED_SCORES = [
    node("Transpose", "k", "keys", perm=[0, 1, 3, 2]),
    node("MatMul", "q keys", "product"),
    node("Div", "product root", "scaled"),
    node("Add", "mask scaled", "scores"),
    node("Softmax", "scores", "weights"),
]
SCALED_OPERANDS = [
    node("Reshape", "k merged", "k_merged"),
    node("Transpose", "k_merged", "k_turned", perm=[0, 2, 1]),
    node("Shape", "k", "sizes"),
    node("Gather", "sizes order", "turned_sizes"),
    node("Reshape", "k_turned turned_sizes", "keys"),
    node("Mul", "q half", "q_scaled"),
    node("Mul", "half keys", "k_scaled"),
    node("MatMul", "q_scaled k_scaled", "product"),
    node("Add", "product mask", "scores"),
    node("Softmax", "scores", "raw"),
    node("IsNaN", "raw", "missing"),
    node("Where", "missing zero raw", "weights"),
]


@pytest.mark.parametrize("scores", [SCALED_SCORES, SCALED_OPERANDS], ids=["scaled scores", "scaled operands"])
@pytest.mark.parametrize("projections", ["separate", "Split", "Slice", "Gather"])
@pytest.mark.parametrize("mask_rows", [1, "L"])
def test_self_attention(projections, scores, mask_rows):
    nodes, weights = separate_projections() if projections == "separate" else joint_projection(projections)
    nodes += [*scores, node("MatMul", "weights v", "heads_out"), node("Transpose", "heads_out", perm=[0, 2, 1, 3])]
    weights |= SCALARS | {"order": [0, 1, 3, 2], "merged": [-1, LENGTH, FEATURES]}
    length = LENGTH if scores is SCALED_OPERANDS else "L"
    rows = 1 if mask_rows == 1 else length
    declared = {"x": (np.float32, ["N", length, WIDTH]), "mask": (np.float32, ["N", 1, rows, length])}
    model = make_model(nodes, declared, weights=weights)
    inputs = {"x": random(BATCH, LENGTH, WIDTH), "mask": random(BATCH, 1, 1 if rows == 1 else LENGTH, LENGTH)}
    inputs["mask"][0, :, :, 9:] = -np.inf
    inputs["mask"][1, :, 0] = -np.inf
    check(model, inputs)
    assert optimized_ops(model) == ["PackedMatMul", "FusedAttention"]


@pytest.mark.parametrize(("batch", "mask_batch", "mask_length"), [(2, 2, LENGTH), (2, 1, 1), (1, 3, LENGTH)])
@pytest.mark.parametrize("is_condition", [False, True])
def test_a_mask_with_sizes_of_other_names(batch, mask_batch, mask_length, is_condition):
    nodes, weights = separate_projections()
    masking = node("Where", "mask scaled zero", "scores") if is_condition else SCALED_SCORES[3]
    nodes += [*SCALED_SCORES[:3], masking, SCALED_SCORES[4], node("MatMul", "weights v")]
    mask = random(mask_batch, 1, 1, mask_length)
    inputs = {"x": random(batch, LENGTH, WIDTH), "mask": mask > 0 if is_condition else mask}
    declared = {"x": (np.float32, ["N", "L", WIDTH]), "mask": (inputs["mask"].dtype.type, ["M", 1, 1, "K"])}
    model = make_model(nodes, declared, weights=weights | SCALARS)
    check(model, inputs)
    assert optimized_ops(model)[-1] == "FusedAttention"


def bare_attention(q, k, v, mask, axis=-1, outputs=None):
    inputs = {"q": random(*q), "k": random(*k), "v": random(*v), "mask": random(*mask)}
    nodes = [
        node("MatMul", "q k", "product"),
        node("Add", "product mask", "scores"),
        node("Softmax", "scores", "weights", axis=axis),
        node("MatMul", "weights v"),
    ]
    return make_model(nodes, inputs, outputs), inputs


@pytest.mark.parametrize(
    "shapes",
    [
        [(3, 5, 8), (3, 8, 70), (3, 70, 6), (3, 1, 70)],
        [(1, 1, 150, 8), (1, 1, 8, 90), (1, 1, 90, 8), (150, 90)],
        [(2, 4, 1, 8), (2, 1, 8, 9), (1, 4, 9, 3), (4, 1, 9)],
        [(2, 2, 3, 1), (2, 2, 1, 1), (2, 2, 1, 1), (1,)],
        [(1, 5, 8), (3, 8, 7), (3, 7, 6), (5, 7)],
        [(1, 2, 5, 8), (1, 2, 8, 7), (1, 2, 7, 6), (3, 1, 1, 7)],
    ],
)
def test_other_shapes(shapes):
    model, inputs = bare_attention(*shapes)
    check(model, inputs)
    assert optimized_ops(model) == ["FusedAttention"]


@pytest.mark.parametrize(
    "options",
    [{"axis": 1}, {"outputs": ["y", "weights"]}, {"mask": (5, 1)}],
    ids=["other axis", "weights wanted", "mask by query"],
)
def test_near_misses_are_left_alone(options):
    model, inputs = bare_attention(**{"q": (3, 5, 8), "k": (3, 8, 7), "v": (3, 7, 6), "mask": (5, 7)} | options)
    check(model, inputs)
    assert "FusedAttention" not in optimized_ops(model)


@pytest.mark.parametrize(
    ("steps", "fused"),
    [
        (["Where keep _ lowest"], True),
        (["Where keep minus_infinity _", "Add _ mask"], True),
        (["Add bias _", "Where keep _ lowest"], True),
        (["Add _ bias", "Add mask _"], True),
        (["Where keep _ lowest", "Add _ bias", "Add _ mask"], True),
        (["Add _ bias", "Where keep _ lowest", "Add _ mask"], False),
        (["Where keep _ lowest", "Where keep lowest _"], False),
        (["Where keep _ bias"], False),
    ],
)
def test_masks_by_where_and_biases(steps, fused):
    shapes = {"q": (2, 3, 7, 8), "k": (2, 3, 8, 21), "v": (2, 3, 21, 8), "bias": (3, 7, 21), "mask": (2, 1, 1, 21)}
    inputs = {name: random(*shape) for name, shape in shapes.items()} | {"keep": random(2, 1, 7, 21, dtype=bool)}
    inputs["keep"][1, 0, 2] = False
    if "Where keep _ lowest" in steps:
        inputs["keep"][0, ..., 5] = False
        inputs["k"][0, ..., 5] = np.nan
    nodes = [node("MatMul", "q k", "product"), node("Div", "product root", "s0")]
    for index, step in enumerate(steps):
        op, *operands = (f"s{index}" if word == "_" else word for word in step.split())
        nodes.append(node(op, operands, f"s{index + 1}"))
    nodes += [node("Softmax", f"s{len(steps)}", "weights"), node("MatMul", "weights v")]
    weights = SCALARS | {"lowest": np.finfo(np.float32).min, "minus_infinity": np.float32(-np.inf)}
    model = make_model(nodes, inputs, weights=weights)
    check(model, inputs)
    assert ("FusedAttention" in optimized_ops(model)) == fused


def test_attention_by_einsum():
    """As Keras writes it, with the keys first."""
    weights = {f"w{name}": random(WIDTH, HEADS, FEATURES) / 8 for name in "qkv"} | SCALARS
    weights |= {f"b{name}": random(HEADS, FEATURES) for name in "qkv"} | {"wy": random(HEADS, FEATURES, WIDTH) / 8}
    nodes = []
    for name in "qkv":
        nodes.append(node("Einsum", f"x w{name}", f"{name}0", equation="abc,cde->abde"))
        nodes.append(node("Add", f"{name}0 b{name}", name))
    nodes += [
        node("Mul", "q half", "scaled"),
        node("Einsum", "k scaled", "scores", equation="aecd,abcd->acbe"),
        node("Softmax", "scores", "weights"),
        node("Einsum", "weights v", "heads", equation="acbe,aecd->abcd"),
        node("Einsum", "heads wy", equation="abcd,cde->abe"),
    ]
    model = make_model(nodes, {"x": (np.float32, ["N", "L", WIDTH])}, weights=weights)
    check(model, {"x": random(BATCH, LENGTH, WIDTH)})
    ops = optimized_ops(model)
    assert "FusedAttention" in ops and "Transpose" not in ops


@pytest.mark.parametrize(
    ("shared", "repeat_axis", "in_place"), [(2, 2, True), (1, 2, True), (2, 1, False)], ids=["groups", "one", "tiled"]
)
@pytest.mark.parametrize("rows", [1, 9])
def test_grouped_heads_with_a_cache(shared, repeat_axis, in_place, rows):
    repeats = [1] * 5
    repeats[repeat_axis] = 6 // shared
    weights = {"axis": [repeat_axis], "repeats": repeats, "heads": [BATCH, 6, -1, FEATURES]}
    inputs, declared, nodes = {"q": random(BATCH, 6, rows, FEATURES)}, {}, []
    for name in "kv":
        inputs |= {f"past_{name}": random(BATCH, shared, 11, FEATURES), name: random(BATCH, shared, rows, FEATURES)}
        declared[f"past_{name}"] = (np.float32, [BATCH, shared, "P", FEATURES])
        nodes += [
            node("Concat", f"past_{name} {name}", f"{name}0", axis=2),
            node("Unsqueeze", f"{name}0 axis", f"{name}1"),
            node("Expand", f"{name}1 repeats", f"{name}2"),
            node("Reshape", f"{name}2 heads", f"{name}3"),
        ]
    nodes += [
        node("Transpose", "k3", "keys", perm=[0, 1, 3, 2]),
        node("MatMul", "q keys", "scores"),
        node("Softmax", "scores", "weights"),
        node("MatMul", "weights v3"),
    ]
    model = make_model(nodes, inputs | declared, ["y", "k0", "v0"], weights)
    check(model, inputs)
    ops = optimized_ops(model)
    assert "FusedAttention" in ops and ("Expand" not in ops) == in_place


@pytest.mark.parametrize("hidden", [-np.inf, np.finfo(np.float32).min])
@pytest.mark.parametrize(
    "oddity", [None, "NaN key", "infinite key", "NaN value", "large value", "NaN mask", "hidden row"]
)
def test_keys_under_a_causal_mask_count_as_in_the_plain_graph(hidden, oddity):
    model, inputs = bare_attention((1, 200, 8), (1, 8, 200), (1, 200, 20), (200, 200))
    inputs["mask"][np.triu_indices(200, 1)] = hidden
    if oddity:
        name, place, value = {
            "NaN key": ("k", (0, 3, 199), np.nan),
            "infinite key": ("k", (0, 3, 199), np.inf),
            "NaN value": ("v", (0, 199, 19), np.nan),
            "large value": ("v", (0, 199, 19), 1e35),
            "NaN mask": ("mask", (5, 170), np.nan),
            "hidden row": ("mask", 5, hidden),
        }[oddity]
        inputs[name][place] = value
    assert_close(run(model, inputs)["y"], run(model, inputs, "--no-optimize")["y"])


def test_skipping_hidden_keys_keeps_the_bits_on_any_threads():
    model, inputs = bare_attention((1, 1000, 8), (1, 8, 1000), (1, 1000, 70), (1000, 1000))
    inputs["mask"][np.triu_indices(1000, 1)] = -np.inf
    np.testing.assert_array_equal(check(model, inputs)["y"], run(model, inputs, "--threads", 3)["y"])
