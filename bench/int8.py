"""Times int8 models beside ONNX Runtime and OpenVINO, with each one's error against float32. Prints Markdown."""

import argparse
import math
import multiprocessing
import statistics
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

from engines import PEERS, Engine, Tinfer
from harness import ERROR_MARGIN, Table, add_timing_options, cpu_name, figure, make_missing, take_turns, worst_error
from suite import FORMS, INT8_SUITE, Case

_loaded: dict[str, Engine] = {}


def load_peer(name: str, case: Case, threads: int) -> float:
    """Returns its error."""
    _loaded[name] = PEERS[name](case, threads)
    return worst_error(_loaded[name], case.original)


def time_peer(name: str, seconds: float) -> float:
    return _loaded[name].latency_ms(seconds)


class PeerProcess:
    """A peer in a process of its own, since OpenVINO crashes on some quantised models. Its figures are then NaN."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._pool: ProcessPoolExecutor | None = None

    def load(self, case: Case, threads: int) -> float:
        self._pool = self._pool or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        return self._call(load_peer, case, threads)

    def latency_ms(self, seconds: float) -> float:
        return self._call(time_peer, seconds)

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown()
        self._pool = None

    def _call(self, function: Callable[..., float], *arguments: object) -> float:
        try:
            return self._pool.submit(function, self._name, *arguments).result() if self._pool else math.nan
        except BrokenProcessPool:
            self.close()
            return math.nan


def cells(values: list[float], show: Callable[[float], str]) -> list[str]:
    return [show(value) if math.isfinite(value) else "fails" for value in values]


def compare_int8(cases: list[Case], peers: list[PeerProcess], threads: int, args: argparse.Namespace) -> bool:
    """Whether tinfer is always as near to the float32 answer as ONNX Runtime."""
    columns = ["tinfer", *PEERS, *(f"vs {name}" for name in PEERS), "error", *(f"{name}'s" for name in PEERS)]
    table = Table(f"Median latency in ms and error as a relative norm, threads={threads}", columns, name_width=24)
    times_faster = "{:.2f}x".format
    all_ratios = []
    passed = True
    for case in cases:
        tinfer = Tinfer(case, threads, args.binary)
        errors = [worst_error(tinfer, case.original), *(peer.load(case, threads) for peer in peers)]
        passed &= errors[0] <= ERROR_MARGIN * errors[1]
        engines: list[Tinfer | PeerProcess] = [tinfer, *peers]
        times = take_turns([engine.latency_ms for engine in engines], args)
        all_ratios.append([other / times[0] for other in times[1:]])
        table.row(case.name, cells(times, figure) + cells(all_ratios[-1], times_faster) + cells(errors, figure))
    measured = [list(filter(math.isfinite, column)) or [math.nan] for column in zip(*all_ratios, strict=True)]
    blank = [""] * (1 + len(peers))
    table.row("geometric mean", blank + cells(list(map(statistics.geometric_mean, measured)), times_faster) + blank)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/run int8", description=__doc__)
    names = f"each as NAME.FORM, with a model of `bench/run` and one of the forms {', '.join(FORMS)}"
    parser.add_argument("models", nargs="*", default=INT8_SUITE, help=names)
    add_timing_options(parser, seconds=0.6)
    args = parser.parse_args()
    cases = [Case(name, args.cache) for name in args.models]
    if plain := [case.name for case in cases if not case.form]:
        parser.error(f"no form in: {', '.join(plain)}")

    make_missing("export.py", [case.original for case in cases], args.cache)
    make_missing("quantize.py", cases, args.cache)
    print(cpu_name())
    peers = [PeerProcess(name) for name in PEERS]
    results = [compare_int8(cases, peers, threads, args) for threads in args.threads]
    for peer in peers:
        peer.close()
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
