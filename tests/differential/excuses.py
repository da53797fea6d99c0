"""The differences that are no fault of tinfer's, each with its reason. A run reports how often it used each."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from differential.graph import F16, F32, F64, FLOATS, HALVES, Array, Arrays, Case, Node

Test = Callable[[Node, Arrays], bool]
Excuses = list[tuple[str, Test, str]]
"""Operators, when, and why."""


def _is_finite(array: Array) -> bool:
    return array.dtype not in FLOATS or bool(np.isfinite(array).all())


def reads_non_finite(node: Node, values: Arrays) -> bool:
    return not all(_is_finite(values[name]) for name in node.reads)


def _meets_non_finite(node: Node, values: Arrays) -> bool:
    return not all(_is_finite(values[name]) for name in (*node.reads, *node.outputs))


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


def _reads_nothing(node: Node, values: Arrays) -> bool:
    return values[node.inputs[0]].size == 0


def _widens_input(node: Node, values: Arrays) -> bool:
    return values[node.outputs[0]].shape != values[node.inputs[0]].shape


def _miscounts_channels(node: Node, values: Arrays) -> bool:
    return bool(values[node.inputs[1]].size != values[node.inputs[0]].shape[1])


def _copies_by_computed_zero(node: Node, values: Arrays) -> bool:
    sizes = zip(values[node.inputs[1]], values[node.outputs[0]].shape, strict=True)
    return any(asked == 0 and size != 0 for asked, size in sizes)


def _overflows_half(node: Node, values: Arrays) -> bool:
    overflows = any(values[name].dtype in HALVES and np.isinf(values[name]).any() for name in node.outputs)
    return overflows and not reads_non_finite(node, values)


_ORDER = "whether a partial sum or product overflows depends on the order"
_REORDERED: Excuses = [
    ("ReduceProd", _leaves_range, _ORDER),
    ("Conv Einsum Gemm MatMul ReduceMean ReduceSum", _is_near_overflow, _ORDER),
]

# The standard leaves these open, or the reference evaluator is known to be no judge of them. It is not asked.
_UNDECIDABLE: Excuses = [
    *_REORDERED,
    ("Cast CastLike", _casts_out_of_range, "a cast of a float that no integer holds is undefined"),
    ("ArgMax ArgMin Hardmax TopK Unique", _reads_nan, "the standard does not say where NaN sorts"),
    ("MaxPool GlobalMaxPool", reads_non_finite, "its maximum starts at the lowest finite number, and drops NaN"),
    ("QuantizeLinear DynamicQuantizeLinear", reads_non_finite, "the standard has no code for NaN"),
    ("DynamicQuantizeLinear", lambda node, values: not values[node.inputs[0]].any(), "a range of 0 has no scale"),
    ("ReduceMean", _reads_nothing, "the standard calls the mean of no elements undefined"),
    ("GRU LSTM RNN", _reads_nothing, "the standard has no last state after no steps: it gives zeros, tinfer the first"),
    ("ScatterElements", _reads_nan, "the standard does not say whether its maximum or minimum keeps NaN"),
    ("Attention", _overflows_scores, "its scores overflow float16, and tinfer keeps them in float32"),
    ("AveragePool MaxPool", _pads_below_zero, "the standard gives SAME no meaning when its padding is negative"),
    ("Einsum", reads_non_finite, "whether infinities of both signs meet depends on the order of the products"),
    (
        "GroupNormalization LayerNormalization RMSNormalization",
        _reads_float64,
        "it takes the statistics of float64 in float32, as the standard allows",
    ),
    ("GroupNormalization", _cancels_in_groups, "its variance is a difference of squares, as the reference's is"),
    ("ReduceLogSum ReduceLogSumExp", _reads_integers, "the logarithm of an integer may be no integer, or no number"),
    ("Compress", _picks_beyond_axis, "a condition that is true beyond the axis has no meaning"),
    ("Resize", reads_non_finite, "the standard does not say whether a neighbour with no weight can give NaN"),
    ("Resize", _has_fractional_size, "it rounds a scaled size before it places the samples, and the standard does not"),
]

# ONNX Runtime's own faults. They excuse nothing if the reference evaluator gives the same answer as it does.
_PEER_FAULTS: Excuses = [
    ("Slice", _steps_back, "stepping back, it takes the largest end for -1, and the reference does not clamp"),
    ("LRN", _reads_large, "its running sum of squares cancels, and the reference's window is wrong"),
    ("GRU LSTM", _reads_large, "the error of its sigmoid is absolute, and a large state multiplies it"),
    ("GRU LSTM RNN", reads_non_finite, "it clips the argument of a gate, which drops NaN"),
    ("If Loop", _meets_non_finite, "some of its operators drop NaN, and inside a subgraph they cannot be told apart"),
]

# Graphs that have no defined answer, though other engines run them: by their values, and by tinfer's messages.
_FORBIDDEN: Excuses = [
    ("PRelu", _widens_input, "the slopes of a PRelu must not broadcast its input"),
    ("GroupNormalization", _miscounts_channels, "a normalisation needs a scale for each channel, even if it is empty"),
]
_REFUSALS = {
    "integer division by zero": "an integer is divided by zero",
    "a scan output changes": "a scan output of a Loop must keep its shape, even if it is empty",
    "the body's condition is": "the condition of a Loop must be one element",
    "name one twice": "a list of axes repeats one",
    r"Pool\).* requires \w+ >=|Pool\).*window": "a window is larger than the padded input",
}


def _first(excuses: Excuses, nodes: Sequence[Node], values: Arrays) -> str | None:
    reasons = (
        why for ops, applies, why in excuses for node in nodes if node.op in ops.split() and applies(node, values)
    )
    return next(reasons, None)


def for_undecidable(node: Node, values: Arrays) -> str | None:
    return _first(_UNDECIDABLE, [node], values)


def for_peer_fault(node: Node, values: Arrays) -> str | None:
    return _first(_PEER_FAULTS, [node], values)


def for_refusal(case: Case, values: Arrays, message: str) -> str | None:
    """`values` are those of ONNX Runtime."""
    reasons = (why for pattern, why in _REFUSALS.items() if re.search(pattern, message))
    return next(reasons, None) or _first(_FORBIDDEN, case.nodes, values)


def for_optimizer(case: Case, values: Arrays) -> str | None:
    """`values` are those of the plain run."""
    if any(_overflows_half(node, values) for node in case.nodes):
        return "a half float that overflows between two operators is kept in float32"
    return _first(_REORDERED, case.nodes, values)


def breaks_assumption(case: Case, values: Arrays) -> bool:
    """Shapes are inferred for the case that a computed size in a Reshape is not the special 0: see docs/shapes.md."""
    reshapes = (node for node in case.nodes if node.op == "Reshape" and node.inputs[1] in case.values)
    return any(_copies_by_computed_zero(node, values) for node in reshapes)
