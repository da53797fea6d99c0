"""Attention in the forms that exporters give it."""

from collections.abc import Callable

import numpy as np

from differential.builder import Builder, Operand
from differential.graph import BOOL, F16
from differential.operators import Piece
from differential.patterns.products import linear


def _heads(b: Builder, x: str, size: int, heads: int, perm: list[int]) -> str:
    return b.op("Transpose", b.op("Reshape", x, [0, 0, heads, size]), perm=perm)


def _projections(b: Builder, x: str, width: int) -> tuple[str, ...]:
    depth = b.shape(x)[-1]
    if b.chance(0.3):
        return b.ops("Split", 3, linear(b, x, depth, 3 * width), axis=-1, num_outputs=3)
    products = [linear(b, x, depth, width) for _ in range(3)]
    return tuple(b.add(y, b.weight(width)) if b.chance() else y for y in products)


def _masked(b: Builder, scores: str, shape: list[int]) -> str:
    lowest = b.pick(-np.inf, -1e4, -6e4 if b.dtype == F16 else -3e38)
    for step in b.pick("", "", "a", "a", "c", "w", "aa", "aw", "wa", "cw"):
        sizes = [*b.broadcast_shape(shape[:-1]), shape[-1]]
        if step == "a":
            scores = b.add(scores, b.operand(sizes))
        elif step == "c":
            allowed = np.tri(shape[-2], shape[-1], b.pick(0, 0, -1), dtype=bool)
            scores = b.add(scores, b.pick(b.given, b.constant)(np.where(allowed, 0, lowest).astype(b.dtype)))
        else:
            choices: list[Operand] = [scores, lowest]
            scores = b.op("Where", b.operand(sizes, BOOL), *choices[:: b.pick(1, -1)])
    return scores


def attention(b: Builder, rounded: Callable[[str], str] = lambda x: x) -> str:
    """`rounded` is applied wherever a quantiser would."""
    batch, heads, size = b.batch(), b.pick(1, 2, 4), b.pick(16, 32, 64) if b.is_large else b.pick(1, 4, 8, 16)
    queries = keys = b.free(b.pick(1, 17, 40, 70) if b.is_large else b.pick(1, 3, 5, 9))
    stack = [batch, heads]
    if b.chance():
        q, k, v = _projections(b, b.input([batch, queries, b.width()]), heads * size)
        q, v = (_heads(b, x, size, heads, [0, 2, 1, 3]) for x in (q, v))
        k = _heads(b, k, size, heads, [0, 2, 3, 1])
    else:
        keys, stack = b.free(b.pick(queries, 2, 7, 19)), b.pick(stack, stack, [batch])
        shared = b.pick(heads, heads, 1, min(heads, 2)) if len(stack) == 2 else heads
        q = b.input([*stack, queries, size])
        k, v = (b.input([batch, *[shared] * (len(stack) - 1), keys, size]) for _ in range(2))
        if 1 < shared < heads:
            repeated = (b.op("Expand", b.op("Unsqueeze", x, [2]), [1, 1, heads // shared, 1, 1]) for x in (k, v))
            k, v = (b.op("Reshape", x, [0, heads, -1, size]) for x in repeated)
        k = b.op("Transpose", k, perm=[*range(len(stack)), len(stack) + 1, len(stack)])
    scaling = b.pick("scores", "scores", "queries", "both", "none")
    if scaling in ("queries", "both"):
        q = b.mul(q, size**-0.25)
    scores = rounded(b.op("MatMul", rounded(q), rounded(b.mul(k, size**-0.25) if scaling == "both" else k)))
    if scaling == "scores":
        scores = b.op("Div", scores, size**0.5) if b.chance() else b.mul(scores, size**-0.5)
    weights = b.op("Softmax", _masked(b, scores, [*stack, queries, keys]), axis=-1)
    if b.chance(0.2):
        weights = b.op("Where", b.op("IsNaN", weights), 0, weights)
    y = rounded(b.op("MatMul", rounded(weights), rounded(v)))
    if len(stack) == 2 and b.chance(0.7):
        y = b.op("Reshape", b.op("Transpose", y, perm=[0, 2, 1, 3]), [0, 0, heads * size])
    return y


def _stacked_attention(b: Builder) -> str:
    """tf2onnx's form, with the batch and the heads as one axis and a row of scores for each key."""
    batch, heads, queries, keys, size = (b.between(1, 5) for _ in range(5))
    exchange = [0, 1, 3, 2]
    if b.chance(0.3):  # TFLite's, in which the scores are transposed at once.
        scores = b.op("MatMul", b.input([batch, heads, keys, size]), b.input([batch, heads, size, queries]))
        weights = b.op("Softmax", b.op("Transpose", scores, perm=exchange), axis=-1)
        return b.op("MatMul", weights, b.input([batch, heads, keys, size]))
    product = b.op("MatMul", b.input([batch * heads, keys, size]), b.input([batch * heads, size, queries]))
    scores = b.op("Reshape", product, [batch, heads, keys, queries])
    if b.chance():
        scores = b.op("Add", scores, b.operand([batch, 1, keys, b.pick(1, queries)]))
    weights = b.op("Transpose", b.op("Softmax", scores, axis=2), perm=exchange)
    return b.op("MatMul", b.op("Reshape", weights, [-1, queries, keys]), b.input([batch * heads, keys, size]))


def _decoder_step(b: Builder) -> str:
    """The Attention operator, with a cache that it extends."""
    batch, heads, size, past = b.batch(), b.pick(1, 2), b.pick(8, 16), b.free(b.pick(2, 5, 19))
    x = b.input([batch, b.pick(1, 1, 3, 14), b.width()])
    q, k, v = _projections(b, x, heads * size)
    caches = [b.input([batch, heads, past, size]) for _ in range(2)]
    y, *_ = b.ops("Attention", 3, q, k, v, "", *caches, q_num_heads=heads, kv_num_heads=heads, is_causal=b.pick(0, 1))
    return y


PATTERNS: list[Piece] = [attention, attention, attention, _stacked_attention, _decoder_step]
