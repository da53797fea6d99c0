"""What the benchmarks share: their options, the turns in which engines are timed, and the tables that they print."""

import argparse
import math
import platform
import re
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TypeVar

from engines import Engine
from keras_suite import KerasCase
from suite import Case, load_arrays, relative_error

ROOT = Path(__file__).resolve().parent.parent
TOLERANCE = 1e-4
# Rounding to codes is chaotic: one tie that falls the other way gives the later layers other noise of the same size.
ERROR_MARGIN = 1.25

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


def take_turns(timers: Sequence[Callable[[float], float]], args: argparse.Namespace) -> list[float]:
    """The median of each timer's rounds. They take turns, so that a noisy spell falls on all alike."""
    rounds = [[timer(args.seconds / args.rounds) for timer in timers] for _ in range(args.rounds)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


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


def add_timing_options(parser: argparse.ArgumentParser, seconds: float, cache: str = "models") -> None:
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--seconds", type=float, default=seconds, help="for each model, engine and thread count")
    parser.add_argument("--rounds", type=int, default=3, help="the turns into which that time is split")
    parser.add_argument("--cache", type=Path, default=ROOT / ".cache" / cache, help="where exported models are kept")
    parser.add_argument("--binary", type=Path, default=ROOT / "build/tinfer")


def make_missing(script: str, cases: list[Case], cache: Path) -> None:
    if missing := sorted({case.name for case in cases if not case.expected.exists()}):
        subprocess.run([sys.executable, ROOT / "bench" / script, cache, *missing], check=True)
