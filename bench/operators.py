"""Checks single operators against ONNX Runtime, then times both on a small and a large input. Prints Markdown."""

import argparse
import re
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from engines import Engine, OnnxRuntime, Tinfer
from harness import ROOT, Table, cpu_name, figure
from operator_case import Row
from operator_table import FAMILIES
from suite import Arrays, Case, relative_error

# The most time that an operator should take on its large input, as a multiple of ONNX Runtime's.
LIMIT = 1.25


def write_case(row: Row, size: str, folder: Path) -> Case:
    arguments = getattr(row, size)
    model, inputs = row.build(*arguments) if isinstance(arguments, tuple) else row.build(arguments)
    case = Case(size, folder)
    onnx.save(model, case.model)
    np.savez(
        case.inputs, allow_pickle=False, **{n: x.astype(str) if x.dtype == object else x for n, x in inputs.items()}
    )
    return case


def agree(actual: Arrays, expected: Arrays, tolerance: float) -> bool:
    def close(a: np.ndarray, b: np.ndarray) -> bool:
        if b.dtype.kind == "O":
            return bool(a.tolist() == b.tolist())
        return a.dtype == b.dtype and (np.array_equal(a, b) or relative_error(a, b) <= tolerance)

    return all(close(actual[name], array) for name, array in expected.items())


def measure(row: Row, case: Case, threads: int, args: argparse.Namespace) -> tuple[float, float] | str:
    """The microseconds that tinfer and ONNX Runtime take, or why there are none."""
    try:
        peer = OnnxRuntime(case, threads)
        expected = peer.outputs()
    except Exception as error:  # Its exceptions have no other common base.
        print(error, file=sys.stderr)
        return "NO PEER"
    tinfer = Tinfer(case, threads, args.binary)
    try:
        if not agree(tinfer.outputs(), expected, row.tolerance):
            return "WRONG"
    except subprocess.CalledProcessError:
        return "FAILED"
    engines: tuple[Engine, Engine] = (tinfer, peer)
    ours, theirs = (1000 * engine.latency_ms(args.seconds / 2) for engine in engines)
    return ours, theirs


def run_row(row: Row, threads: int, args: argparse.Namespace) -> tuple[list[str], str]:
    """The cells of a row, and what is amiss with it, if anything."""
    cells: list[str] = []
    verdict = ""
    for size in args.sizes:
        with tempfile.TemporaryDirectory() as folder:
            result = measure(row, write_case(row, size, Path(folder)), threads, args)
        if isinstance(result, str):
            cells, verdict = [*cells, "", "", ""], result
            continue
        ratio = result[0] / result[1]
        cells += [*map(figure, result), f"{ratio:.2f}x"]
        if size == "large" and ratio > LIMIT:
            verdict = verdict or "SLOW"
    return cells, verdict


def parse_arguments() -> argparse.Namespace:
    example = "Names come first: bench/run operators reduce '^Gather' --threads 1 --sizes large"
    parser = argparse.ArgumentParser(prog="bench/run operators", description=__doc__, epilog=example)
    names = f"regular expressions for the names of rows, or families: {', '.join(FAMILIES)}"
    parser.add_argument("names", nargs="*", default=FAMILIES, help=names)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--sizes", nargs="+", choices=["small", "large"], default=["small", "large"])
    parser.add_argument("--seconds", type=float, default=0.2, help="timing for each row, size and thread count")
    parser.add_argument("--binary", type=Path, default=ROOT / "build/tinfer")
    return parser.parse_args()


def select_rows(names: list[str]) -> list[Row]:
    patterns = [name for name in names if name not in FAMILIES]
    return [
        row
        for family, rows in FAMILIES.items()
        for row in rows
        if family in names or any(re.search(pattern, row.name) for pattern in patterns)
    ]


def main() -> int:
    args = parse_arguments()
    rows = select_rows(args.names)
    if not rows:
        sys.exit(f"no row matches {', '.join(args.names)}")
    onnxruntime.set_default_logger_severity(3)
    print(cpu_name(), f"onnxruntime {version('onnxruntime')}", sep="; ")
    columns = [column for size in args.sizes for column in (f"{size}: tinfer", "onnxruntime", "ratio")]
    verdicts = set()
    for threads in args.threads:
        title = f"Median time in µs, threads={threads}. SLOW is over {LIMIT}x on the large input."
        table = Table(title, [*columns, "verdict"], "operator", max(len(row.name) for row in rows))
        for row in rows:
            cells, verdict = run_row(row, threads, args)
            table.row(row.name, [*cells, verdict])
            verdicts.add(verdict)
    return 1 if verdicts - {"", "SLOW"} else 0


if __name__ == "__main__":
    sys.exit(main())
