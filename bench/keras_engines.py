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


class TensorFlow:
    """The frozen graph as a function of a fixed shape, so that its optimizer can fold weights and shapes.

    A process can set the number of threads only once.
    """

    def __init__(self, case: KerasCase, threads: int, xla: bool) -> None:
        import tensorflow as tf  # Slow to import, and the check does without it.

        tf.config.threading.set_intra_op_parallelism_threads(threads)
        tf.config.threading.set_inter_op_parallelism_threads(1)
        graph = tf.compat.v1.GraphDef.FromString(case.model.read_bytes())
        self._threads = threads
        self._input = tf.constant(np.load(case.inputs))
        function = tf.function(lambda x: tf.import_graph_def(graph, {"x:0": x}, ["Identity:0"])[0], jit_compile=xla)
        self._function = function.get_concrete_function(self._input)
        self._function(self._input)

    def latency_ms(self, seconds: float) -> float:
        return median_ms(lambda: self._function(self._input), seconds, self._threads)
