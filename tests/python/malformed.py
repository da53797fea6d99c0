"""What the tables of malformed ONNX, TensorFlow and TFLite models share."""

import numpy as np

from conftest import cli

HUGE = 2**62


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


IMAGE, MATRIX, ONE = ones(1, 4, 4, 4), ones(3, 4), np.float32(1)


def case_name(case):
    op, inputs, attributes = case[:3]
    small = [np.ravel(array).tolist() for array in inputs if array is not None and array.size <= 4]
    return f"{op} {small} {attributes}"


def assert_refused(model, *parts, inputs=None):
    """A run of the file fails as invalid or over a limit, and the first line of the error has its name and `parts`."""
    arguments = []
    if inputs:
        arguments = [model.with_name("inputs.npz")]
        np.savez(*arguments, **inputs)
    process = cli("run", model, *arguments, "--timeout", 60, status=None)
    message = process.stderr.partition("\n")[0]
    assert process.returncode in (3, 5) and "timeout" not in message, process.stdout + process.stderr
    assert str(model) in message, message
    for part in parts:
        assert part in message.replace(str(model), ""), message
