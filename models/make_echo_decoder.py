"""Writes echo_decoder.onnx for examples/generate.cpp: a language model that repeats what it saw three tokens ago."""

from pathlib import Path

import onnx
import onnx.parser

# One head of attention, in which a key is a position and a value is a token. Only the cache can tell it the past.
MODEL = """
<ir_version: 11, opset_import: ["": 23]>
echo_decoder (
    int64[B, S] input_ids, int64[B, S] position_ids, float[B, 1, P, 64] past_key, float[B, 1, P, 10] past_value
) => (float[B, S, 10] logits, float[B, 1, T, 64] present_key, float[B, 1, T, 10] present_value)
<int64 positions = {64}, int64 tokens = {10}, int64 lag = {2}, float[2] off_on = {0, 1}> {
    earlier = Sub(position_ids, lag)
    query = OneHot(earlier, positions, off_on)
    key = OneHot(position_ids, positions, off_on)
    value = OneHot(input_ids, tokens, off_on)
    logits, present_key, present_value = Attention<q_num_heads = 1, kv_num_heads = 1, is_causal = 1, scale = 20.0>(
        query, key, value, "", past_key, past_value)
}
"""

onnx.save(onnx.parser.parse_model(MODEL), Path(__file__).with_name("echo_decoder.onnx"))
