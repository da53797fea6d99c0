"""Branches, loops and recurrent cells."""

import numpy as np

from differential.builder import Builder
from differential.graph import BOOL
from differential.operators import Piece
from differential.patterns.arithmetic import activation, elementwise_steps
from differential.patterns.products import linear


def _steps(b: Builder, x: str, shape: tuple[int, ...]) -> str:
    """Something that keeps the shape."""
    if shape[-1] > 65 or b.chance():
        return elementwise_steps(b, x, shape, b.between(0, 3))
    return activation(b, b.add(linear(b, x, shape[-1], shape[-1]), b.weight(shape[-1])))


def _branch(b: Builder) -> str:
    shape = b.shape(x := b.tensor(1, 3))
    if b.chance():
        condition = b.operand([], BOOL)
    else:
        condition = b.op("Greater", b.op("Gather", b.op("Shape", x), np.array(0)), np.array(b.between(0, 3)))
    first = b.body(lambda: [_steps(b, x, shape)])
    second = b.body(lambda: [_steps(b, x, shape) if b.chance(0.7) else b.op("Concat", x, x, axis=0)])
    return b.op("If", condition, then_branch=first, else_branch=second)


def _loop_inputs(b: Builder, *states: str) -> list[str]:
    examples = [np.array(0), np.array(True), *map(b.value, states)]
    return [b.assume(b.name("i"), example) for example in examples]


def _loop(b: Builder) -> str:
    shape = b.shape(x := b.tensor(1, 3))
    trip, going, state = inputs = _loop_inputs(b, x)
    grows = b.chance(0.2)

    def step() -> list[str]:
        y = b.op("Concat", state, x, axis=0) if grows else _steps(b, state, shape)
        return [going if b.chance(0.7) else b.op("Less", trip, np.array(1)), y, b.op("Neg", x if grows else y)]

    trips = b.pick(b.constant, b.given)(np.array(b.pick(1, 2, 3)))
    return b.pick(*b.ops("Loop", 2, trips, np.array(True), x, body=b.body(step, *inputs)))


def _cell(b: Builder, kind: str, x: str, states: list[str], depth: int, size: int) -> list[str]:
    def product(operand: str, rows: int, gates: int = 1) -> str:
        return b.op("MatMul", operand, b.weight(rows, gates * size, depth=rows))

    def gate_sum(state: str, gates: int = 1) -> str:
        return b.add(b.add(product(x, depth, gates), product(state, size, gates)), b.weight(gates * size))

    hidden = states[0]
    if kind == "RNN":
        return [b.op(b.pick("Tanh", "Relu"), gate_sum(hidden))]
    if kind == "LSTM":
        enter, forget, candidate, leave = b.ops("Split", 4, gate_sum(hidden, 4), axis=1, num_outputs=4)
        kept = b.mul(b.op("Sigmoid", forget), states[1])
        memory = b.add(kept, b.mul(b.op("Sigmoid", enter), b.op("Tanh", candidate)))
        return [b.mul(b.op("Sigmoid", leave), b.op("Tanh", memory)), memory]
    update, reset = (b.op("Sigmoid", gate_sum(hidden)) for _ in range(2))
    if b.chance():
        candidate = gate_sum(b.mul(reset, hidden))
    else:
        candidate = b.add(product(x, depth), b.mul(reset, b.add(product(hidden, size), b.weight(size))))
    return [b.add(b.mul(update, hidden), b.mul(b.op("Sub", 1, update), b.op("Tanh", candidate)))]


def _looped_cell(b: Builder) -> str:
    """A recurrent layer as Keras writes it."""
    kind, steps, batch, depth, size = (
        b.pick("RNN", "GRU", "LSTM"),
        b.free(b.pick(1, 4)),
        b.batch(),
        b.width(),
        b.width(),
    )
    x = b.input([steps, batch, depth])
    first = [b.input([batch, size]) for _ in range(1 + (kind == "LSTM"))]
    trip, going, *states = inputs = _loop_inputs(b, *first)
    body = b.body(lambda: [going, *_cell(b, kind, b.op("Gather", x, trip, axis=0), states, depth, size)], *inputs)
    trips = b.op("Gather", b.op("Shape", x), np.array(0))
    return b.ops("Loop", len(first), trips, np.array(True), *first, body=body)[0]


def _recurrent(b: Builder) -> str:
    op, gates = b.pick(("RNN", 1), ("GRU", 3), ("LSTM", 4))
    direction = b.pick("forward", "reverse", "bidirectional")
    ways, steps, batch, depth, size = (
        1 + (direction == "bidirectional"),
        b.between(1, 5),
        b.batch(),
        b.width(),
        b.width(),
    )
    operands = [
        b.input([steps, batch, depth]),
        b.weight(ways, gates * size, depth, depth=depth),
        b.weight(ways, gates * size, size, depth=size),
        b.weight(ways, 2 * gates * size) if b.chance() else "",
        b.given(b.numbers.integers(1, steps + 1, batch).astype(np.int32)) if b.chance(0.3) else "",
        b.input([ways, batch, size]) if b.chance() else "",
    ]
    resets = b.pick(0, 1) if op == "GRU" else None
    return b.ops(op, 2, *operands, hidden_size=size, direction=direction, linear_before_reset=resets)[0]


PATTERNS: list[Piece] = [_branch, _loop, _looped_cell, _recurrent]
