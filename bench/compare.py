"""Checks tinfer's outputs against ONNX Runtime's, then times it beside its peers. Prints Markdown tables."""

import argparse
import statistics
import sys
from importlib.metadata import version

from cold_start import onnxruntime_cold_start, tinfer_cold_start
from engines import PEERS, Engine, Tinfer
from harness import TOLERANCE, Table, add_timing_options, cpu_name, make_missing, print_ratios, take_turns, worst_error
from suite import PRETRAINED, SECOND_SET, SUITE, Case

PARTS = ("check", "latency", "cold")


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


def time_case(case: Case, threads: int, args: argparse.Namespace) -> list[float]:
    """The latency of tinfer, then of each peer."""
    peers = {name: PEERS[name](case, threads) for name in args.peers}
    for name, peer in peers.items():
        if (error := worst_error(peer, case)) > TOLERANCE:
            print(f"warning: {name} is off by {error:.1e} on {case.name}", file=sys.stderr)
    engines: list[Engine] = [Tinfer(case, threads, args.binary), *peers.values()]
    return take_turns([engine.latency_ms for engine in engines], args)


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
