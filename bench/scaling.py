"""How the time to dump, and to load and run, grows with the number of nodes. Linear growth shows as about 10x."""

import argparse
import os
import resource
import subprocess
import tempfile
from pathlib import Path

from large_graphs import GRAPHS

TINFER = Path(__file__).resolve().parents[1] / "build/tinfer"
COMMANDS = {"dump": ["dump"], "json": ["dump", "--json"], "run": ["run", "--random", "--threads", "1"]}
STACK_BYTES = 256 << 10


def cpu_seconds(command: list[str], model: Path, limit: int) -> float | str:
    """The CPU time of the whole process on a small stack, or why there is none."""

    def restrict() -> None:
        resource.setrlimit(resource.RLIMIT_STACK, (STACK_BYTES, STACK_BYTES))
        resource.setrlimit(resource.RLIMIT_CPU, (limit, limit))

    arguments = [str(TINFER), command[0], str(model), *command[1:]]
    process = subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, preexec_fn=restrict)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return usage.ru_utime + usage.ru_stime if status == 0 else f"status {process.returncode}"


def cell(small: float | str, large: float | str) -> str:
    if isinstance(small, str) or isinstance(large, str):
        return ", ".join(each if isinstance(each, str) else f"{each:.2f} s" for each in (small, large))
    return f"{large:.2f} s, {large / small:.0f}x"


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run scaling", description=__doc__)
    parser.add_argument("graphs", nargs="*", help="those whose names start with one of these; by default all")
    parser.add_argument("--nodes", type=int, default=100_000, help="compared with a tenth as many")
    parser.add_argument("--commands", nargs="+", choices=COMMANDS, default=list(COMMANDS))
    parser.add_argument("--limit", type=int, default=30, help="CPU seconds after which a command is killed")
    options = parser.parse_args()
    print("| graph |", " | ".join(options.commands), "|\n|" + " --- |" * (len(options.commands) + 1))
    with tempfile.TemporaryDirectory() as folder:
        models = {Path(folder, "small"): options.nodes // 10, Path(folder, "large"): options.nodes}
        for name, make in GRAPHS.items():
            if not name.startswith(tuple(options.graphs or [""])):
                continue
            for path, count in models.items():
                path.write_bytes(make(count))
            times = ([cpu_seconds(COMMANDS[key], path, options.limit) for path in models] for key in options.commands)
            print(f"| {name} |", " | ".join(cell(*pair) for pair in times), "|", flush=True)


if __name__ == "__main__":
    main()
