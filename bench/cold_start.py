"""The time and memory from a model file to its first answer."""

import json
import multiprocessing
import re
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from engines import Tinfer, onnxruntime_session
from suite import Case, load_arrays


class ColdStart(NamedTuple):
    ms: float
    peak_mb: float


def tinfer_cold_start(tinfer: Tinfer) -> ColdStart:
    """The whole `tinfer run` process, from its start to its exit."""
    start = time.perf_counter()
    tinfer.call("run")
    ms = 1000 * (time.perf_counter() - start)
    # The peak that the system reports for a child includes its parent's memory, so the child reports its own.
    return ColdStart(ms, json.loads(tinfer.call("bench", "--json", "--runs=1"))["peak_memory_mb"])


def onnxruntime_cold_start(case: Case, threads: int) -> ColdStart:
    """Load and first run in a fresh process, without the time and memory that Python and its imports take."""
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_load_and_run, case, threads).result()


def _load_and_run(case: Case, threads: int) -> ColdStart:
    inputs = load_arrays(case.inputs)
    before = _peak_mb()
    start = time.perf_counter()
    session = onnxruntime_session(case.model, threads)
    session.run(None, inputs)
    return ColdStart(1000 * (time.perf_counter() - start), _peak_mb() - before)


def _peak_mb() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6
