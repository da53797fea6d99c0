"""The comparisons that one case goes through."""

import bisect
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

import tinfer
from differential import engines, excuses
from differential.engines import OnnxRuntime, Refusal, Tinfer
from differential.graph import F64, FLOATS, HALVES, Array, Arrays, Case, Node, alone
from differential.tolerance import difference, is_close, same_bits


class Finding(Exception):
    """Its arguments are a kind, which is the same for failures with one cause, and the details."""


@dataclass
class Verdict:
    is_valid: bool = False
    notes: list[str] = field(default_factory=list)
    """What was compared, and what was left out or excused."""
    kind: str = ""
    """Empty unless there is a finding."""
    details: str = ""


def check(case: Case) -> Verdict:
    comparison = _Comparison(case)
    try:
        for feed in case.feeds:
            if not comparison.run(feed):
                break
    except Finding as finding:
        return Verdict(True, comparison.verdict.notes, *finding.args)
    return comparison.verdict


def _gist(error: Exception) -> str:
    """A message without its names and numbers."""
    return re.sub(r"'[^']*'|\(inputs.*|\[[^]]*]|-?\d+", "", str(error).splitlines()[0])[:100]


class _Comparison:
    """Each engine is loaded once and used for every run, so what it keeps from one size to the next is tested too."""

    def __init__(self, case: Case) -> None:
        self.verdict = Verdict()
        self._case = case
        self._plain: Tinfer | None = None
        self._optimised: Tinfer | None = None
        self._threaded: dict[bool, Tinfer] = {}
        self._peer: OnnxRuntime | None = None

    def run(self, feed: Arrays) -> bool:
        """Says whether the graph is valid for these inputs."""
        case = self._case
        try:
            self._plain = self._plain or Tinfer(case, case.values)
            results = self._plain.run(feed)
        except tinfer.Error as error:
            self._judge_refusal(feed, error)
            return False
        self.verdict.notes.append("runs at a second size" if self.verdict.is_valid else "runs at a first size")
        self.verdict.is_valid = True
        values = case.weights | feed | results
        if excuses.breaks_assumption(case, values):
            self.verdict.notes.append("inferred shapes not compared: a computed size of a Reshape is the special 0")
        else:
            _check_facts(case, self._plain, values)
        self._compare_threaded(feed, results, optimize=False)
        self._compare_optimised(feed, values)
        self._compare_peer(feed, values)
        return True

    def _judge_refusal(self, feed: Arrays, error: Exception) -> None:
        if theirs := engines.accepted_values(self._case, feed):
            if not (reason := excuses.for_refusal(self._case, theirs, str(error))):
                raise Finding(f"refusal: {_gist(error)}", str(error))
            self.verdict.notes.append(f"refused, though others run it: {reason}")

    def _compare_threaded(self, feed: Arrays, expected: Arrays, optimize: bool) -> None:
        case, label = self._case, "optimised" if optimize else "plain"
        if case.threads == 1:
            return
        if optimize not in self._threaded:
            self._threaded[optimize] = Tinfer(case, list(expected), optimize, threads=case.threads)
        self.verdict.notes.append(f"runs on several threads, {label}")
        for name, array in self._threaded[optimize].run(feed).items():
            if not same_bits(array, expected[name]):
                raise Finding(f"{label} bits of {case.op_of(name)} on several threads", f"{name} on {case.threads}")

    def _compare_optimised(self, feed: Arrays, values: Arrays) -> None:
        case = self._case
        try:
            self._optimised = self._optimised or Tinfer(case, case.outputs, optimize=True)
            outputs = self._optimised.run(feed)
        except tinfer.Error as error:
            if "was optimised for" in str(error) and excuses.breaks_assumption(case, values):
                self.verdict.notes.append("optimised is refused as documented: a computed size of a Reshape is 0")
                return
            raise Finding(f"optimised refusal: {_gist(error)}", str(error)) from error
        self._compare_threaded(feed, outputs, optimize=True)
        if not (details := difference(case, values, outputs)):
            return
        if reason := excuses.for_optimizer(case, values):
            self.verdict.notes.append(f"optimised differs as documented: {reason}")
            return

        def differs_after(passes: int) -> bool:
            return bool(difference(case, values, Tinfer(case, case.outputs, True, passes).run(feed)))

        passes = bisect.bisect_left(range(len(engines.PASSES) + 1), True, key=differs_after)
        culprit = ["no pass", *engines.PASSES, "an earlier run"][passes]
        raise Finding(f"optimised {details.partition(':')[0]} after {culprit}", details)

    def _compare_peer(self, feed: Arrays, values: Arrays) -> None:
        case = self._case
        try:
            self._peer = self._peer or OnnxRuntime(case, case.values)
            theirs = case.weights | feed | self._peer.run(feed)
        except Refusal:
            self.verdict.notes.append("runs that ONNX Runtime refuses, or has no kernel for")
            return
        if all(is_close(theirs[name], values[name]) for name in case.outputs):
            return
        for node in case.nodes:
            if not all(is_close(theirs[name], values[name]) for name in node.outputs) and self._blame(node, theirs):
                return

    def _blame(self, node: Node, theirs: Arrays) -> bool:
        """Runs one node on ONNX Runtime's own operands. Says whether that is at fault, and raises if tinfer is."""
        case = alone([node], theirs, self._case.weights)
        feed = case.feeds[0]
        try:
            ours = case.weights | feed | Tinfer(case, case.outputs).run(feed)
        except tinfer.Error:  # Such as an integer division by what has been rounded to zero only there.
            self.verdict.notes.append("ONNX Runtime's own operands of a node are not valid")
            return True
        if not (details := difference(case, ours, theirs)):
            return False
        if reason := excuses.for_undecidable(node, ours):
            self.verdict.notes.append(f"ONNX Runtime differs: {reason}")
        elif _agrees_alone(case, ours):
            self.verdict.notes.append("ONNX Runtime differs: it does not round half floats between two nodes")
        else:
            self.verdict.notes.append(_ask_reference(case, ours, theirs, details))
        return True


def _ask_reference(case: Case, ours: Arrays, theirs: Arrays, details: str) -> str:
    """Why a node's difference from ONNX Runtime is no finding; or else it raises one."""
    node = case.nodes[0]
    try:
        third = engines.reference(case, case.feeds[0])
        others_agree = all(_same_specials(third[name], theirs[name]) for name in case.outputs)
        confirms_peer = all(is_close(third[name], theirs[name]) for name in case.outputs)
        opinion = difference(case, ours, third)
        if opinion and not difference(case, ours, _reference_in_float64(case, ours)):
            opinion = None
    except Refusal as refusal:
        opinion, others_agree, confirms_peer = f"fails: {refusal}", False, False
    if not opinion:
        return f"ONNX Runtime differs, and the reference agrees with tinfer: {node.op}"
    if not confirms_peer and (reason := excuses.for_peer_fault(node, ours)):
        return f"ONNX Runtime differs, and the reference agrees with neither: {reason}"
    if not others_agree and excuses.reads_non_finite(node, ours):
        return f"ONNX Runtime differs on NaN or infinity, and no two engines agree: {node.op}"
    raise Finding(f"ONNX Runtime's {details.partition(':')[0]} of {node.op}", f"{details}; the reference's {opinion}")


def _reference_in_float64(case: Case, ours: Arrays) -> Arrays:
    """For where the reference evaluator's own formula loses digits."""

    def widened(arrays: Arrays) -> Arrays:
        return {name: array.astype(F64) if array.dtype in FLOATS else array for name, array in arrays.items()}

    wide = Case(case.nodes, case.outputs, widened(case.weights), [widened(case.feeds[0])])
    try:
        return {name: array.astype(ours[name].dtype) for name, array in engines.reference(wide, wide.feeds[0]).items()}
    except Refusal:
        return engines.reference(case, case.feeds[0])


def _same_specials(a: Array, b: Array) -> bool:
    """Whether NaN and infinity are in the same places."""
    return all(np.array_equal(test(a), test(b)) for test in (np.isnan, np.isinf))


def _agrees_alone(case: Case, values: Arrays) -> bool:
    """Whether ONNX Runtime agrees about a node on half floats, when they are inputs and so must be rounded."""
    if not any(array.dtype in HALVES for array in case.feeds[0].values()):
        return False
    try:
        return not difference(case, values, OnnxRuntime(case, case.outputs).run(case.feeds[0]))
    except Refusal:
        return False


def _check_facts(case: Case, plain: Tinfer, values: Arrays) -> None:
    """Compares the inferred dtype and shape of every value with the real ones."""
    symbols: dict[str, int] = {}
    for info in (*plain.model.inputs(), *plain.model.outputs()):
        array = values[info.name]
        if info.dtype not in (None, array.dtype.name) or not _fits(info.shape, array.shape, symbols):
            op = case.op_of(info.name)
            inferred = f"{info.dtype}{info.shape} with {symbols}"
            raise Finding(f"facts of {op}", f"{info.name} is {array.dtype}{list(array.shape)}, not {inferred}")


def _fits(inferred: list[int | str | None] | None, shape: tuple[int, ...], symbols: dict[str, int]) -> bool:
    """A symbol gets its value where it is first seen."""
    if inferred is None or tuple(inferred) == shape:
        return True
    for size, real in zip(inferred, shape, strict=False):
        if isinstance(size, str):
            size = symbols.setdefault(size, real) if size.isidentifier() else _evaluate(size, symbols)
        if size not in (None, real):
            return False
    return len(inferred) == len(shape)


def _evaluate(expression: str, symbols: Mapping[str, int]) -> int | None:
    try:
        return int(eval(expression, {}, symbols))
    except NameError:  # A size that depends on data, and is no axis of any value.
        return None
