"""Writes small GraphDefs and TFLite files without TensorFlow, so that they can hold what it would refuse to write."""

import json
import re
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fuzz.wire import field, varint

SCHEMA = Path(__file__).resolve().parents[1] / "src/loaders/tflite/tflite.fbs"
BUILTINS = re.findall(r"\w+", SCHEMA.read_text().partition("enum Builtin : int {")[2].partition("}")[0])
TENSORFLOW_TYPES = {"float32": 1, "float64": 2, "int32": 3, "int64": 9, "bool": 10, "bfloat16": 14, "float16": 19}
TFLITE_TYPES = {"float32": 0, "int32": 2, "int64": 4, "bool": 6, "int8": 9}

Json = dict[str, Any]


def text(number: int, content: str) -> bytes:
    return field(number, content.encode())


def integer(number: int, value: int) -> bytes:
    return varint(number << 3) + varint(value % 2**64)


def shape_proto(shape: Any) -> bytes:
    return b"".join(field(2, integer(1, size)) for size in shape)


def tensor_value(dtype: DTypeLike, shape: Any, elements: bytes) -> bytes:
    """`elements` are fields of a TensorProto."""
    return field(8, integer(1, TENSORFLOW_TYPES[np.dtype(dtype).name]) + field(2, shape_proto(shape)) + elements)


def placeholder_value(name: str) -> bytes:
    """Within a function, an attribute of its call."""
    return text(9, name)


def function_value(name: str, **attributes: Any) -> bytes:
    return field(10, text(1, name) + attribute_entries(2, attributes))


def attribute_value(value: Any) -> bytes:
    """Bytes are taken for an AttrValue already."""
    match value:
        case bytes():
            return value
        case str():
            return text(2, value)
        case int():
            return integer(3, value)
        case list():
            return field(1, b"".join(integer(3, each) for each in value))
        case type():
            return integer(6, TENSORFLOW_TYPES[np.dtype(value).name])
    return tensor_value(value.dtype, value.shape, field(4, value.tobytes()))


def attribute_entries(number: int, attributes: Json) -> bytes:
    return b"".join(field(number, text(1, key) + field(2, attribute_value(value))) for key, value in attributes.items())


def node_def(name: str, op: str, *inputs: str, **attributes: Any) -> bytes:
    return text(1, name) + text(2, op) + b"".join(text(3, each) for each in inputs) + attribute_entries(5, attributes)


def placeholder(name: str, example: Any, shape: Any = None) -> bytes:
    sizes = shape_proto(example.shape if shape is None else shape)
    return node_def(name, "Placeholder", dtype=example.dtype.type, shape=field(7, sizes))


def function_def(name: str, *nodes: bytes, result: str) -> bytes:
    """From the argument `a` to the output `b`."""
    signature = text(1, name) + field(2, text(1, "a")) + field(3, text(1, "b"))
    return field(1, signature) + b"".join(field(3, each) for each in nodes) + field(4, text(1, "b") + text(2, result))


ANY_FLOATS = node_def("x", "Placeholder", dtype=np.float32)


def graph_def(*nodes: bytes, inputs: Any = (ANY_FLOATS,), functions: Any = ()) -> bytes:
    return b"".join(field(1, each) for each in (*inputs, *nodes)) + field(2, b"".join(field(1, f) for f in functions))


def tflite_tensor(name: str, example: NDArray[Any], **fields: Any) -> Json:
    return {"name": name, "shape": list(example.shape), "type": TFLITE_TYPES[example.dtype.name], **fields}


def tflite_operator(builtin: str, inputs: list[int], outputs: list[int], **options: Json) -> Json:
    """The keyword names a member of the schema's union of options, as in `Pool={"width": 2}`."""
    operator: Json = {"code_index": builtin, "inputs": inputs, "outputs": outputs}
    for kind, fields in options.items():
        operator |= {"options_type": kind, "options": fields}
    return operator


def tflite_subgraph(tensors: list[Json], *operators: Json, **fields: Any) -> Json:
    """Unless `fields` say otherwise, the first tensor is its input and the last its output."""
    return {"tensors": tensors, "inputs": [0], "outputs": [len(tensors) - 1], "operators": operators, **fields}


def tflite_file(folder: Path, *subgraphs: Json, **fields: Any) -> Path:
    """Makes the table of codes from the operators' names, and a buffer from the bytes that a tensor has as `data`."""
    model = json.loads(json.dumps({"subgraphs": subgraphs, "operator_codes": [], "buffers": [{}]}, default=list))
    for subgraph in model["subgraphs"]:
        for tensor in subgraph["tensors"]:
            if "data" in tensor:
                tensor["buffer"] = len(model["buffers"])
                model["buffers"].append({"data": tensor.pop("data")})
        for operator in subgraph["operators"]:
            if isinstance(operator["code_index"], str):
                model["operator_codes"].append({"code": BUILTINS.index(operator["code_index"])})
                operator["code_index"] = len(model["operator_codes"]) - 1
    (folder / "model.json").write_text(json.dumps(model | fields))
    subprocess.run(["flatc", "--no-warnings", "--binary", SCHEMA, "model.json"], cwd=folder, check=True)
    return (folder / "model.bin").rename(folder / "model.tflite")
