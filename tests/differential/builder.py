"""What the generators of graphs are written with."""

import math
import random
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import ml_dtypes
import numpy as np

from differential.engines import Tinfer
from differential.graph import BF16, BOOL, F16, F32, F64, FLOATS, Array, Arrays, Body, Node, Sizes, alone

Choice = TypeVar("Choice")
DType = np.dtype[Any]
Shape = Sequence[int]
Operand = str | float | list[int] | Array
"""The name of a value, or a constant: a number of the graph's float type, a list of int64, or an array."""

_LARGEST_OPERAND = 20_000


class Builder:
    """Holds a growing graph and its first inputs. A value is computed, on the plain kernels, if it is asked for."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.nodes: list[Node] = []
        self.weights: Arrays = {}
        self.feed: Arrays = {}
        self.declared: dict[str, Sizes] = {}
        self.second_sizes: dict[str, int] = {}
        self.last = ""
        """The result of the piece before."""
        self.dtype: DType = self.random.choices((F32, F16, F64, BF16), (80, 14, 4, 2))[0]
        self.flavour = self.random.choices(("ordinary", "special", "scaled"), (70, 15, 15))[0]
        self.is_large = self.chance(0.12)
        self._is_symbolic = self.chance(0.35)
        self._known: Arrays = {}
        self._names = 0

    # Choices.

    def chance(self, probability: float = 0.5) -> bool:
        return self.random.random() < probability

    def pick(self, *choices: Choice) -> Choice:
        return choices[int(self.random.random() * len(choices))]

    def one_of(self, *spellings: Callable[[], str]) -> str:
        return self.pick(*spellings)()

    def between(self, low: int, high: int) -> int:
        return low + int(self.random.random() * (high - low + 1))

    def axis(self, rank: int) -> int:
        return self.between(-rank, rank - 1)

    def permutation(self, count: int) -> list[int]:
        return self.random.sample(range(count), count)

    def width(self) -> int:
        """A number of channels or columns: around the widths of vectors and panels."""
        return self.pick(16, 17, 32, 32, 48, 64, 65, 96) if self.is_large else self.pick(1, 2, 3, 4, 5, 8, 12, 16, 24)

    def free(self, size: int) -> int:
        """Lets the axes of this size in later inputs be a symbol, which has another size in the second run."""
        if self._is_symbolic and size > 1 and self.chance(0.7):
            self.second_sizes.setdefault(f"S{size}", self.pick(0, 1, size - 1, size + 1, size + 3, 2 * size))
        return size

    def batch(self) -> int:
        return 0 if self.chance(0.015) else self.free(self.pick(1, 1, 2, 3))

    def any_shape(self, rank: int) -> list[int]:
        shape = [0 if self.chance(0.03) else self.free(self.pick(1, 1, 2, 3, 4, 5, 7)) for _ in range(rank)]
        if rank and self.chance(0.8 if self.is_large else 0.15):
            shape[self.pick(-1, self.axis(rank))] = self.pick(16, 17, 33, 64, 130, 3000 // max(1, math.prod(shape)) + 1)
        return shape

    def broadcast_shape(self, shape: Shape) -> list[int]:
        if self.chance(0.4):
            return list(shape)
        return [size if self.chance(0.6) else 1 for size in shape[self.between(0, len(shape)) :]]

    # Numbers.

    def array(self, shape: Shape, dtype: DType | None = None, scale: float = 1, oddness: float = 0.6) -> Array:
        """`oddness` is the chance that it has the graph's special or badly scaled values."""
        dtype = dtype or self.dtype
        if dtype == BOOL:
            return np.asarray(self.numbers.random(shape) < 0.6)
        if dtype not in FLOATS:
            limits = ml_dtypes.iinfo(dtype)  # type: ignore[no-untyped-call]
            low, high = (limits.min, limits.max) if limits.bits <= 8 else (max(limits.min, -9), 9)
            return np.asarray(self.numbers.integers(low, high + 1, shape)).astype(dtype)
        array = np.asarray(self.numbers.standard_normal(shape, np.float32) * np.float32(scale))
        if self.flavour != "ordinary" and array.size and self.chance(oddness):
            self._spoil(array.reshape(-1), 2 if dtype == F16 else 6)
        return array.astype(dtype, copy=False)

    def _spoil(self, numbers: Array, decades: int) -> None:
        factor = 10.0 ** self.between(1, decades)
        if self.flavour == "special":
            for _ in range(self.between(1, 3)):
                numbers[self.random.randrange(numbers.size)] = self.pick(np.nan, np.inf, -np.inf, 0.0, -0.0)
        elif self.chance():
            numbers *= self.pick(factor, 1 / factor)
        elif self.chance():
            numbers += min(factor, 1e4)
        else:
            numbers[self.random.randrange(numbers.size)] *= factor

    # Values.

    def name(self, prefix: str = "v") -> str:
        self._names += 1
        return f"{prefix}{self._names}"

    def assume(self, name: str, array: Array) -> str:
        """Gives an example of a value that no node computes, such as the input of a subgraph."""
        self._known[name] = array
        return name

    def constant(self, array: Array) -> str:
        name = self.name("c")
        self.weights[name] = array
        return self.assume(name, array)

    def given(self, array: Array) -> str:
        """An input with this value."""
        name = self.name("x")
        self.feed[name] = array
        return self.assume(name, array)

    def input(self, shape: Shape, dtype: DType | None = None) -> str:
        name = self.given(self.array(shape, dtype))
        sizes = tuple(f"S{size}" if f"S{size}" in self.second_sizes else size for size in shape)
        if sizes != tuple(shape):
            self.declared[name] = sizes
        return name

    def weight(self, *shape: int, depth: int = 1, dtype: DType | None = None) -> str:
        """Scaled so that a sum over `depth` of them keeps the size of its operand."""
        return self.constant(self.array(shape, dtype, max(depth, 1) ** -0.5, oddness=0.08))

    def positive(self, *shape: int) -> str:
        return self.constant(np.asarray(self.numbers.uniform(0.3, 2, shape)).astype(self.dtype))

    def operand(self, shape: Shape, dtype: DType | None = None) -> str:
        """An input or a constant."""
        return self.input(shape, dtype) if self.chance() else self.weight(*shape, dtype=dtype)

    def start(self, ranks: Sequence[int], fresh: Callable[[], Shape], dtypes: Sequence[DType] = ()) -> str:
        """The result of the piece before if it suits, or else an input. By default it has the graph's float type."""
        if self.last:
            array = self.value(self.last)
            if array.ndim in ranks and array.size <= _LARGEST_OPERAND and array.dtype in (dtypes or [self.dtype]):
                return self.last
        usual = not dtypes or (self.dtype in dtypes and self.chance(0.6))
        return self.input(fresh(), self.dtype if usual else self.pick(*dtypes))

    def tensor(self, least_rank: int = 0, most_rank: int = 5, dtypes: Sequence[DType] = ()) -> str:
        ranks = range(least_rank, most_rank + 1)
        return self.start(ranks, lambda: self.any_shape(self.pick(*ranks)), dtypes)

    def value(self, name: str) -> Array:
        if name not in self._known:
            case = alone([node for node in self.nodes if node.outputs[0] not in self._known], self._known, self.weights)
            self._known |= Tinfer(case, case.outputs).run(case.feeds[0])
        return self._known[name]

    def shape(self, name: str) -> tuple[int, ...]:
        return self.value(name).shape

    # Nodes.

    def _operand_name(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        if isinstance(operand, list):
            return self.constant(np.array(operand, np.int64))
        return self.constant(np.array(operand, self.dtype) if type(operand) in (int, float) else np.asarray(operand))

    def ops(self, op: str, count: int, *operands: Operand, **attributes: Any) -> tuple[str, ...]:
        """Adds a node with `count` outputs. An attribute that is None is left out."""
        stated = {key: value for key, value in attributes.items() if value is not None}
        node = Node(op, tuple(map(self._operand_name, operands)), tuple(self.name() for _ in range(count)), stated)
        self.nodes.append(node)
        return node.outputs

    def op(self, op: str, *operands: Operand, **attributes: Any) -> str:
        return self.ops(op, 1, *operands, **attributes)[0]

    def add(self, a: Operand, b: Operand) -> str:
        return self.op("Add", a, b) if self.chance(0.8) else self.op("Add", b, a)

    def mul(self, a: Operand, b: Operand) -> str:
        return self.op("Mul", a, b) if self.chance(0.8) else self.op("Mul", b, a)

    def body(self, build: Callable[[], Sequence[str]], *inputs: str) -> Body:
        """The nodes that `build` adds, as a subgraph that gives what it returns."""
        first = len(self.nodes)
        outputs = [self.op("Identity", name) for name in build()]
        nodes, self.nodes[first:] = self.nodes[first:], []
        return Body(nodes, outputs, {name: (self._known[name].dtype, self._known[name].ndim) for name in inputs})
