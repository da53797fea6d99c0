"""What a row of the operator benchmark is, and the helpers with which operator_table.py states one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from suite import Arrays

# An array is an input of the model. A Weight, a list or a number is a constant in it, and None is an absent input.
Operands = Sequence[Any]

generator = np.random.default_rng(0)


@dataclass(frozen=True)
class Row:
    """`build` makes a model and its inputs from `small` or from `large`; a tuple is passed as several arguments."""

    name: str
    build: Callable[..., tuple[onnx.ModelProto, Arrays]]
    small: Any
    large: Any
    tolerance: float = 1e-4


@dataclass(frozen=True)
class Weight:
    array: np.ndarray


def floats(*shape: int, dtype: Any = np.float32) -> np.ndarray:
    """Standard normal values."""
    return np.asarray(generator.standard_normal(shape, np.float32), dtype)


def uniform(*shape: int, low: float = 0.1, high: float = 1, dtype: Any = np.float32) -> np.ndarray:
    return np.asarray(generator.uniform(low, high, shape), dtype)


def integers(*shape: int, low: int = 0, high: int = 100, dtype: Any = np.int64) -> np.ndarray:
    """From `low` up to, but not including, `high`."""
    return np.asarray(generator.integers(low, high, shape), dtype)


def bools(*shape: int, share: float = 0.5) -> np.ndarray:
    return np.asarray(generator.random(shape) < share)


def weight(*shape: int, scale: float = 0.05) -> Weight:
    return Weight(floats(*shape) * np.float32(scale))


def make_model(nodes: list[onnx.NodeProto], inputs: Arrays, weights: Arrays, opset: int = 21) -> onnx.ModelProto:
    """Its outputs are those of the last node."""
    graph = helper.make_graph(
        nodes,
        "benchmark",
        [
            helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for n, x in inputs.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in nodes[-1].output if name],
        [numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    versions = {"": opset, "ai.onnx.ml": 3}
    opsets = [helper.make_opsetid(domain, versions.get(domain, 1)) for domain in {"", *(n.domain for n in nodes)}]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def as_constant(operand: Any) -> np.ndarray:
    """Python's integers become int64, and its floats float32."""
    if isinstance(operand, Weight):
        return operand.array
    array = np.asarray(operand)
    return array.astype(np.float32) if array.dtype == np.float64 else array


def op(
    name: str,
    operands: Callable[..., Operands],
    small: Any,
    large: Any,
    *,
    outputs: int = 1,
    opset: int = 21,
    tolerance: float = 1e-4,
    **attributes: Any,
) -> Row:
    """A row for one node, of the operator that is the first word of `name`. `domain` may be among the attributes."""

    def build(*size: Any) -> tuple[onnx.ModelProto, Arrays]:
        named = [("" if operand is None else f"x{index}", operand) for index, operand in enumerate(operands(*size))]
        inputs = {key: operand for key, operand in named if isinstance(operand, np.ndarray)}
        weights = {key: as_constant(operand) for key, operand in named if key and key not in inputs}
        results = [f"y{index}" for index in range(outputs)]
        node = helper.make_node(name.split()[0], [key for key, _ in named], results, **attributes)
        return make_model([node], inputs, weights, opset), inputs

    return Row(name, build, small, large, tolerance)
