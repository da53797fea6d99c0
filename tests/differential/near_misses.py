"""Small changes that turn any pattern into something that only looks like it. Some make the graph invalid."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from differential.builder import Builder
from differential.graph import F16, F32, FLOATS, I8, U8, Node, onnx_type

Change = Callable[[Builder, Node, list[str]], Sequence[Node] | None]
"""Takes a node and the values before it. Gives what replaces the node, or None if it does not apply."""

_FAMILIES = [
    "Add Sub Mul Div Max Min",
    "Relu Sigmoid Tanh Erf Softplus Neg Abs Sqrt Reciprocal Identity",
    "Softmax LogSoftmax",
    "ReduceMean ReduceSum ReduceMax ReduceSumSquare",
    "GlobalAveragePool GlobalMaxPool",
]
_SIBLINGS = {op: family.split() for family in _FAMILIES for op in family.split()}


def _with_input(node: Node, index: int, name: str) -> Node:
    return replace(node, inputs=(*node.inputs[:index], name, *node.inputs[index + 1 :]))


def _constant_input(b: Builder, node: Node) -> int | None:
    indices = [index for index, name in enumerate(node.inputs) if name in b.weights]
    return b.pick(*indices) if indices else None


def _other_operator(b: Builder, node: Node, earlier: list[str]) -> Sequence[Node] | None:
    return [replace(node, op=b.pick(*_SIBLINGS[node.op]))] if node.op in _SIBLINGS else None


def _other_order(b: Builder, node: Node, earlier: list[str]) -> Sequence[Node] | None:
    if node.op == "Where":
        return [replace(node, inputs=(node.inputs[0], node.inputs[2], node.inputs[1]))]
    takes_alike = node.op in _SIBLINGS["Add"] or node.op in ("Pow", "Concat")
    return [replace(node, inputs=node.inputs[::-1])] if takes_alike else None


def _other_operand(b: Builder, node: Node, earlier: list[str]) -> Sequence[Node] | None:
    if node.op not in _SIBLINGS or not earlier:
        return None
    return [
        _with_input(node, b.between(0, len(node.inputs) - 1) * (node.op in _SIBLINGS["Add"]), b.pick(*earlier[-4:]))
    ]


def _other_attribute(b: Builder, node: Node, earlier: list[str]) -> Sequence[Node] | None:
    keys = [key for key in ("axis", "perm", "keepdims", "alpha", "epsilon", "pads", "transB") if key in node.attributes]
    if not keys:
        return None
    key = b.pick(*keys)
    value = node.attributes[key]
    if key == "perm":
        value = b.permutation(len(value))
    elif key == "pads":
        value = value[::-1]
    elif key == "axis":
        value = b.axis(3)
    else:
        value = 1 - value if isinstance(value, int) else value * 1.5
    return [replace(node, attributes={**node.attributes, key: value})]


def _other_constant(b: Builder, node: Node, earlier: list[str]) -> Sequence[Node] | None:
    if (index := _constant_input(b, node)) is None:
        return None
    array = b.weights[node.inputs[index]].copy()
    if array.size == 0 or array.dtype.kind not in "fiu":
        return None
    place = b.random.randrange(array.size)
    if array.dtype not in FLOATS:
        array.flat[place] += np.array(b.pick(1, -1)).astype(array.dtype)
    elif "Linear" in node.op or node.op == "Resize":  # A scale is positive.
        array.flat[place] *= b.pick(0.5, 1.01, 2)
    else:
        array.flat[place] *= b.pick(0, -1, 1.001, 1.05, 2)
    return [_with_input(node, index, b.constant(array))]


def _other_broadcast(b: Builder, node: Node, earlier: list[str]) -> Sequence[Node] | None:
    if node.op not in (*_SIBLINGS["Add"], "Pow", "Where") or (index := _constant_input(b, node)) is None:
        return None
    array = b.weights[node.inputs[index]]
    shapes = [(*array.shape, 1), array.shape[::-1], (1,) * b.between(1, 4) + array.shape, (array.size,)]
    array = array.reshape(b.pick(*shapes))
    return [_with_input(node, index, b.constant(np.stack([array, array]) if b.chance(0.2) else array))]


def _constant_as_input(b: Builder, node: Node, earlier: list[str]) -> Sequence[Node] | None:
    if (index := _constant_input(b, node)) is None or (array := b.weights[node.inputs[index]]).dtype.kind == "V":
        return None
    return [_with_input(node, index, b.given(array))]


def _other_code_type(b: Builder, node: Node, earlier: list[str]) -> Sequence[Node] | None:
    """Gives the same numbers from signed codes that were unsigned, or the other way round."""
    if node.op != "DequantizeLinear" or len(node.inputs) < 3 or not {*node.inputs} <= b.weights.keys():
        return None
    codes, _, zero = (b.weights[name] for name in node.inputs)
    if codes.dtype not in (I8, U8):
        return None
    other = I8 if codes.dtype == U8 else U8
    codes_name, zero_name = (
        b.constant(np.asarray(array.astype(np.uint8) ^ 128).view(other)) for array in (codes, zero)
    )
    return [replace(node, inputs=(codes_name, node.inputs[1], zero_name))]


def _rounded_result(b: Builder, node: Node, earlier: list[str]) -> Sequence[Node] | None:
    if node.op not in (*_SIBLINGS, "MatMul", "Conv"):
        return None
    exact, other = b.name(), b.name()
    cast = Node("Cast", (exact,), (other,), {"to": onnx_type(F16 if b.dtype == F32 else F32)})
    return [replace(node, outputs=(exact,)), cast, Node("CastLike", (other, node.inputs[0]), node.outputs)]


_CHANGES: list[Change] = [
    _other_operator,
    _other_order,
    _other_operand,
    _other_attribute,
    _other_constant,
    _other_constant,
    _other_broadcast,
    _constant_as_input,
    _other_code_type,
    _rounded_result,
]


def perturb(b: Builder, nodes: Sequence[Node]) -> Sequence[Node]:
    """The nodes, with one change if one is found to apply."""
    for _ in range(8):
        index = b.between(0, len(nodes) - 1)
        node = nodes[index]
        if node.bodies:
            key = b.pick(*node.bodies)
            body = replace(node.bodies[key], nodes=perturb(b, node.bodies[key].nodes))
            changed: Sequence[Node] | None = [replace(node, attributes={**node.attributes, key: body})]
        else:
            changed = b.pick(*_CHANGES)(b, node, [before.outputs[0] for before in nodes[:index]])
        if changed:
            return [*nodes[:index], *changed, *nodes[index + 1 :]]
    return nodes
