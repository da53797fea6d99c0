"""The time of one `run` from Python on one thread, in tinfer and in ONNX Runtime: `python_call.py MODEL INPUTS.npz`."""

import os
import statistics
import sys
import timeit
from functools import partial

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime

import tinfer

ROUNDS = 21
CALLS = 2000


def main(model: str, inputs: str) -> None:
    feed = dict(np.load(inputs))
    calls = {}
    for runtime in (tinfer, onnxruntime):
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 1
        calls[runtime.__name__] = partial(runtime.InferenceSession(model, options).run, None, feed)
    # In turns, so that a slow spell of the machine falls on both.
    rounds = [{name: timeit.timeit(call, number=CALLS) for name, call in calls.items()} for _ in range(ROUNDS)]
    for name in calls:
        print(f"{name}: {statistics.median(times[name] for times in rounds) / CALLS * 1e6:.2f} µs")


if __name__ == "__main__":
    main(*sys.argv[1:])
