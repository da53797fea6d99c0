"""Checks Keras models in each TensorFlow format, then times them beside TensorFlow and LiteRT. Prints Markdown."""

import argparse
import json
import math
import multiprocessing
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np

from engines import Tinfer
from harness import ERROR_MARGIN, ROOT, TOLERANCE, Table, add_timing_options, cpu_name, figure, print_ratios, take_turns
from keras_engines import LiteRt, TensorFlow
from keras_suite import BATCHES, FILES, FLOAT_FILES, MODELS, QUANTISED_FILES, KerasCase
from suite import relative_error

PARTS = ("check", "latency", "quantised")


def judge(case: KerasCase, actual: np.ndarray) -> tuple[float, bool]:
    """The error, and whether it passes. Where activations are rounded to codes, it is a multiple of LiteRT's error."""
    expected, original = np.load(case.expected), np.load(case.original)
    if case.form not in ("dynamic", "int8"):
        error = relative_error(actual, expected)
        return error, error <= TOLERANCE
    ratio = relative_error(actual, original) / relative_error(expected, original)
    if ratio > ERROR_MARGIN or case.form == "dynamic" or expected.ndim != 2:
        return ratio, ratio <= ERROR_MARGIN
    # Codes may tie for the top.
    return ratio, bool((expected[np.arange(len(expected)), actual.argmax(1)] == expected.max(1)).all())


def knows_shapes(case: KerasCase, binary: Path) -> bool:
    """Whether the dump has the size of every axis of every tensor, with a symbol for the batch."""
    dump = json.loads(subprocess.run([binary, "dump", "--json", case.model], stdout=subprocess.PIPE, check=True).stdout)
    shapes = {name: tensor["shape"] for name, tensor in dump["tensors"].items()}

    def is_known(name: str, shape: list[int | str | None] | None) -> bool:
        # TFLite sets an item of a list by joining the items before and after it, whose number changes with each step.
        varies = case.fixed_batch and "TensorListSetItem" in name
        return shape is not None and None not in shape[varies:]

    has_batch = case.fixed_batch or any(shape and isinstance(shape[0], str) for shape in shapes.values())
    return has_batch and all(is_known(name, shape) for name, shape in shapes.items())


def check_case(case: KerasCase, args: argparse.Namespace) -> tuple[str, bool]:
    """A cell of the table, and whether it passes."""
    if case.note.exists():
        return "no export", True
    runs = list(zip(BATCHES, (min(args.threads), max(args.threads)), strict=True))[: 1 if case.fixed_batch else None]
    try:
        verdicts = []
        for batch, threads in runs:
            sized = replace(case, batch=batch)
            (actual,) = Tinfer(sized, threads, args.binary).outputs().values()
            verdicts.append(judge(sized, actual))
        faults = ["WRONG"] * (not all(passed for _, passed in verdicts))
        faults += ["SHAPES"] * (case.form != "onnx" and not knows_shapes(case, args.binary))
    except subprocess.CalledProcessError:
        return "FAILS", False
    error = max(error for error, _ in verdicts)
    return " ".join([f"{error:.2f}x" if case.form in ("dynamic", "int8") else f"{error:.1e}", *faults]), not faults


def check(args: argparse.Namespace) -> bool:
    title = "Error as a relative norm: against TensorFlow; float16 against LiteRT; codes as a multiple of LiteRT's own"
    table = Table(title, args.forms, name_width=16)
    passed = True
    for name in args.models:
        cells, verdicts = zip(
            *(check_case(KerasCase(name, form, args.cache), args) for form in args.forms), strict=True
        )
        table.row(name, cells)
        passed &= all(verdicts)
    return passed


def compare_latency(threads: int, args: argparse.Namespace) -> None:
    def measure(frozen: KerasCase) -> tuple[list[float], list[float]]:
        ours = [Tinfer(replace(frozen, form=form), threads, args.binary) for form in FLOAT_FILES]
        takes_images = np.load(frozen.inputs).ndim == 4  # XLA's convolutions are slower, some by far.
        tensorflows = [TensorFlow(frozen, threads, xla) for xla in ([False] if takes_images else [False, True])]
        peers: list[LiteRt | TensorFlow] = [LiteRt(replace(frozen, form="tflite"), threads), *tensorflows]
        times = take_turns([one.latency_ms for one in ours] + [peer.latency_ms for peer in peers], args)
        *direct, onnx, litert = times[: len(ours) + 1]
        tensorflow = min(times[len(ours) + 1 :])
        return [*direct, onnx, tensorflow, litert], [onnx / max(direct), min(tensorflow, litert) / max(direct)]

    title = f"Median latency in ms, threads={threads}. The ratios are for the slowest of tinfer's first three"
    table = Table(title, [*FLOAT_FILES, "TensorFlow", "LiteRT", "vs onnx", "vs faster peer"], name_width=16)
    print_ratios(table, [KerasCase(name, "frozen", args.cache) for name in args.models], measure)


def compare_quantised(threads: int, args: argparse.Namespace) -> None:
    forms = [form for form in QUANTISED_FILES if form in args.forms]
    columns = [column for form in forms for column in (form, "LiteRT")]
    table = Table(f"Median latency of the quantised files in ms, threads={threads}", columns, name_width=16)
    for name in args.models:
        times = []
        for case in (KerasCase(name, form, args.cache) for form in forms):
            if case.note.exists():
                times += [math.nan] * 2
            else:
                times += take_turns(
                    [Tinfer(case, threads, args.binary).latency_ms, LiteRt(case, threads).latency_ms], args
                )
        table.row(name, ["" if math.isnan(time) else figure(time) for time in times])


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run tensorflow", description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help=f"default: all of {', '.join(MODELS)}")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--forms", nargs="+", choices=FILES, default=list(FILES), help="the formats to check")
    add_timing_options(parser, seconds=0.9, cache="keras")
    args = parser.parse_args()
    if unknown := [name for name in args.models if name not in MODELS]:
        parser.error(f"unknown models: {', '.join(unknown)}")
    return args


def main() -> int:
    args = parse_arguments()
    forms = [form for form in FILES if form in FLOAT_FILES or form in args.forms]
    if not all(KerasCase(name, form, args.cache).tried for name in args.models for form in forms):
        export = [sys.executable, str(ROOT / "bench/export_keras.py"), args.cache, *args.models, "--forms", *forms]
        subprocess.run(export, stdout=sys.stderr, check=True)

    print(cpu_name(), flush=True)
    passed = "check" not in args.parts or check(args)
    for part, compare in {"latency": compare_latency, "quantised": compare_quantised}.items():
        for threads in args.threads if part in args.parts else ():
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                process.submit(compare, threads, args).result()
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
