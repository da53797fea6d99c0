"""Keras layers, node for node as tf2onnx writes them, become the fused operators."""

import numpy as np
import pytest

from conftest import check, make_model, node, optimized_ops, random

ROWS = {"x": (np.float32, ["N", 6, 8])}
INVERSE_DEVIATION = [node("Add", "variance epsilon", "padded"), node("Sqrt", "padded", "root")]
INVERSE_DEVIATION += [node("Reciprocal", "root", "inverse"), node("Mul", "inverse w", "factor")]


def moments_norm(x, mean, **attributes):
    return [
        node(mean, x, "mean", **attributes),
        node("Sub", [x, "mean"], "centred"),
        node("Mul", "centred centred", "square"),
        node(mean, "square", "variance", **attributes),
        *INVERSE_DEVIATION,
        node("Mul", "mean factor", "scaled_mean"),
        node("Sub", "b scaled_mean", "shift"),
        node("Mul", [x, "factor"], "scaled"),
        node("Add", "scaled shift", "y"),
    ]


@pytest.mark.parametrize("pool", ["GlobalAveragePool", "GlobalMaxPool"])
def test_layer_norm_by_pools(pool):
    weights = {"w": random(8), "b": random(8), "epsilon": np.float32(1e-6)}
    model = make_model(moments_norm("x", pool), ROWS, weights=weights)
    assert (optimized_ops(model) == ["LayerNormalization"]) == (pool == "GlobalAveragePool")
    check(model, {"x": random(2, 6, 8)})


@pytest.mark.parametrize("scale", [(8,), (6, 1)])
def test_rms_norm_with_the_scale_on_the_root(scale):
    nodes = [node("Mul", "x x", "square"), node("GlobalAveragePool", "square", "variance"), *INVERSE_DEVIATION]
    weights = {"w": random(*scale), "epsilon": np.float32(1e-6)}
    model = make_model([*nodes, node("Mul", "x factor")], ROWS, weights=weights)
    assert (optimized_ops(model) == ["RMSNormalization"]) == (scale == (8,))
    check(model, {"x": random(2, 6, 8)})


@pytest.mark.parametrize(
    ("drifting", "floor", "fuses"),
    [("centred", "zero", True), ("centred", "relu", True), ("x", "zero", False), ("centred", "one", False)],
)
def test_layer_norm_with_a_corrected_variance(drifting, floor, fuses):
    nodes = [
        node("ReduceMean", "x last", "mean"),
        node("Sub", "x mean", "centred"),
        node("Sub", "x mean", "again"),
        node("Mul", "again again", "square"),
        node("ReduceMean", "square last", "rough"),
        node("ReduceMean", [drifting, "last"], "drift"),
        node("Mul", "drift drift", "excess"),
        node("Sub", "rough excess", "exact"),
        node("Relu", "exact", "variance") if floor == "relu" else node("Max", ["exact", floor], "variance"),
        *INVERSE_DEVIATION,
        node("Mul", "centred factor", "scaled"),
        node("Add", "scaled b"),
    ]
    weights = {"w": random(8), "b": random(8), "last": [2], "epsilon": np.float32(1e-3)}
    model = make_model(nodes, ROWS, weights=weights | {"zero": np.float32(0), "one": np.float32(1)})
    assert (optimized_ops(model) == ["LayerNormalization"]) == fuses
    check(model, {"x": random(2, 6, 8)})


def test_layer_norm_of_channels():
    weights = {"w": random(1, 8, 1, 1), "b": random(1, 8, 1, 1), "filter": random(8, 3, 2, 2)}
    weights["epsilon"] = np.full((1, 1, 1, 1), 1e-6, np.float32)
    nodes = [node("Conv", "x filter", "image"), *moments_norm("image", "ReduceMean", axes=[1])]
    model = make_model(nodes, {"x": (np.float32, ["N", 3, 5, 5])}, weights=weights, opset=17)
    assert [op for op in optimized_ops(model) if op != "Transpose"] == ["PackedConv", "LayerNormalization"]
    check(model, {"x": random(2, 3, 5, 5)})


@pytest.mark.parametrize("change", [{}, {"count": 7}, {"one": 2}, {"zero": 1}])
def test_layer_norm_by_batch_norm(change):
    weights = {name: np.float32(value) for name, value in ({"count": 8, "one": 1, "zero": 0} | change).items()}
    weights |= {"w": random(8), "b": random(8), "to_image": [1, -1, 8, 1], "axes": [0, 2, 3]}
    nodes = [
        node("Shape", "x", "shape"),
        node("Reshape", "x to_image", "image"),
        node("Shape", "image", "rows", start=1, end=2),
        node("Expand", "one rows", "ones"),
        node("Expand", "zero rows", "zeros"),
        node("ReduceMean", "image axes", "mean"),
        node("Sub", "image mean", "centred"),
        node("ReduceSumSquare", "centred axes", "sum", keepdims=0),
        node("Squeeze", "mean axes", "means"),
        node("Div", "sum count", "variance"),
        node("BatchNormalization", "image ones zeros means variance", "normal", epsilon=1e-3),
        node("Reshape", "normal shape", "back"),
        node("Mul", "back w", "scaled"),
        node("Add", "scaled b"),
    ]
    model = make_model(nodes, ROWS, weights=weights)
    assert (optimized_ops(model) == ["LayerNormalization"]) == (not change)
    check(model, {"x": random(2, 6, 8)})


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize(("axis", "perm"), [(2, [0, 1, 4, 2, 3]), (3, [0, 1, 4, 2, 3]), (2, [0, 1, 3, 2, 4])])
def test_attention_with_a_row_for_each_key(axis, perm, masked):
    weights = {"stack": [-1, 6, 8], "columns": [-1, 8, 6], "heads": [-1, 3, 6, 6], "squares": [-1, 6, 6]}
    weights |= {"result": [-1, 1, 3, 6, 8], "two": [2], "mask": random(1, 1, 6, 6)}
    nodes = [node("Transpose", name, f"{name}1", perm=[0, 2, 1, 3]) for name in "qk"]
    nodes += [node("Reshape", f"{name}1 stack", f"{name}2") for name in "qk"]
    nodes += [
        node("Transpose", "q2", "q3", perm=[0, 2, 1]),
        node("MatMul", "k2 q3", "stacked"),
        node("Reshape", "stacked heads", "scores"),
        node("Add", "scores mask", "masked"),
        node("Softmax", "masked" if masked else "scores", "p", axis=axis),
        node("Unsqueeze", "p two", "p1"),
        node("Transpose", "p1", "p2", perm=perm),
        node("Reshape", "p2 squares", "p3"),
        node("Transpose", "v", "v1", perm=[0, 2, 3, 1]),
        node("Reshape", "v1 columns", "v2"),
        node("Transpose", "v2", "v3", perm=[0, 2, 1]),
        node("MatMul", "p3 v3", "sums"),
        node("Reshape", "sums result", "by_head"),
        node("Transpose", "by_head", perm=[0, 3, 1, 2, 4]),
    ]
    model = make_model(nodes, dict.fromkeys("qkv", (np.float32, ["N", 6, 3, 8])), weights=weights)
    ops = [op for op in optimized_ops(model) if op not in ("Sizes", "Reshape")]
    assert (ops == ["FusedAttention"]) == (axis == 2 and perm[2] == 4)
    check(model, {name: random(2, 6, 3, 8) for name in "qkv"})


@pytest.mark.parametrize("bias", [(3, 4), (4,), (6, 2, 1, 1)])
def test_bias_after_the_split_into_heads(bias):
    nodes = [node("MatMul", "x w", "product"), node("Reshape", "product heads", "split"), node("Add", "split b")]
    weights = {"w": random(8, 12), "b": random(*bias), "heads": [6, 2, 3, 4]}
    inputs = {"x": random(12, 8)}
    model = make_model(nodes, inputs, weights=weights)
    assert ("Add" not in optimized_ops(model)) == (bias == (3, 4))
    check(model, inputs)


def test_projections_with_a_bias_for_each_head_are_merged():
    weights = {"heads": [-1, 6, 4, 16]}
    nodes = []
    for name in "qkv":
        weights |= {f"w{name}": random(8, 64) / 4, f"b{name}": random(4, 16)}
        nodes += [node("MatMul", f"x w{name}", f"{name}0"), node("Reshape", f"{name}0 heads", f"{name}1")]
        nodes.append(node("Add", f"{name}1 b{name}", name))
    nodes += [node("Einsum", "q k", "scores", equation="BTNH,BSNH->BNTS"), node("Softmax", "scores", "p")]
    model = make_model([*nodes, node("Einsum", "p v", equation="BNTS,BSNH->BTNH")], ROWS, weights=weights)
    assert optimized_ops(model) == ["PackedMatMul", "FusedAttention"]
    check(model, {"x": random(2, 6, 8)})


@pytest.mark.parametrize("shared", [False, True])
def test_attention_with_transposed_scores(shared):
    nodes = [node("Transpose", "q", "columns", perm=[0, 1, 3, 2]), node("MatMul", "k columns", "by_key")]
    nodes += [node("Transpose", "by_key", "scores", perm=[0, 1, 3, 2]), node("Softmax", "scores", "p")]
    nodes += [node("MatMul", "p v", "sums"), node("Add", ["sums", "by_key" if shared else "sums"])]
    inputs = {name: random(2, 3, 8, 8) for name in "qkv"}
    model = make_model(nodes, inputs)
    assert ("FusedAttention" in optimized_ops(model)) != shared
    check(model, inputs)


@pytest.mark.parametrize("scale", [1, 2])
@pytest.mark.parametrize("spelled", [False, True])
def test_layer_norm_by_a_batch_norm_in_training(spelled, scale):
    nodes = [node("Reshape", "x to_image", "image")]
    if spelled:
        nodes.append(node("Transpose", "image", "last", perm=[0, 2, 3, 1]))
        nodes += moments_norm("last", "ReduceMean", axes=[0, 1, 2], keepdims=0)
        nodes[-1].output[0] = "sum"
        nodes.append(node("Transpose", "sum", "normal", perm=[0, 3, 1, 2]))
    else:
        nodes.append(node("BatchNormalization", "image w b old_mean old_variance", "normal m v", training_mode=1))
    weights = {"w": np.full(12, scale, np.float32), "b": np.zeros(12, np.float32), "epsilon": np.float32(1e-3)}
    weights |= {"to_image": [1, 12, 8, 1], "shape": [2, 6, 8], "old_mean": random(12), "old_variance": random(12)}
    inputs = {"x": random(2, 6, 8)}
    model = make_model([*nodes, node("Reshape", "normal shape")], inputs, weights=weights, opset=17)
    assert (optimized_ops(model) == ["LayerNormalization"]) == (scale == 1)
    check(model, inputs)
