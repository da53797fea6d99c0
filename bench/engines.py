"""The engines under comparison, each with its best settings, behind one interface."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

import numpy as np
import onnxruntime

from keras_suite import KerasCase
from suite import Arrays, Case, load_arrays

# How long a peer's workers may go on spinning after its last run, and so take a core from the next engine.
SPIN_SECONDS = 0.1


class Engine(Protocol):
    def outputs(self) -> Arrays:
        """Runs the model once."""

    def latency_ms(self, seconds: float) -> float:
        """The median time of warm runs, repeated for about `seconds`."""


class Tinfer:
    def __init__(self, case: Case | KerasCase, threads: int, binary: Path, precision: str = "f32") -> None:
        self._binary = binary
        self._threads = threads
        self._arguments = [case.model, case.inputs, f"--threads={threads}", f"--precision={precision}"]

    def call(self, subcommand: str, *options: str | Path) -> bytes:
        command = [self._binary, subcommand, *self._arguments, *options]
        return subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, check=True).stdout

    def outputs(self) -> Arrays:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "outputs.npz"
            self.call("run", "-o", path)
            return load_arrays(path)

    def latency_ms(self, seconds: float) -> float:
        let_workers_sleep(self._threads)
        return float(json.loads(self.call("bench", "--json", f"--seconds={seconds}"))["latency_ms"]["p50"])

    def flops(self) -> int:
        """Two for each multiply-add of the direct method, whatever method a kernel uses."""
        return sum(node["flops"] for node in json.loads(self.call("bench", "--json", "--runs=1", "--profile"))["nodes"])


def let_workers_sleep(threads: int) -> None:
    if threads > 1:
        time.sleep(SPIN_SECONDS)


def median_ms(run: Callable[[], object], seconds: float, threads: int) -> float:
    let_workers_sleep(threads)
    run()
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while (start := time.perf_counter()) < deadline or not times:
        run()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def onnxruntime_session(model: Path, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def save_expected(case: Case) -> None:
    """ONNX Runtime's outputs for the case's model and inputs."""
    session = onnxruntime.InferenceSession(case.model)
    names = [output.name for output in session.get_outputs()]
    np.savez(case.expected, **dict(zip(names, session.run(names, load_arrays(case.inputs)), strict=True)))


class OnnxRuntime:
    def __init__(self, case: Case, threads: int) -> None:
        self._threads = threads
        self._inputs = load_arrays(case.inputs)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        # With its symbols fixed, it folds the shape arithmetic away.
        shape = next(iter(self._inputs.values())).shape
        for symbol, axis in {"batch": 0, "batch_size": 0, "length": 1, "sequence_length": 1}.items():
            if axis < len(shape):
                options.add_free_dimension_override_by_name(symbol, shape[axis])
        self._session = onnxruntime.InferenceSession(case.model, options, providers=["CPUExecutionProvider"])
        self._names = [output.name for output in self._session.get_outputs()]

    def outputs(self) -> Arrays:
        return dict(zip(self._names, self._session.run(self._names, self._inputs), strict=True))

    def latency_ms(self, seconds: float) -> float:
        return median_ms(lambda: self._session.run(self._names, self._inputs), seconds, self._threads)


class OpenVino:
    def __init__(self, case: Case, threads: int, precision: str = "f32") -> None:
        # Its model converter reports usage over the network when imported. The runtime does without it.
        sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
        import openvino  # Slow to import, and not always asked for.

        self._threads = threads
        inputs = load_arrays(case.inputs)
        core = openvino.Core()
        model = core.read_model(case.model)
        model.reshape({name: list(array.shape) for name, array in inputs.items()})
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": precision,  # Its default is bfloat16, where the CPU has that.
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_HYPER_THREADING": True,  # Or it would use one thread where both CPUs share a core.
        }
        self._request = core.compile_model(model, "CPU", settings).create_infer_request()
        for name, array in inputs.items():
            self._request.set_tensor(name, openvino.Tensor(array))

    def outputs(self) -> Arrays:
        return {name: array for port, array in self._request.infer().items() for name in port.names}

    def latency_ms(self, seconds: float) -> float:
        return median_ms(lambda: self._request.infer(share_outputs=True), seconds, self._threads)


PEERS: dict[str, Callable[[Case, int], Engine]] = {"onnxruntime": OnnxRuntime, "openvino": OpenVino}
