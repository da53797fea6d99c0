"""Models of any number of nodes, in the forms that would show a quadratic step or a deep recursion."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import numpy.typing as npt
from onnx import TensorProto, helper, numpy_helper

IMAGE: list[int | str] = ["N", 4, 2, 2]
WEIGHTS: dict[str, npt.NDArray[Any]] = {
    "one": np.ones(1, np.float32),
    "channels": np.ones(4, np.float32),
    "matrix": np.eye(2, dtype=np.float32),
    "filters": np.eye(4, dtype=np.float32).reshape(4, 4, 1, 1),
    "scale": np.array(0.5, np.float32),
    "zero_point": np.array(0, np.int8),
    "flat": np.array([-1, 16]),
    "image": np.array([-1, 4, 2, 2]),
    "no_pads": np.zeros(8, np.int64),
    "zero": np.array([0]),
    "unit": np.array([1]),
    "two": np.array([2]),
    "far": np.array([2**62]),
    "mask": np.array([True]),
    "true": np.array(True),
}


class Writer:
    """An ONNX graph that has the input `x`, and `WEIGHTS`."""

    def __init__(self) -> None:
        weights = [numpy_helper.from_array(array, name) for name, array in WEIGHTS.items()]
        graph = helper.make_graph([], "large", [], [], weights)
        self.model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
        self.input("x")

    def input(self, name: str, shape: list[int | str] = IMAGE) -> str:
        self.model.graph.input.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
        return name

    def add(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = f"v{len(self.model.graph.node)}"
        encoded = [helper.make_attribute(*item) for item in attributes.items()]
        self.model.graph.node.add(op_type=op, input=inputs, output=[name], attribute=encoded)
        return name

    def finish(self, *outputs: str) -> bytes:
        for name in outputs:
            self.model.graph.output.add(name=name)
        return bytes(self.model.SerializeToString())


Link = Callable[[Writer, str], str]


def branch(w: Writer, x: str) -> str:
    body = helper.make_graph([helper.make_node("Neg", [x], ["b"])], "", [], [helper.make_empty_tensor_value_info("b")])
    return w.add("Relu", w.add("Abs", w.add("If", "true", then_branch=body, else_branch=body)))


def quantize(w: Writer, x: str) -> str:
    return w.add("DequantizeLinear", w.add("QuantizeLinear", x, "scale", "zero_point"), "scale", "zero_point")


# What a chain repeats: each is something that a pass rewrites, or that analysis follows.
LINKS: dict[str, Link] = {
    "relu": lambda w, x: w.add("Relu", x),
    "identity": lambda w, x: w.add("Identity", x),
    "residual": lambda w, x: w.add("Max", w.add("Neg", x), "x"),
    "bias": lambda w, x: w.add("Mul", w.add("Add", x, "one"), "one"),
    "transpose": lambda w, x: w.add("Transpose", x, perm=[0, 1, 3, 2]),
    "reshape": lambda w, x: w.add("Reshape", w.add("Reshape", x, "flat"), "image"),
    "shape": lambda w, x: w.add("Reshape", x, w.add("Shape", x)),
    "cast": lambda w, x: w.add("Cast", w.add("Relu", w.add("Cast", x, to=10)), to=1),
    "pad": lambda w, x: w.add("Pad", x, "no_pads"),
    "matmul": lambda w, x: w.add("Relu", w.add("MatMul", x, "matrix")),
    "conv": lambda w, x: w.add("Relu", w.add("Conv", x, "filters")),
    "batch-norm": lambda w, x: w.add("BatchNormalization", x, *["channels"] * 4),
    "quantize": quantize,
    "if": branch,
    "growing": lambda w, x: w.add("Concat", w.add("Slice", x, "unit", "two"), "x", axis=0),
    "halving": lambda w, x: w.add("Slice", w.add("Concat", x, "x", axis=0), "zero", "far", "zero", "two"),
    "data-sizes": lambda w, x: w.add("Compress", x, "mask", axis=0),
}


def repeat(w: Writer, link: Link, value: str, count: int) -> str:
    while len(w.model.graph.node) < count:
        value = link(w, value)
    return value


def chain(link: Link, count: int) -> bytes:
    w = Writer()
    return w.finish(repeat(w, link, "x", count))


def constant_chain(count: int) -> bytes:
    w = Writer()
    return w.finish(w.add("Add", "x", repeat(w, lambda w, x: w.add("Neg", x), "one", count)))


def unsorted_chain(count: int) -> bytes:
    w = Writer()
    last = repeat(w, LINKS["relu"], "x", count)
    w.model.graph.node.reverse()
    return w.finish(last)


def selected_chain(count: int) -> bytes:
    """One row is taken at the end, and each link reads the same computed value."""
    w = Writer()
    shared = w.add("Neg", "x")
    last = repeat(w, lambda w, x: w.add("Max", x, shared), shared, count)
    return w.finish(w.add("Slice", last, "zero", "unit", "unit"))


def split(count: int) -> bytes:
    """One node has an output for each arm. The arms are folded away, one after another."""
    w = Writer()
    parts = [f"part{i}" for i in range(count)]
    w.model.graph.node.append(helper.make_node("Split", [w.input("rows", [count, 2])], parts, num_outputs=count))
    return w.finish(w.add("Concat", *[w.add("Shape", part) for part in parts], axis=0))


def fan(link: Link, join: str | None, count: int) -> bytes:
    """Each arm reads `x`. All of them go into one node, or are outputs."""
    w = Writer()
    arms = []
    while len(w.model.graph.node) < count:
        arms.append(link(w, "x"))
    return w.finish(*arms) if join is None else w.finish(w.add(join, *arms, **{"axis": 1} if join == "Concat" else {}))


def many_inputs(own_symbols: bool, join: str, count: int) -> bytes:
    w = Writer()
    arms = [w.add("Neg", w.input(f"x{i}", [f"N{i}" if own_symbols else "N", 2])) for i in range(count)]
    return w.finish(w.add(join, *arms, **{"axis": 0} if join == "Concat" else {}))


def field(number: int, content: bytes) -> bytes:
    """A length-delimited field of a protocol buffer."""
    header, length = [number << 3 | 2], len(content)
    while length >= 128:
        header.append(length & 127 | 128)
        length >>= 7
    return bytes([*header, length]) + content


def graph_def(nodes: list[list[str]]) -> bytes:
    """A TensorFlow graph with the float32[2] input `x`. Each node is a name, an operator and inputs."""
    attributes = {b"dtype": b"\x30\x01", b"shape": field(7, field(2, b"\x08\x02"))}
    declared = b"".join(field(5, field(1, key) + field(2, value)) for key, value in attributes.items())
    encoded = [field(1, b"x") + field(2, b"Placeholder") + declared]
    encoded += [b"".join(field(min(i + 1, 3), text.encode()) for i, text in enumerate(node)) for node in nodes]
    return b"".join(field(1, node) for node in encoded)


def tensorflow_chain(op: str, count: int) -> bytes:
    return graph_def([[f"v{i}", op, f"v{i - 1}" if i else "x"] for i in range(count)])


def tensorflow_fan(joined: bool, count: int) -> bytes:
    arms = [f"v{i}" for i in range(count)]
    return graph_def([[arm, "Neg", "x"] for arm in arms] + [["y", "AddN", *arms]] * joined)


def tensorflow_ordered(count: int) -> bytes:
    """A chain of control dependencies."""
    return graph_def([[f"v{i}", "Neg", "x", *[f"^v{i - 1}"] * (i > 0)] for i in range(count)])


GRAPHS: dict[str, Callable[[int], bytes]] = {
    **{f"chain-{name}": partial(chain, link) for name, link in LINKS.items()},
    "chain-constant": constant_chain,
    "chain-unsorted": unsorted_chain,
    "chain-selected": selected_chain,
    "fan-split": split,
    "fan-sum": partial(fan, LINKS["relu"], "Sum"),
    "fan-concat": partial(fan, LINKS["relu"], "Concat"),
    "fan-concat-identity": partial(fan, LINKS["identity"], "Concat"),
    "fan-concat-conv": partial(fan, LINKS["conv"], "Concat"),
    "fan-outputs": partial(fan, LINKS["relu"], None),
    **{f"fan-outputs-{name}": partial(fan, LINKS[name], None) for name in ("identity", "cast", "matmul", "quantize")},
    "inputs-sum": partial(many_inputs, False, "Sum"),
    "inputs-symbols": partial(many_inputs, True, "Concat"),
    "tensorflow-chain": partial(tensorflow_chain, "Relu"),
    "tensorflow-identity": partial(tensorflow_chain, "Identity"),
    "tensorflow-ordered": tensorflow_ordered,
    "tensorflow-sum": partial(tensorflow_fan, True),
    "tensorflow-outputs": partial(tensorflow_fan, False),
}
