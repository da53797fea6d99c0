"""Tells rounding from error, by measuring how far rounding can move each element of a graph's results.

Every operand and result of every inexact operator is nudged at random, by as much as rounding may move it. Another
answer is right if each element is within twice the furthest that a nudged run has moved it. That allows for
cancellation, for steps such as Floor and QuantizeLinear, and for badly scaled values, with no tolerance for any graph.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

import tinfer
from differential.engines import Tinfer
from differential.graph import BF16, F16, F32, F64, FLOATS, HALVES, Array, Arrays, Case, Node

# 64 units in the last place, which a sum of 4,096 terms gathers as a random walk. Half floats are summed in float32,
# so they get 4. An attribute is a float32 whatever the operands are, which leaves float64 no more exact in general.
NUDGE: dict[np.dtype[Any], float] = {F32: 2.0**-17, F64: 2.0**-23, F16: 2.0**-8, BF16: 2.0**-5}
# Below these, numbers are flushed to zero or lose their precision.
_SMALLEST: dict[np.dtype[Any], float] = {F32: 2.0**-120, F64: 2.0**-1016, F16: 2.0**-22, BF16: 2.0**-120}
_MOST_RUNS = 128
# The error of a paired product (docs/matrix-products.md) is relative to its row, and not to each element.
_LEAST_PAIRED_WEIGHTS = 20480


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_EXACT = _names("""
    Abs ArgMax ArgMin Ceil Clip Compress Concat ConstantOfShape DepthToSpace Dropout Equal Expand EyeLike Flatten Floor
    Gather GatherElements GatherND GlobalMaxPool Greater GreaterOrEqual Hardmax Identity IsInf IsNaN Less LessOrEqual
    Max MaxPool Min Neg NonZero OneHot Pad Range ReduceMax ReduceMin Relu Reshape ReverseSequence Round Shape Sign Size
    Slice SpaceToDepth Split Squeeze ThresholdedRelu Tile TopK Transpose Trilu Unique Unsqueeze Where
    tf.BatchToSpaceND tf.ExpandDims tf.Max tf.MaxPool tf.Pad tf.Relu6 tf.SpaceToBatchND tf.Squeeze""")
# These take the difference from a number near 1, so near zero their error is absolute, or relative to their operand.
_ABSOLUTE = _names(
    "Celu Cos Elu Erf GRU HardSigmoid LogSoftmax LSTM RNN ReduceLogSumExp Selu Sigmoid Sin Softplus Tanh"
)
_GATED = _names("Gelu HardSwish Mish")
# An exponent of 2 must stay whole, and the scales of a Resize decide its shape.
_ONLY_FIRST_OPERAND = _names("Pow Resize")
# The operand in which each may have a pole at zero.
_POLES = {"Div": 1, "Pow": 0, "Reciprocal": 0}


def _distance(a: Array, b: Array) -> Array:
    """Zero where both are the same infinity or NaN, and infinite where only one is."""
    a, b = a.astype(np.float64), b.astype(np.float64)
    distance = np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, np.abs(a - b))
    return np.where(np.isnan(distance), np.inf, distance)


def _last_rounding(expected: Array) -> Array:
    """One nudge of each element, or of the median one if that is larger."""
    if expected.dtype not in FLOATS:
        return np.zeros(expected.shape)
    sizes = np.abs(expected.astype(np.float64))
    sizes = np.where(np.isfinite(sizes), sizes, 0)
    sample = np.sort(sizes.ravel()[:: sizes.size // 61 + 1])
    median = sample[(sample.size - 1) // 2] if sample.size else 0
    return np.asarray(np.maximum(sizes, median) * NUDGE[expected.dtype] + _SMALLEST[expected.dtype])


def same_bits(a: Array, b: Array) -> bool:
    """Any NaN counts as any other."""
    if a.dtype in FLOATS:
        a, b = (np.where(np.isnan(array), np.array(np.nan, array.dtype), array) for array in (a, b))
    return a.shape == b.shape and a.tobytes() == b.tobytes()


def is_close(actual: Array, expected: Array) -> bool:
    """A quick test, which needs no knowledge of the graph."""
    if actual.shape != expected.shape or actual.dtype != expected.dtype:
        return False
    if actual.tobytes() == expected.tobytes():
        return True
    return expected.dtype in FLOATS and bool((_distance(actual, expected) <= _last_rounding(expected)).all())


class _NudgedGraph:
    """A copy of a graph with a factor, and maybe a term, on each rounded value. They are inputs of the copy."""

    def __init__(self, case: Case, values: Arrays) -> None:
        self._values = values
        self._nodes: list[Node] = []
        self._noise: dict[str, tuple[Array, float, Array | float]] = {}
        """For each new input: an array like it, its centre and its amplitude."""
        self._divisors: dict[str, Array] = {}
        """For each nudged operand with a pole, its plain value."""
        for node in case.nodes:
            self._copy(node)
        self._feed = {name: values[name] for name in case.feeds[0]}
        feed = self._feed | {name: like for name, (like, _, _) in self._noise.items()}
        self._case = Case(self._nodes, [*case.outputs, *self._divisors], case.weights, [feed])

    def _copy(self, node: Node) -> None:
        is_cast = node.op in ("Cast", "CastLike")
        if node.op in _EXACT or (is_cast and self._values[node.outputs[0]].dtype not in HALVES):
            self._nodes.append(node)
            return
        operands = node.reads[:1] if node.op in _ONLY_FIRST_OPERAND else node.reads
        nudged = {name: f"{name}>{node.outputs[0]}" for name in operands if self._values[name].dtype in FLOATS}
        for name, new_name in nudged.items():
            self._nudge(name, new_name, self._values[name], 0)
        if node.op in _POLES and (divisor := node.inputs[_POLES[node.op]]) in nudged:
            self._divisors[nudged[divisor]] = self._values[divisor]
        outputs = tuple(f"{name}'" if self._values[name].dtype in FLOATS else name for name in node.outputs)
        self._nodes.append(Node(node.op, (copy := node.reading(nudged)).inputs, outputs, copy.attributes))
        for exact, name in zip(outputs, node.outputs, strict=True):
            if exact != name:
                self._nudge(exact, name, self._values[name], self._absolute_scale(node))

    def _absolute_scale(self, node: Node) -> Array | float:
        if node.op in _GATED:
            return np.asarray(np.nan_to_num(np.abs(self._values[node.inputs[0]].astype(np.float64)), posinf=0))
        if node.op in ("MatMul", "Gemm") and self._values[node.inputs[1]].size >= _LEAST_PAIRED_WEIGHTS:
            rows = np.nan_to_num(self._values[node.outputs[0]].astype(np.float64), posinf=0, neginf=0)
            return np.asarray(16 * np.sqrt((rows**2).mean(axis=-1, keepdims=True)))
        return float(node.op in _ABSOLUTE or bool(node.bodies))

    def _nudge(self, source: str, result: str, like: Array, scale: Array | float) -> None:
        has_term = like.dtype == F16 or np.any(scale)
        self._noise[f"{result}*"] = (like, 1, NUDGE[like.dtype])
        self._nodes.append(Node("Mul", (source, f"{result}*"), (f"{result}." if has_term else result,)))
        if has_term:
            # A function of one number rounds a few times, and not 64.
            unit = NUDGE[like.dtype] / (2 if like.dtype in HALVES else 16)
            self._noise[f"{result}+"] = (like, 0, scale * unit + _SMALLEST[like.dtype])
            self._nodes.append(Node("Add", (f"{result}.", f"{result}+"), (result,)))

    def _draws(self) -> Iterator[Arrays]:
        """In pairs with opposite nudges, so that one of each crosses any step nearby."""
        generator = np.random.default_rng(0)
        for _ in range(_MOST_RUNS // 2):
            draws = {name: generator.random(like.shape, np.float32) * 2 - 1 for name, (like, *_) in self._noise.items()}
            for sign in (1, -1):
                yield {
                    name: np.asarray(centre + draws[name] * np.float64(sign) * amplitude).astype(like.dtype)
                    for name, (like, centre, amplitude) in self._noise.items()
                }

    def runs(self) -> Iterator[Arrays | None]:
        """None for one that fails."""
        engine = Tinfer(self._case, self._case.outputs)

        def run_with(noise: Arrays) -> Arrays | None:
            try:
                return engine.run(self._feed | noise)
            except tinfer.Error:
                return None

        unsure = {name: np.zeros(plain.shape, bool) for name, plain in self._divisors.items()}
        for noise in self._draws():
            yield (run := run_with(noise))
            for name, plain in self._divisors.items():
                if run and run[name].shape == plain.shape:
                    unsure[name] |= np.isfinite(run[name]) & (_distance(run[name], plain) > np.abs(plain))
        # A divisor that has moved by more than its size can be zero too, though no random nudge would find that.
        noise = {name: np.full_like(like, centre) for name, (like, centre, _) in self._noise.items()}
        for name, places in unsure.items():
            noise[f"{name}*"][places] = 0
        yield run_with(noise)


def difference(case: Case, values: Arrays, actual: Arrays) -> str | None:
    """How `actual` differs from the outputs among `values`, which are all those of a plain run, if not by rounding."""
    open_names = [name for name in case.outputs if not is_close(actual[name], values[name])]
    if not open_names:
        return None
    for name in open_names:
        if actual[name].dtype != values[name].dtype:
            return f"dtype: {name} is {actual[name].dtype}, not {values[name].dtype}"
    # What is left of each error. A shape that differs is explained only by a nudge that changes it too.
    errors = {
        name: np.where((error := _distance(actual[name], values[name])) > _last_rounding(values[name]), error, 0)
        for name in open_names
        if actual[name].shape == values[name].shape
    }
    for run in _NudgedGraph(case, values).runs():
        for name in list(open_names):
            if run is None or run[name].shape != values[name].shape:
                open_names.remove(name)
            elif name in errors:
                errors[name] = np.where(errors[name] > 2 * _distance(run[name], values[name]), errors[name], 0)
                if not errors[name].any():
                    open_names.remove(name)
        if not open_names:
            return None
    name = open_names[0]
    if name not in errors:
        return f"shape: {name} is {list(actual[name].shape)}, not {list(values[name].shape)}"
    worst = np.unravel_index(errors[name].argmax(), errors[name].shape)
    kind = "value" if np.isfinite(errors[name][worst]) else "NaN or infinity"
    count = f"{np.count_nonzero(errors[name])} of {errors[name].size} differ"
    return f"{kind}: {name}{list(map(int, worst))} is {actual[name][worst]}, not {values[name][worst]}; {count}"
