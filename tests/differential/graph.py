"""A graph with its inputs, in a form that is cheap to build and to edit."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import ml_dtypes
import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

Array = NDArray[Any]
Arrays = dict[str, Array]
Sizes = tuple[int | str, ...]

F16, F32, F64, BF16 = map(np.dtype, (np.float16, np.float32, np.float64, ml_dtypes.bfloat16))
I8, U8, I32, I64, BOOL = map(np.dtype, (np.int8, np.uint8, np.int32, np.int64, np.bool_))
HALVES = (F16, BF16)
FLOATS = (F32, F64, *HALVES)

_OPSETS = [helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)]
_PACKED = tuple(map(np.dtype, (ml_dtypes.int4, ml_dtypes.uint4)))

onnx_type = helper.np_dtype_to_tensor_dtype


@dataclass(frozen=True, eq=False)
class Node:
    op: str
    """After its domain and a dot, if that is not the default one."""
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def bodies(self) -> dict[str, "Body"]:
        return {key: value for key, value in self.attributes.items() if isinstance(value, Body)}

    @cached_property
    def reads(self) -> list[str]:
        """Its inputs, and what its subgraphs capture."""
        captured = [name for body in self.bodies.values() for name in body.captures()]
        return list(dict.fromkeys(name for name in (*self.inputs, *captured) if name))

    @cached_property
    def proto(self) -> onnx.NodeProto:
        domain, _, op = self.op.rpartition(".")
        proto = onnx.NodeProto(op_type=op, domain=domain, input=self.inputs, output=self.outputs, name=self.outputs[0])
        for key, value in self.attributes.items():
            if type(value) is int:  # The usual kinds go round the helper, which is slow.
                proto.attribute.add(name=key, type=onnx.AttributeProto.INT, i=value)
            elif type(value) is list and all(type(item) is int for item in value):
                proto.attribute.add(name=key, type=onnx.AttributeProto.INTS, ints=value)
            else:
                proto.attribute.append(helper.make_attribute(key, value.proto() if key in self.bodies else value))
        return proto

    def reading(self, names: Mapping[str, str]) -> "Node":
        """The same node, with other names for what it reads."""
        bodies = {key: replace(body, nodes=[n.reading(names) for n in body.nodes]) for key, body in self.bodies.items()}
        inputs = tuple(names.get(name, name) for name in self.inputs)
        return Node(self.op, inputs, self.outputs, {**self.attributes, **bodies})

    def __str__(self) -> str:
        arguments = [*self.inputs, *(f"{key}={value}" for key, value in self.attributes.items())]
        return f"{', '.join(self.outputs)} = {self.op}({', '.join(arguments)})"


@dataclass(frozen=True)
class Body:
    """A subgraph. Its constants belong to the outermost graph."""

    nodes: Sequence[Node]
    outputs: Sequence[str]
    inputs: Mapping[str, tuple[np.dtype[Any], int]] = field(default_factory=dict)
    """The dtype and the rank of each."""

    def captures(self) -> list[str]:
        own = {*self.inputs, *(name for node in self.nodes for name in node.outputs)}
        return [name for node in self.nodes for name in node.reads if name not in own]

    def proto(self) -> onnx.GraphProto:
        graph = _graph(self.nodes, self.outputs)
        for name, (dtype, rank) in self.inputs.items():
            graph.input.append(helper.make_tensor_value_info(name, onnx_type(dtype), [None] * rank))
        return graph

    def __str__(self) -> str:
        return f"({', '.join(self.inputs)}) {{ {'; '.join(map(str, self.nodes))} }} -> {', '.join(self.outputs)}"


def _graph(nodes: Iterable[Node], outputs: Iterable[str]) -> onnx.GraphProto:
    graph = onnx.GraphProto(name="graph", node=[node.proto for node in nodes])
    for name in outputs:
        graph.output.add(name=name)
    return graph


@dataclass(frozen=True)
class Case:
    nodes: Sequence[Node]
    outputs: Sequence[str]
    weights: Arrays
    feeds: Sequence[Arrays]
    """The inputs of each run."""
    declared: Mapping[str, Sizes] = field(default_factory=dict)
    """The shapes of those inputs that have symbols."""
    threads: int = 1
    """If more than 1, the graph also runs on so many."""

    @cached_property
    def values(self) -> list[str]:
        return [name for node in self.nodes for name in node.outputs]

    @cached_property
    def _without_outputs(self) -> bytes:
        model = onnx.ModelProto(ir_version=11, opset_import=_OPSETS, graph=_graph(self.nodes, ()))
        for name, array in self.feeds[0].items():
            tensor = model.graph.input.add(name=name).type.tensor_type
            tensor.elem_type = onnx_type(array.dtype)
            tensor.shape.SetInParent()
            for size in self.declared.get(name, array.shape):
                tensor.shape.dim.add(dim_param=size) if isinstance(size, str) else tensor.shape.dim.add(dim_value=size)
        for name, array in self.weights.items():
            if array.dtype in _PACKED:
                model.graph.initializer.append(numpy_helper.from_array(array, name))
            else:
                kind = onnx_type(array.dtype)
                model.graph.initializer.add(name=name, data_type=kind, dims=array.shape, raw_data=array.tobytes())
        return bytes(model.SerializeToString())

    def op_of(self, name: str) -> str:
        return next((node.op for node in self.nodes if name in node.outputs), "an input")

    def model(self, outputs: Iterable[str] | None = None) -> bytes:
        """The ONNX file, with the case's own outputs or others."""
        # Protocol buffers that follow each other are merged.
        ending = onnx.ModelProto(graph=_graph((), self.outputs if outputs is None else outputs))
        return self._without_outputs + bytes(ending.SerializeToString())

    def pruned(self) -> "Case":
        """Without whatever no output needs."""
        needed, nodes = set(self.outputs), []
        for node in reversed(self.nodes):
            if not needed.isdisjoint(node.outputs):
                nodes.append(node)
                needed.update(node.reads)

        def kept(arrays: Arrays) -> Arrays:
            return {name: array for name, array in arrays.items() if name in needed}

        return replace(self, nodes=nodes[::-1], weights=kept(self.weights), feeds=list(map(kept, self.feeds)))

    def __str__(self) -> str:
        lines = [
            f"input {name}: {_describe(array)}" + (f" as {list(self.declared[name])}" if name in self.declared else "")
            for feed in self.feeds
            for name, array in feed.items()
        ]
        lines += [f"const {name}: {_describe(array)}" for name, array in self.weights.items()]
        return "\n".join([*lines, *map(str, self.nodes), f"return {', '.join(self.outputs)}"])


def _describe(array: Array) -> str:
    numbers = array.astype(np.float64).ravel()
    finite = numbers[np.isfinite(numbers)]
    if array.size <= 8:
        content = " ".join(f"{number:.7g}" for number in numbers)
    else:
        content = f"{finite.min():.3g} to {finite.max():.3g}" if finite.size else ""
        content += "".join(f" {number}" for number in np.unique(numbers[~np.isfinite(numbers)]))
    return f"{array.dtype}{list(array.shape)} {content}"


def alone(nodes: Sequence[Node], values: Arrays, weights: Arrays) -> Case:
    """Some nodes as a graph of their own, whose inputs come from `values`."""
    outputs = [name for node in nodes for name in node.outputs]
    reads = Body(nodes, outputs).captures()
    feed = {name: values[name] for name in reads if name not in weights}
    return Case(nodes, outputs, {name: weights[name] for name in reads if name in weights}, [feed])
