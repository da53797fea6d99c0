"""The attention operators of com.microsoft, against ONNX Runtime."""

import numpy as np
import pytest

from conftest import check, dump, error, make_model, node, onnxruntime_outputs, random

HEADS, KEY_HEADS, SIZE = 4, 2, 16


def model_of(op, inputs, outputs="y", declared=None, **attributes):
    """`inputs` is in the operator's order, with None for one that is absent. Returns the model and its feed."""
    names = [name if array is not None else "" for name, array in inputs.items()]
    feed = {name: array for name, array in inputs.items() if array is not None}
    return make_model(node(op, names, outputs, domain="com.microsoft", **attributes), feed | (declared or {})), feed


def int32(values):
    return np.array(values, np.int32)


def group_query(lengths, count, past, packed=False, rotary=0, outputs="y pk pv", extra=None, **attributes):
    """`count` new positions, after which the sequences have `lengths`, and a cache with room for `past`."""
    batch = len(lengths)
    angles = random(64, rotary // 2)
    inputs = {
        "q": random(batch, count, (HEADS + 2 * KEY_HEADS if packed else HEADS) * SIZE),
        **{name: None if packed else random(batch, count, KEY_HEADS * SIZE) for name in "kv"},
        **{name: None if past is None else random(batch, KEY_HEADS, past, SIZE) for name in ("past_k", "past_v")},
        "seqlens": int32(lengths) - 1,
        "total": int32(max(lengths)),
        "cos": np.cos(angles) if rotary else None,
        "sin": np.sin(angles) if rotary else None,
        **dict.fromkeys(["positions", "bias", "sinks"]),
    } | (extra or {})
    attributes |= {"num_heads": HEADS, "kv_num_heads": KEY_HEADS, "do_rotary": int(rotary > 0)}
    return model_of("GroupQueryAttention", inputs, outputs, **attributes)


STEPS = {
    "prompt": ([40, 40], 40, None),
    "prompt and an empty past": ([7], 7, 0),
    "prompt into a buffer": ([7], 7, 12),
    "token": ([10, 10], 1, 9),
    "token of a padded batch": ([10, 4, 7], 1, 9),
    "token into a buffer": ([6, 3], 1, 20),
    "second prompt": ([14], 5, 9),
    "second prompt into a buffer": ([14], 5, 30),
}


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"packed": True, "rotary": SIZE},
        {"rotary": SIZE, "rotary_interleaved": 1, "scale": 0.4},
        {"local_window_size": 3, "softcap": 1.5},
        {"smooth_softmax": 1},
    ],
    ids=str,
)
def test_group_query_attention(step, options):
    check(*group_query(*STEPS[step], **options))


@pytest.mark.parametrize("step", ["prompt", "token of a padded batch", "second prompt"])
def test_group_query_attention_with_positions_bias_and_sinks(step):
    lengths, count, past = STEPS[step]
    starts = np.arange(len(lengths))[:, None] * (count == 1) + (0 if past is None else 3)
    extra = {
        "positions": starts + np.arange(count),
        "bias": random(len(lengths), 1, count, max(lengths)),
        "sinks": random(HEADS),
    }
    check(*group_query(lengths, count, past, rotary=SIZE, extra=extra))


def test_group_query_attention_on_a_padded_prompt():
    check(*group_query([9, 4], 9, 0, rotary=SIZE))


@pytest.mark.parametrize("stage", [1, 2])
def test_group_query_attention_gives_its_scores(stage):
    check(*group_query([6], 1, 5, outputs="y pk pv scores", extra={"sinks": random(HEADS)}, qk_output=stage))


def test_group_query_attention_has_exact_shapes():
    nodes = [
        node("Shape", "mask", "shape"),
        node("Gather", "shape one", "length"),
        node("Cast", "length", "total", to=6),
        node("GroupQueryAttention", ["q", "", "", "k", "v", "seqlens", "total"], "y pk pv",
             domain="com.microsoft", num_heads=4, kv_num_heads=2),
    ]  # fmt: skip
    cache = (np.float32, ["B", 2, "P", 16])
    inputs = {"q": (np.float32, ["B", "S", 128]), "k": cache, "v": cache, "mask": (np.int64, ["B", "T"])}
    tensors = dump(make_model(nodes, inputs | {"seqlens": (np.int32, ["B"])}, weights={"one": np.int64(1)}))["tensors"]
    assert tensors["y"]["shape"] == ["B", "S", 64]
    assert tensors["pk"]["shape"] == ["B", 2, "max(P,T)", 16]


@pytest.mark.parametrize("seqlens", [-5, 10, 2**31 - 1])
def test_group_query_attention_checks_its_lengths(seqlens):
    model, feed = group_query([10], 1, 9)
    assert "seqlens_k" in error(model, feed | {"seqlens": int32([seqlens])}, status=None)


def test_a_windowed_cache_is_refused():
    assert "'sliding_window_cache' is 1" in error(*group_query([10], 1, 9, sliding_window_cache=1), status=None)


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("positions", [np.array([3]), np.array([[4, 0, 2], [9, 8, 7]])], ids=["offset", "each"])
@pytest.mark.parametrize(
    ("shape", "pairs", "attributes"),
    [((2, 3, 32), 4, {}), ((2, 4, 3, 8), 4, {}), ((2, 3, 32), 2, {"num_heads": 4, "rotary_embedding_dim": 4})],
)
def test_rotary_embedding(shape, pairs, attributes, positions, interleaved):
    inputs = {"x": random(*shape), "positions": positions, "cos": random(10, pairs), "sin": random(10, pairs)}
    check(*model_of("RotaryEmbedding", inputs, interleaved=interleaved, **attributes))


def masks(count, total):
    flags = (random(2, count, total) > -0.5).astype(np.int32)
    flags[..., 0] = 1
    return {
        "none": None,
        "ends": int32([total, 2]),
        "ends and starts": int32([total, total - 1, 0, 0]) if count == total else int32([total, total - 1, 1, 2]),
        "keys": flags[:, 0],
        "queries and keys": flags,
    }


@pytest.mark.parametrize("mask", masks(1, 1))
@pytest.mark.parametrize(("past", "causal", "biased"), [(0, 0, 0), (0, 1, 1), (3, 1, 0), (3, 0, 1)])
def test_attention(mask, past, causal, biased):
    inputs = {
        "x": random(2, 5, 12),
        "w": random(12, 48) / 3,
        "b": random(48),
        "mask": masks(5, 5 + past)[mask],
        "past": random(2, 2, 2, past, 8) if past else None,
        "bias": random(1, 2, 5, 5) if biased and not past else None,
    }
    check(*model_of("Attention", inputs, "y present" if past else "y", num_heads=2, unidirectional=causal))


def test_attention_with_wider_values_and_a_soft_mask():
    inputs = {"x": random(2, 5, 12), "w": random(12, 28) / 3, "b": random(28), "mask": int32([5, 0])}
    model, feed = model_of(
        "Attention", inputs, declared={"x": (np.float32, ["B", "S", 12]), "mask": (np.int32, ["B"])},
        num_heads=2, qkv_hidden_sizes=[8, 8, 12], scale=0.3, mask_filter_value=-2.0,
    )  # fmt: skip
    check(model, feed)
    assert dump(model)["tensors"]["y"]["shape"] == ["B", "S", 12]


def test_attention_checks_its_mask():
    inputs = {"x": random(2, 5, 4), "w": random(4, 12), "b": random(12), "mask": int32([1, 2, 3])}
    assert "the mask has 3 elements" in error(*model_of("Attention", inputs, num_heads=2), status=None)


@pytest.mark.parametrize("mask", ["none", "ends", "keys", "queries and keys"])
@pytest.mark.parametrize(("keys", "past", "causal"), [(7, 0, 0), (5, 0, 1), (5, 3, 1), (5, 3, 0)])
def test_multi_head_attention(mask, keys, past, causal):
    width = 16 if past else 24
    inputs = {
        "q": random(2, 5, 16),
        "k": random(2, keys, 16),
        "v": random(2, keys, width),
        "b": random(32 + width),
        "mask": masks(5, keys + past)[mask],
        "bias": random(2, 1, 5, keys + past),
        **{name: random(2, 2, past, 8) if past else None for name in ("past_k", "past_v")},
    }
    check(*model_of("MultiHeadAttention", inputs, "y pk pv" if past else "y", num_heads=2, unidirectional=causal))


@pytest.mark.parametrize("biased", [False, True])
def test_multi_head_attention_on_cached_keys(biased):
    inputs = {"q": random(2, 1, 16), "k": random(2, 2, 7, 8), "v": random(2, 2, 7, 8)}
    check(*model_of("MultiHeadAttention", inputs | {"b": random(48) if biased else None}, num_heads=2))


def test_multi_head_attention_on_packed_operands():
    packed = random(2, 5, 2, 3, 8)
    apart = {name: packed[:, :, :, index].reshape(2, 5, 16) for index, name in enumerate("qkv")}
    expected = onnxruntime_outputs(*model_of("MultiHeadAttention", apart, num_heads=2))
    for inputs in ({"qkv": packed}, {"q": apart["q"], "kv": packed[:, :, :, 1:]}):
        check(*model_of("MultiHeadAttention", inputs, num_heads=2), expected)
