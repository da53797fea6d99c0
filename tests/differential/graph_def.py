"""Writes a case as a TensorFlow GraphDef, for the spellings that ONNX has no operators for."""

import struct
from collections.abc import Iterable, Mapping

from differential.graph import BF16, F16, F32, F64, I32, I64, Case

_DTYPES = {F32: 1, F64: 2, I32: 3, I64: 9, BF16: 14, F16: 19}


def is_tensorflow(case: Case) -> bool:
    """Operators such as Mul and Relu need no prefix: they have the same name in both."""
    return any(node.op.startswith("tf.") for node in case.nodes)


def _varint(number: int) -> bytes:
    number &= 2**64 - 1
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _field(number: int, content: int | float | str | bytes) -> bytes:
    if isinstance(content, int):
        return _varint(number << 3) + _varint(content)
    if isinstance(content, float):
        return _varint(number << 3 | 5) + struct.pack("<f", content)
    content = content.encode() if isinstance(content, str) else content
    return _varint(number << 3 | 2) + _varint(len(content)) + content


def _shape(sizes: Iterable[int | str]) -> bytes:
    return b"".join(_field(2, _field(1, -1 if isinstance(size, str) else size)) for size in sizes)


def _attribute(value: bool | int | float | str | list[int]) -> bytes:
    if isinstance(value, list):
        return _field(1, b"".join(_field(3, item) for item in value))
    return _field({str: 2, int: 3, float: 4, bool: 5}[type(value)], value)


def _node(name: str, op: str, inputs: Iterable[str], attributes: Mapping[str, bytes]) -> bytes:
    entries = (_field(5, _field(1, key) + _field(2, value)) for key, value in attributes.items())
    return _field(1, b"".join([_field(1, name), _field(2, op), *(_field(3, source) for source in inputs), *entries]))


def graph_def(case: Case) -> bytes:
    nodes = []
    for name, array in case.feeds[0].items():
        shape = _field(7, _shape(case.declared.get(name, array.shape)))
        nodes.append(_node(name, "Placeholder", (), {"dtype": _field(6, _DTYPES[array.dtype]), "shape": shape}))
    for name, array in case.weights.items():
        tensor = _field(1, _DTYPES[array.dtype]) + _field(2, _shape(array.shape)) + _field(4, array.tobytes())
        nodes.append(_node(name, "Const", (), {"dtype": _field(6, _DTYPES[array.dtype]), "value": _field(8, tensor)}))
    for node in case.nodes:
        attributes = {key: _attribute(value) for key, value in node.attributes.items()}
        nodes.append(_node(node.outputs[0], node.op.removeprefix("tf."), node.inputs, attributes))
    return b"".join(nodes)
