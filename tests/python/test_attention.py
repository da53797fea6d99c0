"""Attention and its relatives, at sizes that reach the blocked kernels, against ONNX's reference evaluator."""

from functools import partial

import numpy as np
import pytest

from conftest import check, dump, error, make_model, node, one_node, random, reference_outputs, run

at_opset_25 = partial(one_node, opset=25)


def agrees(*arguments, **options):
    model, inputs = at_opset_25(*arguments, **options)
    check(model, inputs, reference_outputs(model, inputs))


def qkv(rows, keys, heads=4, key_heads=2, dtype=np.float32):
    shapes = [(2, heads, rows, 24), (2, key_heads, keys, 24), (2, key_heads, keys, 83)]
    return [random(*shape, dtype=dtype) for shape in shapes]


@pytest.mark.parametrize("rows", [1, 3, 150])
@pytest.mark.parametrize(
    "attributes",
    [{"softcap": 2.0}, {"is_causal": 1}, {"left_window_size": 21, "right_window_size": 5}],
    ids=str,
)
def test_attention_with_caches(rows, attributes):
    past = qkv(0, 100)[1:]
    agrees("Attention", [*qkv(rows, rows), random(4, rows, 100 + rows), *past], "y k v", **attributes)
    agrees("Attention", [*qkv(rows, 200), random(rows, 190, dtype=bool), None, None, np.array([190, 2])], **attributes)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("rows", [1, 60])
@pytest.mark.parametrize("outputs", ["y", "y k v scores"])
def test_attention_of_rank_3(dtype, rows, outputs):
    operands = [random(2, size, width, dtype=dtype) for size, width in [(rows, 96), (70, 16), (70, 20)]]
    agrees("Attention", operands, outputs, q_num_heads=6, kv_num_heads=1, qk_matmul_output_mode=3, left_window_size=9)


def test_attention_has_the_same_bits_on_any_number_of_threads():
    model, inputs = at_opset_25("Attention", qkv(900, 900, 1, 1), is_causal=1, left_window_size=800)
    assert np.array_equal(*(run(model, inputs, "--threads", threads)["y"] for threads in (1, 3)))


def test_attention_without_keys_is_zero():
    model, inputs = at_opset_25("Attention", qkv(7, 0))
    check(model, inputs, np.zeros((2, 4, 7, 83), np.float32))


def test_attention_shapes_are_symbolic():
    inputs = {name: (np.float32, ["B", "S", 32]) for name in "qkv"}
    inputs |= {name: (np.float32, ["B", 4, "P", 8]) for name in ["pk", "pv"]}
    attention = node("Attention", ["q", "k", "v", "", "pk", "pv"], "y nk nv", q_num_heads=4, kv_num_heads=4)
    tensors = dump(make_model(attention, inputs, opset=23))["tensors"]
    assert tensors["y"]["shape"] == ["B", "S", 32]
    assert eval(tensors["nk"]["shape"][2], {"P": 100, "S": 3}) == 103


@pytest.mark.parametrize("rule", ["linear", "gated", "delta", "gated_delta"])
def test_linear_attention(rule):
    decay = -abs(random(2, 9, 2 if rule == "gated" else 10)) if "gated" in rule else None
    rate = abs(random(2, 9, 1)) / 8 if "delta" in rule else None
    operands = [random(2, 9, 20), random(2, 9, 10), random(2, 9, 150), random(2, 2, 5, 75), decay, rate]
    agrees("LinearAttention", operands, "y s", opset=27, q_num_heads=4, kv_num_heads=2, update_rule=rule)


@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embedding(interleaved):
    tables = [random(10, 9), random(10, 9), abs(random(2, 5, dtype=np.int64))]
    agrees("RotaryEmbedding", [random(2, 3, 5, 22), *tables], rotary_embedding_dim=18, interleaved=interleaved)
    agrees("RotaryEmbedding", [random(2, 5, 54), *tables], num_heads=3, interleaved=interleaved)


@pytest.mark.parametrize("length", [1, 37])
def test_causal_conv(length):
    operands = [random(2, 5, length), random(5, 1, 4), random(5), random(2, 5, 3)]
    agrees("CausalConvWithState", operands, "y s", opset=27, activation="silu")


@pytest.mark.parametrize(
    ("op", "operands", "message"),
    [
        ("Attention", qkv(2, 3, 3, 2), "do not divide"),
        ("Attention", [*qkv(2, 3), None, None, None, np.array([1, 4])], "nonpad_kv_seqlen holds 4"),
        ("Attention", [random(1, 2, 8)] * 3, "number of its heads"),
        ("RotaryEmbedding", [random(1, 1, 1, 4), random(3, 2), random(3, 2), np.array([[3]])], "position_ids holds 3"),
    ],
)
def test_bad_operands(op, operands, message):
    assert message in error(*at_opset_25(op, operands))
