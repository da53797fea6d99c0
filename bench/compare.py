"""Checks tinfer's outputs against ONNX Runtime's, then times it beside its peers. Prints Markdown tables."""

import argparse
import math
import platform
import re
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterable
from importlib.metadata import version
from pathlib import Path
from typing import TypeVar

from cold_start import onnxruntime_cold_start, tinfer_cold_start
from engines import PEERS, Engine, Tinfer
from keras_suite import KerasCase
from suite import PRETRAINED, SECOND_SET, SUITE, Case, load_arrays, relative_error

ROOT = Path(__file__).resolve().parent.parent
TOLERANCE = 1e-4
PARTS = ("check", "latency", "cold")

AnyCase = TypeVar("AnyCase", bound=Case | KerasCase)


class Table:
    """Prints each row as it arrives, since a whole table takes minutes."""

    def __init__(self, title: str, columns: list[str], subject: str = "model", name_width: int = 20) -> None:
        self._name_width = max(name_width, len(subject))
        self._widths = [max(len(column), 8) for column in columns]
        print(f"\n{title}\n")
        self.row(subject, columns)
        self.row("-" * self._name_width, ["-" * (width - 1) + ":" for width in self._widths])

    def row(self, name: str, cells: Iterable[str]) -> None:
        padded = [cell.rjust(width) for cell, width in zip(cells, self._widths, strict=True)]
        print("|", " | ".join([name.ljust(self._name_width), *padded]), "|", flush=True)


def figure(value: float) -> str:
    """Three significant digits, and no exponent."""
    return f"{value:.{max(0, 2 - math.floor(math.log10(value)))}f}" if value > 0 else "0"


def cpu_name() -> str:
    info = dict(re.findall(r"^(model name|cpu family|model)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.M))
    if "model name" not in info:
        return platform.machine()
    # A virtual machine often gives no more than the brand as the name.
    return f"{info['model name']} (family {info.get('cpu family')}, model {info.get('model')})"


def worst_error(engine: Engine, case: Case) -> float:
    try:
        outputs = engine.outputs()
    except subprocess.CalledProcessError:
        return math.inf
    return max(relative_error(outputs[name], expected) for name, expected in load_arrays(case.expected).items())


def check(cases: list[Case], args: argparse.Namespace) -> list[Case]:
    """The cases that tinfer gets right."""
    table = Table("Error against ONNX Runtime, as a relative norm", [f"threads={n}" for n in args.threads] + ["result"])
    passed = []
    for case in cases:
        errors = [worst_error(Tinfer(case, threads, args.binary), case) for threads in args.threads]
        if max(errors) <= TOLERANCE:
            passed.append(case)
        table.row(case.name, [f"{error:.1e}" for error in errors] + ["ok" if case in passed else "WRONG"])
    return passed


def take_turns(timers: list[Callable[[float], float]], args: argparse.Namespace) -> list[float]:
    """The median of each timer's rounds. They take turns, so that a noisy spell falls on all alike."""
    rounds = [[timer(args.seconds / args.rounds) for timer in timers] for _ in range(args.rounds)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def time_case(case: Case, threads: int, args: argparse.Namespace) -> list[float]:
    """The latency of tinfer, then of each peer."""
    peers = {name: PEERS[name](case, threads) for name in args.peers}
    for name, peer in peers.items():
        if (error := worst_error(peer, case)) > TOLERANCE:
            print(f"warning: {name} is off by {error:.1e} on {case.name}", file=sys.stderr)
    engines: list[Engine] = [Tinfer(case, threads, args.binary), *peers.values()]
    return take_turns([engine.latency_ms for engine in engines], args)


def print_ratios(
    table: Table, cases: list[AnyCase], measure: Callable[[AnyCase], tuple[list[float], list[float]]]
) -> None:
    """One row of figures and ratios for each case, then the geometric mean of each ratio."""
    all_ratios = []
    for case in cases:
        figures, ratios = measure(case)
        all_ratios.append(ratios)
        table.row(case.name, [*map(figure, figures), *(f"{ratio:.2f}x" for ratio in ratios)])
    if len(cases) > 1:
        means = [statistics.geometric_mean(column) for column in zip(*all_ratios, strict=True)]
        table.row("geometric mean", [""] * len(figures) + [f"{mean:.2f}x" for mean in means])


def compare_latency(cases: list[Case], threads: int, args: argparse.Namespace) -> None:
    def measure(case: Case) -> tuple[list[float], list[float]]:
        times = time_case(case, threads, args)
        floor = [Tinfer(case, threads, args.binary).flops() / (1e6 * args.peak * threads)] if args.peak else []
        return times, [other / times[0] for other in times[1:] + floor]

    columns = ["tinfer", *args.peers, *(f"vs {name}" for name in args.peers + ["FMA floor"] * bool(args.peak))]
    print_ratios(Table(f"Median latency in ms, threads={threads}", columns), cases, measure)


def compare_cold_start(cases: list[Case], threads: int, args: argparse.Namespace) -> None:
    def measure(case: Case) -> tuple[list[float], list[float]]:
        tinfer = Tinfer(case, threads, args.binary)
        rounds = [(*tinfer_cold_start(tinfer), *onnxruntime_cold_start(case, threads)) for _ in range(args.rounds)]
        ms, mb, peer_ms, peer_mb = (statistics.median(column) for column in zip(*rounds, strict=True))
        return [ms, peer_ms, mb, peer_mb], [peer_ms / ms, peer_mb / mb]

    title = f"The whole `tinfer run` process against ONNX Runtime's load and first run, threads={threads}"
    columns = ["tinfer ms", "onnxruntime ms", "tinfer MB", "onnxruntime MB", "faster", "smaller"]
    print_ratios(Table(title, columns), cases, measure)


def add_timing_options(parser: argparse.ArgumentParser, seconds: float) -> None:
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--seconds", type=float, default=seconds, help="for each model, engine and thread count")
    parser.add_argument("--rounds", type=int, default=3, help="the turns into which that time is split")
    parser.add_argument("--cache", type=Path, default=ROOT / ".cache/models", help="where exported models are kept")
    parser.add_argument("--binary", type=Path, default=ROOT / "build/tinfer")


def parse_arguments() -> argparse.Namespace:
    example = "Models come first: bench/run resnet50 minilm --parts latency --threads 1 --peers onnxruntime"
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__, epilog=example)
    names = f"{', '.join(SUITE)} (the default); {', '.join(PRETRAINED)}; NAME.dynamo uses PyTorch's newer exporter"
    parser.add_argument("models", nargs="*", default=SUITE, help=names)
    parser.add_argument("--second-set", action="store_true", help=f"in place of the suite: {', '.join(SECOND_SET)}")
    parser.add_argument("--pretrained", action="store_true", help="add the pretrained models, from Hugging Face")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS, help="outputs are always checked")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--peak", type=float, help="one core's GFLOP/s, to compare with the direct method at that rate")
    add_timing_options(parser, seconds=1.5)
    args = parser.parse_args()
    if args.second_set:
        args.models = SECOND_SET
    known = SUITE + SECOND_SET + PRETRAINED
    if unknown := [name for name in args.models if Case(name, args.cache).architecture not in known]:
        parser.error(f"unknown models: {', '.join(unknown)}")
    return args


def make_missing(script: str, cases: list[Case], cache: Path) -> None:
    if missing := sorted({case.name for case in cases if not case.expected.exists()}):
        subprocess.run([sys.executable, ROOT / "bench" / script, cache, *missing], check=True)


def main() -> int:
    args = parse_arguments()
    cases = [Case(name, args.cache) for name in [*args.models, *(PRETRAINED if args.pretrained else ())]]
    make_missing("export.py", cases, args.cache)

    print(cpu_name(), *(f"{peer} {version(peer)}" for peer in args.peers), sep="; ")
    passed = check(cases, args)
    if "latency" in args.parts:
        for threads in args.threads:
            compare_latency(passed, threads, args)
    if "cold" in args.parts:
        compare_cold_start(passed, max(args.threads), args)
    return 0 if passed == cases else 1


if __name__ == "__main__":
    sys.exit(main())
