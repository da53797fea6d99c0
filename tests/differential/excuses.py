"""The differences that are no fault of tinfer's, each with its reason. A run reports how often it used each."""

import re
from collections.abc import Callable

import numpy as np

from differential.graph import FLOATS, HALVES, Array, Arrays, Case, Node

Test = Callable[[Node, Arrays], bool]


def _is_finite(array: Array) -> bool:
    return array.dtype not in FLOATS or bool(np.isfinite(array).all())


def _reads_non_finite(node: Node, values: Arrays) -> bool:
    return not all(_is_finite(values[name]) for name in node.reads)


def _meets_non_finite(node: Node, values: Arrays) -> bool:
    return not all(_is_finite(values[name]) for name in (*node.reads, *node.outputs))


def _masks_non_finite(node: Node, values: Arrays) -> bool:
    return bool(node.attributes.get("is_causal")) and _reads_non_finite(node, values)


def _reads_nan(node: Node, values: Arrays) -> bool:
    return any(values[name].dtype in FLOATS and np.isnan(values[name]).any() for name in node.reads)


def _casts_out_of_range(node: Node, values: Arrays) -> bool:
    x, y = values[node.inputs[0]], values[node.outputs[0]]
    return x.dtype in FLOATS and y.dtype.kind in "iu" and bool((np.trunc(x.astype(np.float64)) != y).any())


def _cancels_in_groups(node: Node, values: Arrays) -> bool:
    x = values[node.inputs[0]].astype(np.float64)
    groups = x.reshape(len(x), node.attributes["num_groups"], -1)
    return bool((groups.mean(axis=2) ** 2 > 16 * groups.var(axis=2)).any())


def _has_fractional_size(node: Node, values: Arrays) -> bool:
    scales = values.get(node.inputs[2])
    return scales is not None and bool((scales * np.array(values[node.inputs[0]].shape) % 1).any())


# Where ONNX Runtime differs and the reference evaluator cannot decide: operators, when, and why.
_PEER: list[tuple[str, Test, str]] = [
    ("Cast CastLike", _casts_out_of_range, "a cast of a float that no integer holds is undefined"),
    ("ArgMax ArgMin Hardmax TopK Unique", _reads_nan, "the standard does not say where NaN sorts"),
    ("MaxPool GlobalMaxPool", _reads_non_finite, "its maximum starts at the lowest finite number, and drops NaN"),
    ("QuantizeLinear DynamicQuantizeLinear", _reads_non_finite, "the standard has no code for NaN"),
    ("DynamicQuantizeLinear", lambda node, values: not values[node.inputs[0]].any(), "a range of 0 has no scale"),
    (
        "Attention",
        _masks_non_finite,
        "it multiplies by the keys and values that a causal mask hides, and tinfer does not",
    ),
    ("GRU LSTM RNN", _reads_non_finite, "it clips the argument of a gate, which drops NaN"),
    ("Resize", _reads_non_finite, "the standard does not say whether a neighbour with no weight can give NaN"),
    ("If Loop", _meets_non_finite, "some of its operators drop NaN, and inside a subgraph they cannot be told apart"),
    (
        "GroupNormalization",
        _cancels_in_groups,
        "it takes the variance as a difference of squares, as the reference does",
    ),
    ("Resize", _has_fractional_size, "it rounds a scaled size before it places the samples, and the standard does not"),
]

# Patterns of tinfer's messages about graphs that have no defined answer, though other engines run them.
_REFUSALS = {
    r"\(PRelu\).* (requires|broadcast)": "the slopes of a PRelu must not broadcast its input",
    r"Pool\).* requires \w+ >=|Pool\).*window": "a window is larger than the padded input",
}


def for_peer(node: Node, values: Arrays) -> str | None:
    return next((why for ops, applies, why in _PEER if node.op in ops.split() and applies(node, values)), None)


def for_refusal(message: str, feed: Arrays) -> str | None:
    if re.search(r"^input .* expected|requires \w+ ==", message) and any(array.size == 0 for array in feed.values()):
        return "sizes that disagree go unnoticed in an empty tensor, but tinfer requires them to agree"
    return next((why for pattern, why in _REFUSALS.items() if re.search(pattern, message)), None)


def for_optimizer(case: Case, values: Arrays) -> str | None:
    """`values` are those of the plain run."""
    for node in case.nodes:
        for y in (values[name] for name in node.outputs):
            if y.dtype in HALVES and _overflows(node, y, values):
                return "a half float that overflows between two operators is kept in float32"
    return None


def _overflows(node: Node, y: Array, values: Arrays) -> bool:
    return bool(np.isinf(y).any()) and not _reads_non_finite(node, values)
