"""The activations, normalisations and products of com.microsoft, against ONNX Runtime or their definitions."""

import math

import numpy as np
import pytest

from conftest import check, dump, error, make_model, node, one_node, onnxruntime_outputs, optimized_ops, random


def check_op(op, shapes, outputs="y", expected=None, domain="com.microsoft", **attributes):
    """Each of `shapes` is that of a random input, an array, or None for an absent input."""
    operands = [random(*shape) if isinstance(shape, tuple) else shape for shape in shapes]
    model, inputs = one_node(op, operands, outputs, domain=domain, **attributes)
    check(model, inputs, expected and expected(*inputs.values()))


@pytest.mark.parametrize(
    ("op", "shapes", "attributes"),
    [
        ("Gelu", [(2, 9)], {}),
        ("FastGelu", [(2, 9)], {}),
        ("FastGelu", [(2, 9), (9,)], {}),
        ("BiasGelu", [(2, 3, 9), (9,)], {}),
        ("QuickGelu", [(2, 9)], {}),
        ("QuickGelu", [(2, 9)], {"alpha": 1.0}),
        ("SkipLayerNormalization", [(2, 3, 8), (2, 3, 8), (8,)], {}),
        ("SkipLayerNormalization", [(2, 3, 8), (3, 8), (8,), None, (8,)], {"epsilon": 0.1}),
        ("SkipSimplifiedLayerNormalization", [(3, 8), (3, 8), (8,)], {"epsilon": 0.1}),
        ("FusedMatMul", [(2, 3, 4), (4, 5)], {"alpha": 0.5}),
        ("FusedMatMul", [(2, 4, 3), (2, 5, 4)], {"transA": 1, "transB": 1}),
        ("FusedMatMul", [(3, 2, 6, 4), (5, 2, 6, 4)], {"transBatchA": 1, "transBatchB": 1, "transB": 1}),
        ("FusedGemm", [(3, 4), (5, 4), (5,)], {"transB": 1, "beta": 0.5, "activation": "Relu"}),
        ("FusedGemm", [(3, 4), (4, 5)], {"activation": "LeakyRelu", "activation_alpha": 0.3}),
        ("FusedConv", [(1, 3, 6, 6), (4, 3, 3, 3)], {"activation": "Clip", "activation_params": [-1.0, 2.0]}),
        ("FusedConv", [(1, 4, 6), (4, 2, 3), (4,)], {"activation": "HardSigmoid", "activation_params": [0.1, 0.4],
                                                     "group": 2, "strides": [2]}),
        ("FusedConv", [(1, 3, 6, 6), (4, 3, 3, 3), (4,), (1, 4, 6, 6)], {"activation": "Relu", "pads": [1] * 4}),
    ],
)  # fmt: skip
def test_like_onnxruntime(op, shapes, attributes):
    check_op(op, shapes, **attributes)


@pytest.mark.parametrize(("op", "parameters"), [("SkipLayerNormalization", 3), ("SkipSimplifiedLayerNormalization", 2)])
def test_skip_norms_give_their_sum(op, parameters):
    check_op(op, [(2, 3, 8), (2, 3, 8), *[(8,)] * parameters], ["y", "", "", "sum"])


@pytest.mark.parametrize("outputs", ["y", "y inverse"])
def test_simplified_layer_norm(outputs):
    check_op("SimplifiedLayerNormalization", [(2, 3, 8), (8,)], outputs, domain="", epsilon=0.01, axis=-1, stash_type=1)


def test_a_skip_norm_joins_the_product_before_it():
    nodes = [node("MatMul", "x w", "p"), node("SkipLayerNormalization", "p x g g g", domain="com.microsoft")]
    model = make_model(nodes, {"x": random(2, 3, 16)}, weights={"w": random(16, 16), "g": random(16)})
    assert optimized_ops(model) == ["PackedMatMul", "LayerNormalization"]


@pytest.mark.parametrize("whole", [False, True])
def test_embed_layer_norm(whole):
    ids = np.array([[1, 5, 2], [0, 6, 6]], np.int32)
    mask = np.array([[1, 1, 1], [1, 0, 0]], np.int32)
    segments, table, mask, positions = (ids % 2, (2, 8), mask, ids[:1] % 4) if whole else [None] * 4
    shapes = [ids, segments, (7, 8), (4, 8), table, (8,), (8,), mask, positions]
    check_op("EmbedLayerNormalization", shapes, "y lengths sum")


def test_embed_layer_norm_has_exact_shapes():
    embed = node("EmbedLayerNormalization", ["ids", "", "t", "t", "", "g", "g"], "y lengths", domain="com.microsoft")
    model = make_model(embed, {"ids": (np.int32, ["B", "S"])}, weights={"t": random(9, 8), "g": random(8)})
    assert [dump(model)["tensors"][name]["shape"] for name in ("y", "lengths")] == [["B", "S", 8], ["B"]]


# ONNX Runtime has the rest only for GPUs.


def test_bias_add():
    check_op("BiasAdd", [(2, 3, 8), (8,), (2, 3, 8)], expected=lambda x, bias, skip: x + bias + skip)


def test_bias_split_gelu():
    def expected(x, bias):
        left, right = np.split(x + bias, 2, -1)
        return (left * right * (1 + np.vectorize(math.erf)(right / math.sqrt(2))) / 2).astype(np.float32)

    check_op("BiasSplitGelu", [(2, 3, 8), (8,)], expected=expected)


def group_norm(x, scale, bias):
    groups = x.reshape(len(x), -1, 2, x.shape[-1] // 2)
    normal = (groups - groups.mean((1, 3), keepdims=True)) / np.sqrt(groups.var((1, 3), keepdims=True) + 1e-5)
    return normal.reshape(x.shape) * scale + bias


def test_group_norm():
    def silu_of_planes(x, scale, bias):
        y = group_norm(x.transpose(0, 2, 3, 1), scale, bias).transpose(0, 3, 1, 2)
        return y / (1 + np.exp(-y))

    check_op("GroupNorm", [(2, 3, 4, 6), (6,), (6,)], expected=group_norm, groups=2, activation=0)
    check_op("GroupNorm", [(2, 6, 3, 4), (6,), (6,)], expected=silu_of_planes, groups=2, activation=1, channels_last=0)


@pytest.mark.parametrize("skip", [(2, 3, 4, 6), (2, 1, 1, 6), (2, 6)])
def test_skip_group_norm(skip):
    def expected(x, scale, shift, skip, bias):
        total = x + bias + (skip if skip.ndim == 4 else skip[:, None, None])
        return [group_norm(total, scale, shift), total]

    check_op("SkipGroupNorm", [(2, 3, 4, 6), (6,), (6,), skip, (6,)], "y sum", expected, groups=2, activation=0)


def test_nhwc_conv():
    def expected(x, w, bias):
        inputs = {"x": x.transpose(0, 3, 1, 2), "w": w.transpose(0, 3, 1, 2), "b": bias}
        model = make_model(node("Conv", "x w b", strides=[2, 1]), inputs)
        return onnxruntime_outputs(model, inputs)["y"].transpose(0, 2, 3, 1)

    check_op("NhwcConv", [(2, 7, 6, 3), (4, 3, 2, 3), (4,)], expected=expected, strides=[2, 1])


def test_an_unknown_activation_is_named():
    inputs = {"a": random(2, 2)}
    model = make_model(node("FusedGemm", "a a", domain="com.microsoft", activation="Wave"), inputs)
    assert "the activation 'Wave' is not supported" in error(model, inputs, status=None)


def test_scaled_products_fuse_into_attention():
    nodes = [
        node("FusedMatMul", "x x", "scores", domain="com.microsoft", transB=1, alpha=0.25),
        node("Softmax", "scores", "weights"),
        node("MatMul", "weights x"),
    ]
    inputs = {"x": random(2, 3, 5, 8)}
    check(make_model(nodes, inputs), inputs)
    assert optimized_ops(make_model(nodes, inputs)) == ["FusedAttention"]
