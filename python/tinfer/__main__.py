"""The `tinfer` command, which is a program in this package."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    # Python ignores these, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.execv(Path(__file__).with_name("tinfer"), ["tinfer", *sys.argv[1:]])


if __name__ == "__main__":
    main()
