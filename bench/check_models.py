"""Runs real models in tinfer and in ONNX Runtime, and compares the answers and the time. Prints a Markdown table."""

import argparse
import math
import statistics
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

import numpy as np
import onnxruntime

import tinfer
from engines import median_ms
from harness import ERROR_MARGIN, ROOT, TOLERANCE, Table, cpu_name, figure
from real_models import CHECKS, Check, Graph
from suite import Arrays, Case, load_arrays, relative_error

Job = Callable[[], Arrays]


def load(runtime: ModuleType, case: Case, threads: int) -> Graph:
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = runtime.InferenceSession(case.model.resolve(), options)
    names = [output.name for output in session.get_outputs()]
    return Graph(lambda feeds: dict(zip(names, session.run(names, feeds), strict=True)), load_arrays(case.inputs))


def prepare(runtime: ModuleType, check: Check, files: tuple[str, ...], args: argparse.Namespace) -> Job:
    graphs = [load(runtime, Case(name, args.cache), args.threads) for name in files]
    return lambda: check.job(*graphs)


def distance(actual: Arrays, expected: Arrays) -> float:
    """The largest relative error of an output, or infinity if a token differs."""
    if any(array.dtype.kind == "i" and not np.array_equal(actual[name], array) for name, array in expected.items()):
        return math.inf
    return max(relative_error(actual[name], array) for name, array in expected.items())


def error_and_limit(check: Check, jobs: list[Job], args: argparse.Namespace) -> tuple[float, float]:
    if check.stages:
        if not all(np.isfinite(array).all() for array in jobs[0]().values()):
            return math.inf, TOLERANCE
        jobs = [prepare(runtime, check, check.stages, args) for runtime in (tinfer, onnxruntime)]
    ours, theirs = (job() for job in jobs)
    if not check.original:
        return distance(ours, theirs), TOLERANCE
    original = prepare(onnxruntime, check, check.original, args)()
    return distance(ours, original), max(ERROR_MARGIN * distance(theirs, original), TOLERANCE)


def run_check(name: str, table: Table, args: argparse.Namespace) -> bool:
    check = CHECKS[name]
    try:
        jobs = [prepare(runtime, check, check.files, args) for runtime in (tinfer, onnxruntime)]
        error, limit = error_and_limit(check, jobs, args)
    except tinfer.Error as failure:
        print(f"{name}: {failure}", file=sys.stderr)
        table.row(name, [""] * 5 + ["FAILS"])
        return False
    timing = [""] * 3
    if args.rounds:
        rounds = [[median_ms(job, args.seconds, args.threads) for job in jobs] for _ in range(args.rounds)]
        ours, theirs = (statistics.median(times) for times in zip(*rounds, strict=True))
        timing = [figure(ours), figure(theirs), f"{theirs / ours:.2f}x"]
    table.row(name, [f"{error:.1e}", f"{limit:.1e}", *timing, "ok" if error <= limit else "WRONG"])
    return error <= limit


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/check-models", description=__doc__)
    parser.add_argument("models", nargs="*", default=list(CHECKS), help=f"default: all of {', '.join(CHECKS)}")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3, help="the turns that each runtime is timed for; 0 for none")
    parser.add_argument("--seconds", type=float, default=0.3, help="the least length of a turn")
    parser.add_argument("--cache", type=Path, default=ROOT / ".cache/real-models", help="where the models are kept")
    args = parser.parse_args()
    if unknown := [name for name in args.models if name not in CHECKS]:
        parser.error(f"unknown models: {', '.join(unknown)}")
    return args


def main() -> int:
    args = parse_arguments()
    cases = {file: Case(file, args.cache) for name in args.models for file in CHECKS[name].all_files}

    def absent(files: tuple[str, ...]) -> list[str]:
        return [file for file in files if not (cases[file].inputs.exists() and cases[file].model.exists())]

    if missing := absent(tuple(cases)):
        subprocess.run([sys.executable, ROOT / "bench/export_real.py", args.cache, *missing], check=True)
    unavailable = [name for name in args.models if absent(CHECKS[name].all_files)]

    title = f"{cpu_name()}; ONNX Runtime {onnxruntime.__version__}; threads={args.threads}"
    table = Table(title, ["error", "limit", "tinfer ms", "onnxruntime ms", "faster", "result"], name_width=12)
    results = [run_check(name, table, args) for name in args.models if name not in unavailable]
    for case in cases.values():
        if case.note.exists():
            print(f"\n{case.name}: {case.note.read_text()}")
    if unavailable:
        print(f"\nNot checked, because their files could not be had: {', '.join(unavailable)}")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
