"""Runs random graphs optimised, plain and on ONNX Runtime, and reports the differences that are tinfer's."""

import argparse
import os
import sys
import textwrap
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from differential.check import Verdict, check
from differential.engines import PASSES, fired_passes
from differential.generate import generate
from differential.graph import Arrays, Case
from differential.shrink import plain_values, shrink
from differential.worker import Crash, Worker


def _check_seed(seed: int) -> Verdict:
    return check(generate(seed))


def _passes_of_seed(seed: int) -> list[str]:
    return fired_passes(generate(seed))


class Campaign:
    def __init__(self) -> None:
        self.worker = Worker()
        self.graphs = 0
        self.notes: Counter[str] = Counter()
        self.traced = 0
        self.fired: Counter[str] = Counter()
        self.findings: dict[str, list[int]] = defaultdict(list)

    def _verdict(self, function: Callable[..., Verdict], argument: Any) -> Verdict:
        try:
            return self.worker.call(function, argument)
        except Crash as crash:
            return Verdict(True, kind=str(crash)) if crash.is_ours else Verdict(notes=[f"not counted: {crash}"])

    def try_seed(self, seed: int, traces: bool) -> None:
        verdict = self._verdict(_check_seed, seed)
        self.graphs += verdict.is_valid
        self.notes.update(verdict.notes or ["not counted: invalid graphs"])
        if verdict.kind:
            self.findings[verdict.kind].append(seed)
            if len(self.findings[verdict.kind]) == 1:
                print(f"seed {seed}: {verdict.kind}", flush=True)
        elif verdict.is_valid and traces:
            self.traced += 1
            self.fired.update(self.worker.call(_passes_of_seed, seed))

    def smallest(self, seed: int, kind: str) -> Case:
        def values_of(case: Case) -> Arrays:
            try:
                return self.worker.call(plain_values, case)
            except Crash:
                return {}

        return shrink(self.worker.call(generate, seed), lambda case: self._verdict(check, case).kind == kind, values_of)

    def report_finding(self, kind: str, folder: Path | None) -> None:
        seeds = self.findings[kind]
        print(f"\n== {kind}: {len(seeds)} graphs, such as seeds {', '.join(map(str, seeds[:5]))}")
        try:
            case = self.smallest(seeds[0], kind)
        except Crash:
            print("  It happens while the graph is generated.")
            return
        print(textwrap.indent(f"{self._verdict(check, case).details}\n{case}", "  "), flush=True)
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"{seeds[0]}.onnx").write_bytes(case.model())
            np.savez(folder / f"{seeds[0]}.npz", allow_pickle=False, **case.feeds[-1])

    def report_counts(self) -> None:
        print()
        for note, count in sorted(self.notes.items()):
            print(f"{count:7} {note}")
        if self.traced:
            print(f"\nPasses that fired, in {self.traced} of the graphs:")
            print(
                textwrap.fill(", ".join(f"{name}={self.fired[name]}" for name in PASSES), 120, break_on_hyphens=False)
            )


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/differential", description=__doc__)
    parser.add_argument("--count", type=int, default=2000, help="the number of valid graphs (%(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="that of the first graph; each has the next (%(default)s)")
    parser.add_argument("--trace", type=int, default=50, metavar="N", help="count the passes of every Nth graph")
    parser.add_argument("--save", type=Path, metavar="FOLDER", help="write each shrunk finding as .onnx and .npz")
    options = parser.parse_args()

    campaign = Campaign()
    seed = options.seed
    try:
        while campaign.graphs < options.count:
            campaign.try_seed(seed, options.trace > 0 and seed % options.trace == 0)
            seed += 1
    except KeyboardInterrupt:
        campaign.worker = Worker()
    for kind in sorted(campaign.findings):
        campaign.report_finding(kind, options.save)
    campaign.worker.close()
    campaign.report_counts()
    failures = sum(map(len, campaign.findings.values()))
    seconds = sum(os.times()[:4])
    print(
        f"\n{campaign.graphs} graphs of seeds {options.seed} to {seed - 1}, {seconds:.0f} s of CPU: {failures} differ"
    )
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
