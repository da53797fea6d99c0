"""Runs functions in a process of its own, so that a crash or a hang of any engine is only a result."""

import multiprocessing
import signal
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, TypeVar

import numpy as np

from differential import engines

Result = TypeVar("Result")

_CPU_SECONDS_A_CALL = 20


class Crash(Exception):
    def __init__(self, engine: str, exit_code: int) -> None:
        cause = signal.Signals(-exit_code).name if exit_code < 0 else f"exit status {exit_code}"
        super().__init__(f"{'hang' if cause == 'SIGPROF' else cause} in {engine}")
        self.is_ours = exit_code > 0 or engine in ("plain", "optimised")


def _serve(connection: Connection, other_end: Connection) -> None:
    other_end.close()
    np.seterr(all="ignore")
    while True:
        try:
            function, arguments = connection.recv()
        except EOFError:
            return
        signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS_A_CALL)
        connection.send(function(*arguments))


class Worker:
    def __init__(self) -> None:
        self._start()

    def _start(self) -> None:
        context = multiprocessing.get_context("fork")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, self._connection), daemon=True)
        self._process.start()
        theirs.close()

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        self._connection.send((function, arguments))
        try:
            result: Result = self._connection.recv()
        except EOFError:
            self.close()
            crash = Crash(engines.running.value.decode(), self._process.exitcode or 0)
            self._start()
            raise crash from None
        return result

    def close(self) -> None:
        self._connection.close()
        self._process.join()
