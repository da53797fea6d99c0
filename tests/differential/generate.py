"""Makes the graph of a seed: a few operators and patterns in a row, and then maybe a near-miss of that."""

import contextlib
import math
from collections.abc import Sequence

import tinfer
from differential.builder import Builder
from differential.graph import Arrays, Case, Node
from differential.near_misses import perturb
from differential.operators import Piece, any_operator
from differential.patterns import any_pattern
from differential.patterns.keras import keras_network

_WITH_PATTERNS: list[list[Piece]] = [[any_pattern] for _ in range(4)]
_WITH_PATTERNS += [[any_pattern, any_pattern], [any_pattern, any_operator], [any_operator, any_pattern]]
# Several axes may grow at once, and the nudged runs of a larger input would be taken for a hang.
_LARGEST_SECOND_INPUT = 500_000


def _feeds(b: Builder) -> list[Arrays]:
    shapes = {
        name: [b.second_sizes[size] if isinstance(size, str) else size for size in sizes]
        for name, sizes in b.declared.items()
    }
    if not shapes or max(map(math.prod, shapes.values())) > _LARGEST_SECOND_INPUT:
        return [b.feed]
    return [b.feed, b.feed | {name: b.array(shape, b.feed[name].dtype) for name, shape in shapes.items()}]


def generate(seed: int) -> Case:
    b = Builder(seed)
    pieces: list[Piece]
    if b.chance(0.04):
        pieces = [keras_network]
    elif b.chance(0.3):
        pieces = [any_operator] * b.between(1, 5)
    else:
        pieces = b.pick(*_WITH_PATTERNS)
    with contextlib.suppress(tinfer.Error):  # Whether tinfer was right to refuse is decided when the case is checked.
        for piece in pieces:
            b.last = piece(b)
    if not b.nodes:
        b.op("Identity", b.tensor())
    nodes: Sequence[Node] = b.nodes
    for _ in range(b.pick(0, 0, 0, 1, 1, 2)):
        nodes = perturb(b, nodes)

    # An extra output or reader must stop a fusion that would lose its value.
    inner = [name for node in nodes for name in node.outputs]
    extras = [b.pick(*inner) for _ in range(b.pick(0, 0, 0, 1, 1, 2))]
    b.nodes = list(nodes)
    extras = [name if b.chance() else b.op(b.pick("Identity", "Shape", "Neg"), name) for name in extras]
    read = {name for node in b.nodes for name in node.reads}
    ends = [node.outputs for node in nodes if read.isdisjoint(node.outputs)]
    outputs = [name for names in ends for name in names if name == names[0] or b.chance(0.8)]
    outputs = list(dict.fromkeys([*outputs, nodes[-1].outputs[0], *extras]))
    feeds = _feeds(b)
    # Little work stays on one thread however many there are.
    threads = b.pick(2, 3, 4, 7) if b.is_large or b.chance(0.1) else 1
    return Case(b.nodes, outputs, b.weights, feeds, b.declared, threads).pruned()
