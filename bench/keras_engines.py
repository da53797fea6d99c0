"""TensorFlow and LiteRT, each with its best settings."""

from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray

from engines import median_ms
from keras_suite import KerasCase


class LiteRt:
    """It hands what it can to XNNPACK by default."""

    def __init__(self, case: KerasCase, threads: int) -> None:
        self._threads = threads
        self._input = np.load(case.inputs)
        self._interpreter = Interpreter(str(case.model), num_threads=threads)
        self._index = self._interpreter.get_input_details()[0]["index"]
        self._output_index = self._interpreter.get_output_details()[0]["index"]
        self._interpreter.resize_tensor_input(self._index, self._input.shape)
        self._interpreter.allocate_tensors()

    def run(self) -> NDArray[Any]:
        self._interpreter.set_tensor(self._index, self._input)
        self._interpreter.invoke()
        return np.asarray(self._interpreter.get_tensor(self._output_index))

    def latency_ms(self, seconds: float) -> float:
        return median_ms(self.run, seconds, self._threads)


def read_graph(case: KerasCase) -> Any:
    """Keras leaves grouped convolutions to XLA, which is slow at them and hides them from tf2onnx. This does not."""
    from tensorflow.core.framework.graph_pb2 import GraphDef

    graph = GraphDef.FromString(case.model.read_bytes())
    for item in (*graph.node, *graph.library.function):
        for mark in ("_XlaMustCompile", "_noinline"):
            item.attr.pop(mark, None)
    return graph


class TensorFlow:
    """The frozen graph as a function of a fixed shape, so that its optimizer can fold weights and shapes.

    A process can set the number of threads only once.
    """

    def __init__(self, case: KerasCase, threads: int, xla: bool) -> None:
        import tensorflow as tf  # Slow to import, and the check does without it.

        tf.config.threading.set_intra_op_parallelism_threads(threads)
        tf.config.threading.set_inter_op_parallelism_threads(1)
        self._threads = threads
        self._input = tf.constant(np.load(case.inputs))
        imported = tf.compat.v1.wrap_function(lambda: tf.import_graph_def(read_graph(case), name=""), [])
        frozen = imported.prune("x:0", "Identity:0")
        self._function = tf.function(lambda x: frozen(x), jit_compile=xla).get_concrete_function(self._input)
        self._function(self._input)

    def latency_ms(self, seconds: float) -> float:
        return median_ms(lambda: self._function(self._input), seconds, self._threads)
