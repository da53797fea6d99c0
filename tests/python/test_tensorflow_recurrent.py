"""Keras's loops over recurrent cells become operators. The fixtures come from make_recurrent.py."""

import pytest

from conftest import FIXTURES, assert_close, check_fixture, fixture_arrays, optimized_ops, run

CELLS = {"Loop", "RNN", "GRU", "LSTM"}


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("recurrent_keras3.pb", ["GRU", "GRU", "LSTM", "Loop"]),
        ("recurrent_keras2.pb", ["GRU", "GRU", "LSTM", "Loop"]),
        ("recurrent.tflite", ["GRU", "LSTM", "RNN"]),
        ("recurrent_loops.pb", ["Loop", "Loop"]),
    ],
)
def test_cells(model, expected):
    check_fixture(model)
    assert sorted(op for op in optimized_ops(FIXTURES / model) if op in CELLS) == expected


@pytest.mark.parametrize("model", ["recurrent_keras3.pb", "recurrent_keras2.pb"])
def test_initial_state_with_the_batch_of_the_sequence(model):
    """Under a symbol of its own, as above, the state's batch might broadcast, and so its layer stays a loop."""
    flags = ["--shape", "x=B,T,4", "--shape", "h=B,3"]
    assert "Loop" not in optimized_ops(FIXTURES / model, *flags)
    inputs, expected = fixture_arrays(model)
    for name, array in run(FIXTURES / model, inputs, *flags).items():
        assert_close(array, expected[name], what=name)
