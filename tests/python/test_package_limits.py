"""Limits, timeouts and Ctrl-C in Python."""

import signal

import numpy as np
import pytest

import tinfer
from conftest import make_model, node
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


@pytest.mark.parametrize(
    "load",
    [
        lambda model, seconds: tinfer.InferenceSession(model, load_timeout_seconds=seconds),
        lambda model, seconds: tinfer.inspect(model, timeout_seconds=seconds),
        lambda model, seconds: tinfer.infer_shapes(model, timeout_seconds=seconds),
    ],
    ids=["session", "inspect", "infer_shapes"],
)
def test_timeout_of_loading(load):
    def chain(length):
        return make_model([node("Sin", f"v{index}", f"v{index + 1}") for index in range(length)], {"v0": X})

    with pytest.raises(tinfer.LimitError, match="timeout"):
        load(chain(20000), 1e-9)
    with pytest.raises(tinfer.UsageError, match="is -1 seconds, expected 0 or more"):
        load(chain(2), -1)
    with pytest.raises(tinfer.UsageError, match="expected a number of seconds"):
        load(chain(2), "soon")
    load(chain(2000), 600)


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
