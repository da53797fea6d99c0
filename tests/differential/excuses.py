"""The differences that are no fault of tinfer's, each with its reason. A run reports how often it used each."""

import re
from collections.abc import Callable

import numpy as np

from differential.graph import F16, F32, F64, FLOATS, HALVES, Array, Arrays, Case, Node

Test = Callable[[Node, Arrays], bool]

_ORDER = "whether a partial sum or product overflows depends on the order"
_SUMS = "Conv Einsum Gemm MatMul ReduceMean ReduceSum"
_STASHING = "GroupNormalization LayerNormalization RMSNormalization"
_TRANSPOSED = ("ConvTranspose", "tf.Conv2DBackpropInput")


def _is_finite(array: Array) -> bool:
    return array.dtype not in FLOATS or bool(np.isfinite(array).all())


def reads_non_finite(node: Node, values: Arrays) -> bool:
    return not all(_is_finite(values[name]) for name in node.reads)


def _meets_non_finite(node: Node, values: Arrays) -> bool:
    return not all(_is_finite(values[name]) for name in (*node.reads, *node.outputs))


def _masks_non_finite(node: Node, values: Arrays) -> bool:
    return bool(node.attributes.get("is_causal")) and reads_non_finite(node, values)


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


def _leaves_range(node: Node, values: Arrays) -> bool:
    x = values[node.inputs[0]]
    return bool(np.nansum(np.abs(np.log(np.abs(x[x != 0].astype(np.float64))))) > np.log(np.finfo(x.dtype).max))


def _largest(array: Array) -> float:
    sizes = np.abs(array.astype(np.float64))
    return float(sizes.max(initial=0, where=np.isfinite(sizes)))


def _is_near_overflow(node: Node, values: Arrays) -> bool:
    return any(values[name].dtype == F32 and _largest(values[name]) > 2.0**112 for name in node.reads)


def _reads_large(node: Node, values: Arrays) -> bool:
    return any(_largest(values[name]) > 100 for name in node.reads)


def _reads_float64(node: Node, values: Arrays) -> bool:
    return values[node.inputs[0]].dtype == F64 and not reads_non_finite(node, values)


def _reads_integers(node: Node, values: Arrays) -> bool:
    return values[node.inputs[0]].dtype not in FLOATS


def _picks_beyond_axis(node: Node, values: Arrays) -> bool:
    return bool(values[node.inputs[1]][values[node.inputs[0]].shape[node.attributes["axis"]] :].any())


def _overflows_scores(node: Node, values: Arrays) -> bool:
    queries, *others = (values[name] for name in node.reads)
    return queries.dtype == F16 and _largest(queries) * max(map(_largest, others)) > 2.0**14


def _pads_below_zero(node: Node, values: Arrays) -> bool:
    window = node.attributes
    return "auto_pad" in window and bool(np.greater(window["strides"], window["kernel_shape"]).any())


def _steps_back(node: Node, values: Arrays) -> bool:
    return len(node.inputs) == 5 and bool(((values[node.inputs[4]] < 0) & (values[node.inputs[2]] >= 2**31 - 1)).any())


# Where ONNX Runtime differs and the reference evaluator cannot decide: operators, when, and why.
_PEER: list[tuple[str, Test, str]] = [
    ("Cast CastLike", _casts_out_of_range, "a cast of a float that no integer holds is undefined"),
    ("ArgMax ArgMin Hardmax TopK Unique", _reads_nan, "the standard does not say where NaN sorts"),
    ("MaxPool GlobalMaxPool", reads_non_finite, "its maximum starts at the lowest finite number, and drops NaN"),
    ("QuantizeLinear DynamicQuantizeLinear", reads_non_finite, "the standard has no code for NaN"),
    ("DynamicQuantizeLinear", lambda node, values: not values[node.inputs[0]].any(), "a range of 0 has no scale"),
    (
        "Attention",
        _masks_non_finite,
        "it multiplies by the keys and values that a causal mask hides, and tinfer does not",
    ),
    ("ReduceProd", _leaves_range, _ORDER),
    ("ScatterElements", _reads_nan, "the standard does not say whether its maximum or minimum keeps NaN"),
    (_SUMS, _is_near_overflow, _ORDER),
    ("Attention", _overflows_scores, "its scores overflow float16, and tinfer keeps them in float32"),
    ("AveragePool MaxPool", _pads_below_zero, "the standard gives SAME no meaning when its padding is negative"),
    (
        "Slice",
        _steps_back,
        "stepping back, it takes the largest end for -1, and the reference does not clamp the start",
    ),
    ("Einsum", reads_non_finite, "whether infinities of both signs meet depends on the order of the products"),
    ("LRN", _reads_large, "its running sum of squares cancels, and the reference's window is wrong"),
    (_STASHING, _reads_float64, "it takes the statistics of float64 in float32, as the standard allows"),
    ("GRU LSTM", _reads_large, "the error of its sigmoid is absolute, and a large state multiplies it"),
    ("ReduceLogSum ReduceLogSumExp", _reads_integers, "the logarithm of an integer may be no integer, or no number"),
    ("Compress", _picks_beyond_axis, "a condition that is true beyond the axis has no meaning"),
    ("GRU LSTM RNN", reads_non_finite, "it clips the argument of a gate, which drops NaN"),
    ("Resize", reads_non_finite, "the standard does not say whether a neighbour with no weight can give NaN"),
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
    "integer division by zero": "an integer is divided by zero",
    "name one twice": "a list of axes repeats one",
    r"\(PRelu\).* (requires|broadcast)": "the slopes of a PRelu must not broadcast its input",
    r"Pool\).* requires \w+ >=|Pool\).*window": "a window is larger than the padded input",
}


def for_peer(node: Node, values: Arrays) -> str | None:
    return next((why for ops, applies, why in _PEER if node.op in ops.split() and applies(node, values)), None)


def for_empty_input(message: str, feed: Arrays) -> str | None:
    if re.search(r"^input .* expected|requires \w+ ==", message) and any(array.size == 0 for array in feed.values()):
        return "sizes that disagree go unnoticed in an empty tensor, but tinfer requires them to agree"
    return None


def for_refusal(message: str, feed: Arrays) -> str | None:
    reasons = (why for pattern, why in _REFUSALS.items() if re.search(pattern, message))
    return next(reasons, for_empty_input(message, feed))


def for_optimizer(case: Case, values: Arrays) -> str | None:
    """`values` are those of the plain run."""
    for node in case.nodes:
        if node.op == "ReduceProd" and _leaves_range(node, values):
            return _ORDER
        if node.op in _SUMS.split() and _is_near_overflow(node, values):
            return _ORDER
        if node.op in _TRANSPOSED and node.inputs[1] not in case.weights and not _is_finite(values[node.inputs[1]]):
            return "a transposed convolution multiplies its padding by weights that are computed, and not finite"
        for y in (values[name] for name in node.outputs):
            if y.dtype in HALVES and _overflows(node, y, values):
                return "a half float that overflows between two operators is kept in float32"
    return None


def _overflows(node: Node, y: Array, values: Arrays) -> bool:
    return bool(np.isinf(y).any()) and not reads_non_finite(node, values)
