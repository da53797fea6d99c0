"""Graphs of 100,000 nodes load, dump and run on a small stack. `bench/run scaling` times them."""

import json
import resource
import sys

import numpy as np
import pytest

from conftest import ROOT, assert_close, cli, random

sys.path.insert(0, str(ROOT / "bench"))
from large_graphs import GRAPHS

NODES = 100_000


def on_a_small_stack(*arguments):
    def restrict():
        resource.setrlimit(resource.RLIMIT_STACK, (512 << 10, 512 << 10))

    return cli(*arguments, preexec_fn=restrict).stdout


@pytest.mark.parametrize(
    ("graph", "count", "shape", "answer"),
    [
        ("chain-unsorted", NODES, (1, 4, 2, 2), lambda x: np.maximum(x, 0)),
        ("fan-concat-identity", NODES, (1, 4, 2, 2), lambda x: np.tile(x, (1, NODES, 1, 1))),
        ("tensorflow-chain", NODES, (2,), lambda x: np.maximum(x, 0)),
        # Each step nests the size's expression further.
        ("chain-growing", 2000, (1, 4, 2, 2), lambda x: x),
    ],
)
def test_a_large_graph(tmp_path, graph, count, shape, answer):
    model, x = tmp_path / "model", random(*shape)
    model.write_bytes(GRAPHS[graph](count))
    np.save(tmp_path / "x.npy", x)
    assert len(on_a_small_stack("dump", model).splitlines()) > count
    on_a_small_stack("run", model, tmp_path / "x.npy", "-o", tmp_path / "y.npy")
    assert_close(np.load(tmp_path / "y.npy"), answer(x))


def test_each_of_many_outputs_is_redirected(tmp_path):
    model = tmp_path / "model"
    model.write_bytes(GRAPHS["fan-outputs-identity"](NODES))
    outputs = json.loads(on_a_small_stack("run", model, "--random", "--json"))["outputs"]
    assert len(outputs) == NODES and all(output == outputs["v0"] for output in outputs.values())
