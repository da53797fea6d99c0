"""The ways of running a graph."""

import ctypes
import multiprocessing
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx.reference import ReferenceEvaluator
from onnx.reference.ops import op_resize

from differential.graph import Arrays, Case
from tensorflow_files import graph_def, node_def, placeholder
from tinfer import _core
from tinfer._options import LoadOptions

PASSES = _core.optimizer_passes()

running = multiprocessing.RawArray(ctypes.c_char, 32)
"""The engine that was called last. It is in shared memory, so it tells which one a dead worker was in."""


class Refusal(Exception):
    """Another engine than tinfer cannot load or run a graph."""


def _is_tensorflow(case: Case) -> bool:
    """Operators such as Mul and Relu need no prefix: they have the same name in both."""
    return any(node.op.startswith("tf.") for node in case.nodes)


def _graph_def(case: Case) -> bytes:
    shapes = {name: [-1 if isinstance(size, str) else size for size in sizes] for name, sizes in case.declared.items()}
    return graph_def(
        *(node_def(name, "Const", dtype=array.dtype.type, value=array) for name, array in case.weights.items()),
        *(
            node_def(node.outputs[0], node.op.removeprefix("tf."), *node.inputs, **node.attributes)
            for node in case.nodes
        ),
        inputs=[placeholder(name, array, shapes.get(name)) for name, array in case.feeds[0].items()],
    )


def _to_load(
    case: Case, outputs: Sequence[str], optimize: bool, passes: int, threads: int = 1
) -> tuple[bytes, LoadOptions]:
    content, chosen = (_graph_def(case), outputs) if _is_tensorflow(case) else (case.model(outputs), ())
    return content, LoadOptions(
        optimize, threads=threads, outputs=chosen, shapes={}, sizes={}, skip_passes=PASSES[passes:]
    )


class Tinfer:
    def __init__(
        self, case: Case, outputs: Sequence[str], optimize: bool = False, passes: int = len(PASSES), threads: int = 1
    ) -> None:
        """The optimizer runs only its first `passes` passes."""
        self._name = running.value = b"optimised" if optimize else b"plain"
        self._outputs = outputs
        self.model = _core.Model.load(*_to_load(case, outputs, optimize, passes, threads))
        self._runner = _core.Runner(self.model, threads, 0)

    def run(self, feed: Arrays) -> Arrays:
        running.value = self._name
        return dict(zip(self._outputs, self._runner.run(None, feed), strict=True))


class OnnxRuntime:
    def __init__(self, case: Case, outputs: Sequence[str]) -> None:
        if _is_tensorflow(case):
            raise Refusal("not an ONNX model")
        running.value = b"ONNX Runtime"
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.add_session_config_entry("session.set_denormal_as_zero", "1")  # As tinfer does.
        options.add_session_config_entry("session.x64quantprecision", "1")  # Or sums of bytes saturate on AVX2.
        self._outputs = outputs
        try:
            self._session = onnxruntime.InferenceSession(
                case.model(outputs), options, providers=["CPUExecutionProvider"], enable_fallback=False
            )
        except Exception as error:
            raise Refusal(str(error)) from error

    def run(self, feed: Arrays) -> Arrays:
        running.value = b"ONNX Runtime"
        try:
            return dict(zip(self._outputs, self._session.run(None, feed), strict=True))
        except Exception as error:
            raise Refusal(str(error)) from error


class Resize(op_resize.Resize):
    """The reference evaluator's, but with cubic weights in float64. In float32 the small ones lose most digits."""

    op_domain = ""

    def _run(self, *inputs: Any, **attributes: Any) -> Any:
        attributes["cubic_coeff_a"] = np.float64(attributes["cubic_coeff_a"])
        return super()._run(*inputs, **attributes)


def reference(case: Case, feed: Arrays) -> Arrays:
    """The outputs of ONNX's reference evaluator, which is too slow to ask about every graph."""
    running.value = b"reference"
    try:
        with warnings.catch_warnings(action="ignore"):
            outputs = ReferenceEvaluator(onnx.load_from_string(case.model()), new_ops=[Resize]).run(None, feed)
        return dict(zip(case.outputs, map(np.asarray, outputs), strict=True))
    except Exception as error:
        raise Refusal(str(error)) from error


def accepted_values(case: Case, feed: Arrays) -> Arrays | None:
    """ONNX Runtime's values, if it, ONNX's own inference and the reference evaluator all accept these inputs."""
    fixed = Case(case.nodes, case.outputs, case.weights, [feed])
    try:
        if _is_tensorflow(case):
            return None
        running.value = b"reference"
        onnx.shape_inference.infer_shapes(fixed.model(), check_type=True, strict_mode=True)
        values = OnnxRuntime(fixed, case.values).run(feed)
        if not any("." in node.op for node in case.nodes):
            reference(fixed, feed)
    except (onnx.shape_inference.InferenceError, Refusal):
        return None
    return case.weights | feed | values


def fired_passes(case: Case) -> list[str]:
    """The passes that change the graph, found by bisection on how many of them run."""
    running.value = b"optimised"

    def graph_after(passes: int) -> object:
        return _core.inspect(*_to_load(case, case.outputs, True, passes)).graph

    def between(low: int, before: object, high: int, after: object) -> list[str]:
        if before == after or high == low + 1:
            return [] if before == after else [PASSES[low]]
        middle = (low + high) // 2
        graph = graph_after(middle)
        return between(low, before, middle, graph) + between(middle, graph, high, after)

    return between(0, graph_after(0), len(PASSES), graph_after(len(PASSES)))
