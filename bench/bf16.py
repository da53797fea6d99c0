"""Times `--precision bf16` beside ONNX Runtime's float32 and OpenVINO's bf16, with the errors. Prints Markdown."""

import argparse
import statistics
import sys

from engines import Engine, OnnxRuntime, OpenVino, Tinfer
from harness import Table, add_timing_options, cpu_name, figure, make_missing, take_turns, worst_error
from suite import PRETRAINED, SECOND_SET, SUITE, Case

TOLERANCE = 5e-2
COLUMNS = ["tinfer", "onnxruntime f32", "openvino bf16", "vs onnxruntime", "vs openvino", "error", "openvino's"]
# Its time is that of a call from Python, for the peers.
OVERHEAD_ONLY = "mlp"


def compare_bf16(cases: list[Case], threads: int, args: argparse.Namespace) -> bool:
    """Whether every error is within the tolerance."""
    table = Table(f"Median latency in ms and error as a relative norm, threads={threads}", COLUMNS)
    ratios = {}
    passed = True
    for case in cases:
        tinfer, openvino = Tinfer(case, threads, args.binary, "bf16"), OpenVino(case, threads, "bf16")
        engines: list[Engine] = [tinfer, OnnxRuntime(case, threads), openvino]
        errors = [worst_error(engine, case) for engine in (tinfer, openvino)]
        passed &= errors[0] <= TOLERANCE
        times = take_turns([engine.latency_ms for engine in engines], args)
        ratios[case.name] = [other / times[0] for other in times[1:]]
        speed = [*map(figure, times), *(f"{ratio:.2f}x" for ratio in ratios[case.name])]
        table.row(case.name, [*speed, *(f"{error:.1e}" for error in errors)])
    label = f"geometric mean{f' less {OVERHEAD_ONLY}' if ratios.pop(OVERHEAD_ONLY, None) else ''}"
    if len(ratios) > 1:
        means = [f"{statistics.geometric_mean(column):.2f}x" for column in zip(*ratios.values(), strict=True)]
        table.row(label, ["", "", "", *means, "", ""])
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/run bf16", description=__doc__)
    parser.add_argument("models", nargs="*", default=SUITE, help=", ".join(SUITE + SECOND_SET + PRETRAINED))
    add_timing_options(parser, seconds=0.9)
    args = parser.parse_args()

    cases = [Case(name, args.cache) for name in args.models]
    make_missing("export.py", cases, args.cache)
    print(cpu_name())
    results = [compare_bf16(cases, threads, args) for threads in args.threads]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
