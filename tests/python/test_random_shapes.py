"""The inferred shapes of random graphs, against the real ones."""

import numpy as np
import onnx
import pytest

from conftest import check, dump, node, onnxruntime_outputs, random, subgraph
from net import Net
from test_symbolic_shapes import evaluate, model_of, shapes_of


class RandomGraph(Net):
    """A chain of operators on an input of symbolic sizes, whose arguments are at times computed from those sizes."""

    rank = 3

    def __init__(self, seed):
        super().__init__()
        self.random, self.last = np.random.default_rng(seed), "x"
        for _ in range(5):
            self.last = self.step(self.last)

    def step(self, x):
        steps = [self.slice, self.slice, self.pad, self.concat, self.transpose, self.merge, self.tile, self.gather]
        return steps[self.pick(0, len(steps) - 1)](x, self.pick(0, self.rank - 1))

    def pick(self, low, high):
        return int(self.random.integers(low, high + 1))

    def position(self):
        if self.pick(0, 1):
            return [self.pick(-4, 4)]
        size = self("Gather", self("Shape", "x"), [self.pick(0, 2)])
        return self(["Add", "Sub", "Div", "Mod"][self.pick(0, 3)], size, [self.pick(1, 3)])

    def slice(self, x, axis):
        return self(
            "Slice", x, self.position(), self.position() if self.pick(0, 1) else [99], [axis], [self.pick(1, 2)]
        )

    def pad(self, x, axis):
        return self("Pad", x, [self.pick(0, 2), self.pick(0, 2)], "", [axis])

    def concat(self, x, axis):
        return self("Concat", x, self.slice(x, axis), axis=axis)

    def transpose(self, x, _):
        return self("Transpose", x, perm=self.random.permutation(self.rank).tolist())

    def merge(self, x, axis):
        self.rank = 2
        flat = self("Flatten", x, axis=axis)
        return self("Reshape", x, self("Shape", flat), allowzero=1)

    def tile(self, x, _):
        return self("Tile", x, [self.pick(1, 2) for _ in range(self.rank)])

    def gather(self, x, axis):
        size = self("Gather", self("Shape", x), axis)
        return self("Gather", x, self("Range", self.pick(0, 2), size, self.pick(1, 3)), axis=axis)


@pytest.mark.parametrize("seed", range(40))
def test_inferred_shapes_hold_on_random_graphs(seed):
    graph = RandomGraph(seed)
    model = model_of(graph.nodes, {"x": ["A", "B", "C"]}, **graph.weights)
    shape = shapes_of(model)[graph.last]
    for sizes in ((3, 8, 5), (7, 4, 3), (1, 2, 1)):
        inputs = {"x": random(*sizes)}
        expected = check(model, inputs)[graph.last].shape
        assert evaluate(shape, **dict(zip("ABC", sizes, strict=True))) == expected, shape


class RandomNetwork(RandomGraph):
    """A chain of layers, control flow and data-dependent sizes on an image, whose sides never shrink to nothing."""

    rank = 4

    def step(self, x):
        steps = [self.pool, self.pool, self.resize, self.centre, self.fold, self.select, self.top, self.branch]
        steps += [self.scan, self.loop, self.sequence, self.pad, self.concat, self.distinct]
        return steps[self.pick(0, len(steps) - 1)](x, self.pick(2, 3))

    def size(self, x, axis):
        return self("Gather", self("Shape", x), [axis])

    def pool(self, x, _):
        window = {"kernel_shape": [3, 3], "strides": [self.pick(1, 3), self.pick(1, 3)]}
        return self("MaxPool", x, pads=[1, 1, self.pick(1, 2), 1], ceil_mode=self.pick(0, 1), **window)

    def resize(self, x, _):
        return self("Resize", x, "", self("Constant", value_floats=[1.0, 1.0, 1.5, 2.0]))

    def centre(self, x, axis):
        return self("Sub", x, self("ReduceMean", x, [axis]))

    def fold(self, x, _):
        return self("Reshape", x, [0, 0, -1, 1])

    def select(self, x, axis):
        return self("Gather", x, self("Squeeze", self("NonZero", self.counting(x, axis)), [0]), axis=axis)

    def distinct(self, x, axis):
        return self("Gather", x, self("Unique", self("Div", self.counting(x, axis), 3)), axis=axis)

    def counting(self, x, axis):
        return self("Range", self("Gather", self("Shape", x), axis), 0, -1)

    def top(self, x, axis):
        half = self("Div", self("Add", self.size(x, axis), [1]), [2])
        values = self("TopK", x, half, axis=axis)
        self.nodes[-1].output.append(values + "_indices")
        return values

    def branch(self, x, axis):
        a, b = (f"{name}{len(self.nodes)}" for name in "ab")
        then_branch = subgraph([node("Concat", [x] * self.pick(1, 2), a, axis=axis)], "", a)
        is_long = self("Greater", self.size(x, axis), [4])
        return self("If", is_long, then_branch=then_branch, else_branch=subgraph([node("Neg", x, b)], "", b))

    def scan(self, x, axis):
        body = subgraph([node("Concat", "row row", "longer", axis=2)], "row", "longer")
        body.output[0].type.CopyFrom(onnx.helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, [None] * 3))
        return self("Scan", x, body=body, num_scan_inputs=1, scan_input_axes=[axis], scan_output_axes=[axis])

    def loop(self, x, axis):
        nodes = [node("Identity", "go", "again"), node("Concat", ["state", x][: self.pick(1, 2)], "next", axis=axis)]
        body = subgraph(nodes, "trip go state", "again next")
        for value, dtype in zip(body.input, (onnx.TensorProto.INT64, onnx.TensorProto.BOOL), strict=False):
            value.type.CopyFrom(onnx.helper.make_tensor_type_proto(dtype, []))
        return self("Loop", 2, "", x, body=body)

    def sequence(self, x, axis):
        return self("ConcatFromSequence", self("SplitToSequence", x, axis=axis), axis=self.pick(2, 3))


@pytest.mark.parametrize("seed", range(60))
def test_every_inferred_fact_holds_on_random_networks(seed):
    graph = RandomNetwork(seed)
    names = [name for entry in graph.nodes for name in entry.output if entry.op_type != "SplitToSequence"]
    model = model_of(graph.nodes, {"x": ["N", 2, "H", "W"]}, names, **graph.weights)
    tensors = dump(model)["tensors"]
    for batch, height, width in ((1, 1, 1), (2, 7, 4), (3, 10, 13)):
        symbols = {"N": batch, "H": height, "W": width}
        for name, array in onnxruntime_outputs(model, {"x": random(batch, 2, height, width)}).items():
            for size, real in zip(tensors[name]["shape"], array.shape, strict=True):
                # A size that depends on data has a name, which stands for one value from where it first appears.
                if str(size).isidentifier():
                    symbols.setdefault(size, real)
            assert (tensors[name]["dtype"], evaluate(tensors[name]["shape"], **symbols)) == (array.dtype, array.shape)
