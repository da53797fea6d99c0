"""Limits, timeouts and Ctrl-C in Python."""

import signal

import numpy as np
import pytest

import tinfer
from test_limits import X, endless_loop, expanded


def test_a_session_runs_again_once_a_limit_is_raised():
    session = tinfer.InferenceSession(expanded(1000))
    usual = tinfer.get_limits()["tensor_bytes"]
    tinfer.set_limit("tensor_bytes", 100)
    try:
        with pytest.raises(tinfer.LimitError, match="tensor_bytes=100"):
            session.run(None, {"x": np.float32([0])})
    finally:
        tinfer.set_limit("tensor_bytes", usual)
    assert session.run(None, {"x": np.float32([0])})[0] == 0


@pytest.mark.parametrize(("name", "value"), [("patience", 1), ("rank", 17), ("rank", -1)])
def test_bad_settings(name, value):
    with pytest.raises(tinfer.UsageError):
        tinfer.set_limit(name, value)


def test_timeout():
    options = tinfer.RunOptions()
    options.timeout_seconds = 0.05
    with pytest.raises(tinfer.LimitError, match="timeout"):
        tinfer.InferenceSession(endless_loop()).run(None, {"x": X}, options)


def test_ctrl_c_stops_a_run():
    session = tinfer.InferenceSession(endless_loop())
    usual = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        for _ in range(2):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.1)
            with pytest.raises(KeyboardInterrupt):
                session.run(None, {"x": X})
    finally:
        signal.signal(signal.SIGVTALRM, usual)
