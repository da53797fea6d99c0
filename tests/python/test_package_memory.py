"""Memory stays flat over runs whose shapes keep changing. TINFER_MEMORY_RUNS asks for more runs than the default."""

import ctypes
import gc
import os
import sys

import numpy as np
import pytest

import tinfer
from conftest import SANITIZED, make_model, node, subgraph

RUNS = int(os.environ.get("TINFER_MEMORY_RUNS", 20_000))
ROWS = {"x": (np.float32, ["N", "M"])}


class MallocInfo(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_size_t) for name in ("arena", "a", "b", "c", "mapped", "d", "e", "in_use", "f", "g")
    )


def usage():
    """Bytes from the C allocator, Python's own blocks, and resident bytes."""
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = MallocInfo
    gc.collect()
    if SANITIZED:
        # Its allocator holds freed blocks back, to catch their use, so resident bytes would tell nothing.
        allocated = ctypes.CFUNCTYPE(ctypes.c_size_t)(("__sanitizer_get_current_allocated_bytes", ctypes.CDLL(None)))
        return np.array([allocated(), sys.getallocatedblocks(), 0])
    with open("/proc/self/statm") as file:
        resident = int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return np.array([mallinfo().in_use + mallinfo().mapped, sys.getallocatedblocks(), resident])


def session_of(nodes, inputs=ROWS, **options):
    return tinfer.InferenceSession(make_model(nodes, inputs, **options).SerializeToString(), threads=1)


def running(*nodes, **options):
    session = session_of(list(nodes), **options)
    return lambda x: session.run(None, {"x": x})


def planned():
    return running(node("Transpose", "x", "t"), node("MatMul", "x t", "p"), node("Softmax", "p"))


def dynamic():
    return running(node("NonZero", "x", "n"), node("Cast", "n", "c", to=1), node("Neg", "c"))


def looping():
    nodes = [node("Identity", "go", "on"), node("Concat", "old x", "new", axis=0)]
    body = subgraph(nodes, "i go old", "on new")
    return running(node("Loop", ["trips", "", "x"], body=body), weights={"trips": 3})


def state():
    inputs = {"x": (np.float32, ["N", "M"]), "past": (np.float32, ["P"])}
    nodes = [node("Reshape", "x flat", "new"), node("Concat", "past new", "present", axis=0)]
    session = session_of(
        [*nodes, node("ReduceSum", "present")], inputs, outputs=["present", "y"], weights={"flat": [-1]}
    )
    stateful = tinfer.StatefulSession(session, {"present": "past"})

    def step(x):
        if len(x) % 8 == 0:
            stateful.reset_state()
        stateful.run(None, {"x": x})

    return step


def errors():
    run = running(node("Neg", "x", "n"), node("Gather", "n index"), weights={"index": [1000]})

    def fail(x):
        with pytest.raises(tinfer.InvalidError):
            run(x if len(x) % 2 else x[0])

    return fail


@pytest.mark.parametrize("prepare", [planned, dynamic, looping, state, errors])
def test_memory_stays_flat(prepare):
    run = prepare()

    def usage_after(first, count):
        for index in range(first, first + count):
            run(np.ones((1 + index % 101, 1 + index % 997 % 211), np.float32))
        # The same shapes come last each time, so that the same plans and blocks are held.
        for rows in range(128, 95, -1):
            run(np.ones((rows, 211), np.float32))
        return usage()

    before = usage_after(0, 1000)
    growth = usage_after(1000, RUNS) - before
    print(prepare.__name__, growth)
    # The allocators' own caches fill slowly. The smallest leak in each run would be over twice this.
    assert (growth < [256 << 10, 100, 8 << 20]).all(), growth
