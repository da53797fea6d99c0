"""A template for each pattern that the optimizer knows. Each adds its nodes, and returns its result."""

from differential.builder import Builder
from differential.operators import Piece
from differential.patterns import arithmetic, attention, control, images, products, quantized

_PATTERNS: list[Piece] = [
    pattern for module in (arithmetic, attention, control, images, products, quantized) for pattern in module.PATTERNS
]


def any_pattern(b: Builder) -> str:
    return b.pick(*_PATTERNS)(b)
