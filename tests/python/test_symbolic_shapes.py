"""The expressions that the dump gives for the shapes of the operators that move data."""

import itertools

import numpy as np
import onnx
import pytest

from conftest import check, dump, error, make_model, node, onnxruntime_outputs, random

INT64 = np.iinfo(np.int64)


def model_of(nodes, shapes, outputs=None, **constants):
    inputs = {name: (np.float32, shape) for name, shape in shapes.items()}
    return make_model(nodes, inputs, outputs, {name: np.array(value, np.int64) for name, value in constants.items()})


def shapes_of(model):
    return {name: tensor["shape"] for name, tensor in dump(model)["tensors"].items()}


def evaluate(shape, **symbols):
    return tuple(eval(str(size), {}, symbols) for size in shape)


def test_a_reshape_can_be_undone_by_sizes_read_from_a_shape():
    nodes = [
        node("Reshape", "x rows", "flat"),
        node("Shape", "x", "sizes"),
        node("Gather", "sizes zero", "a"),
        node("Unsqueeze", "a first", "listed"),
        node("Concat", "listed rows", "target", axis=0),
        node("Reshape", "flat target", "y"),
    ]
    model = model_of(nodes, {"x": ["a", "b", 2, 3]}, rows=[-1, 6], zero=0, first=[0])
    shapes = shapes_of(model)
    assert shapes["flat"] == ["a*b", 6]
    assert shapes["y"] == ["a", "b", 6]
    check(model, {"x": random(4, 5, 2, 3)})


def test_a_declared_name_for_a_known_size_is_not_a_second_symbol():
    model = model_of(node("Relu", "x"), {"x": ["p", 90]})
    model.graph.output[0].type.CopyFrom(model.graph.input[0].type)
    model.graph.output[0].type.tensor_type.shape.dim[0].dim_param = "q"
    assert shapes_of(model)["y"] == ["p", 90]


def test_slice_lengths_are_exact_at_every_size():
    positions = [INT64.min, -7, -1, 0, 2, 2**31 - 1, INT64.max]
    steps = [1, 3, -1, -2, INT64.max]
    # ONNX Runtime reads an end at the largest integer as the far end, even going backwards.
    cases = [case for case in itertools.product(positions, positions, steps) if case[2] > 0 or case[1] <= 2]
    constants = {f"c{value}": [value] for value in positions + steps}
    nodes = [node("Slice", f"x c{start} c{end} c0 c{step}", f"y{i}") for i, (start, end, step) in enumerate(cases)]
    model = model_of(nodes, {"x": ["S"]}, [n.output[0] for n in nodes], **constants)
    shapes = shapes_of(model)
    for size in (0, 1, 2, 3, 7, 8, 12):
        inputs = {"x": random(size)}
        expected = onnxruntime_outputs(model, inputs)
        for case, (name, array) in zip(cases, expected.items(), strict=True):
            assert evaluate(shapes[name], S=size) == array.shape, (case, shapes[name], size)
        check(model, inputs, expected)


@pytest.mark.parametrize("shift", [3, -3])
def test_a_roll_keeps_its_size(shift):
    nodes = [node("Slice", "x at end", "a"), node("Slice", "x zero at", "b"), node("Concat", "a b", axis=0)]
    assert shapes_of(model_of(nodes, {"x": ["H"]}, at=[shift], end=[INT64.max], zero=[0]))["y"] == ["H"]


@pytest.mark.parametrize(
    ("op", "constants", "attributes", "expected"),
    [
        ("Flatten", {}, {}, ["N", "8*H*W"]),
        ("Reshape", {"a": [0, 2, -1]}, {}, ["N", 2, "4*H*W"]),
        ("Slice", {"a": [0, 1], "b": [INT64.max] * 2, "c": [2, 3], "d": [2, 2]}, {}, ["N", 8, "(H+1)//2", "W//2"]),
        ("Pad", {"a": [0, 0, 1, 2, 0, 0, 1, 2]}, {}, ["N", 8, "H+2", "W+4"]),
        ("Tile", {"a": [1, 2, 3, 1]}, {}, ["N", 16, "3*H", "W"]),
        ("Expand", {"a": [5, 1, 1, 1, 1]}, {}, [5, "N", 8, "H", "W"]),
        ("Gather", {"a": [[0, 1]]}, {"axis": 1}, ["N", 1, 2, "H", "W"]),
        ("DepthToSpace", {}, {"blocksize": 2}, ["N", 2, "2*H", "2*W"]),
        ("SpaceToDepth", {}, {"blocksize": 2}, ["N", 32, "H//2", "W//2"]),
    ],
)
def test_sizes_flow_forwards(op, constants, attributes, expected):
    model = model_of(node(op, ["x", *constants], **attributes), {"x": ["N", 8, "H", "W"]}, **constants)
    assert shapes_of(model)["y"] == expected


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "constants", "expected"),
    [
        ("Transpose", "x", {"perm": [1, 0]}, {}, [4, 6]),
        ("Unsqueeze", "x a", {}, {"a": []}, [6, 4]),
        ("Squeeze", "x a", {}, {"a": [1]}, [6, 1, 4]),
        ("Pad", "x a", {}, {"a": [1, 0, 1, 1]}, [4, 3]),
        ("Concat", "x x", {"axis": 0}, {}, [3, 4]),
        ("Tile", "x a", {}, {"a": [1, 2]}, [6, 2]),
    ],
)
def test_sizes_flow_backwards_to_an_input_that_declares_none(op, inputs, attributes, constants, expected):
    nodes = [node(op, inputs, "moved", **attributes), node("Concat", "moved wide", "a0", axis=1)]
    nodes.append(node("Concat", "moved tall", axis=0))
    model = model_of(nodes, {"x": None, "wide": [6, 1], "tall": [1, 4]}, ["a0", "y"], **constants)
    assert shapes_of(model)["x"] == expected


def test_a_range_over_a_size_has_that_length():
    nodes = [node("Size", "x", "n"), node("Range", "zero n two"), node("Range", "n zero back", "z")]
    model = model_of(nodes, {"x": ["S"]}, ["y", "z"], zero=0, two=2, back=-1)
    shapes = shapes_of(model)
    assert (shapes["y"], shapes["z"]) == (["(S+1)//2"], ["S"])
    check(model, {"x": random(5)})


def test_a_table_sliced_to_the_length_bounds_that_length():
    nodes = [node("Shape", "x", "length"), node("Slice", "table zero length", "part"), node("Add", "x part")]
    weights = {"table": random(512), "zero": np.array([0])}
    model = make_model(nodes, {"x": (np.float32, ["S"])}, weights=weights)
    report = dump(model)
    assert report["requirements"] == ["S <= 512"]
    assert report["tensors"]["part"]["shape"] == ["S"]
    check(model, {"x": random(512)})
    assert "S <= 512" in error(model, {"x": random(513)})


def test_only_the_tightest_bound_is_required():
    nodes = [node("MaxPool", a, b, kernel_shape=[2], strides=[2]) for a, b in ("xa", "ab", "by")]
    assert dump(model_of(nodes, {"x": [1, 1, "H"]}))["requirements"] == ["H >= 8"]


class RandomGraph:
    """A chain of operators on an input of symbolic sizes, whose arguments are at times computed from those sizes."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.nodes, self.constants, self.rank = [], {}, 3
        self.last = "x"
        for _ in range(5):
            steps = [self.slice, self.slice, self.pad, self.concat, self.transpose, self.merge, self.tile, self.gather]
            self.last = steps[self.pick(0, len(steps) - 1)](self.last, self.pick(0, self.rank - 1))

    def pick(self, low, high):
        return int(self.random.integers(low, high + 1))

    def add(self, op, *inputs, **attributes):
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        self.nodes.append(node(op, names, f"t{len(self.nodes)}", **attributes))
        return self.nodes[-1].output[0]

    def constant(self, values):
        name = f"c{len(self.constants)}"
        self.constants[name] = values
        return name

    def position(self):
        if self.pick(0, 1):
            return [self.pick(-4, 4)]
        size = self.add("Gather", self.add("Shape", "x"), [self.pick(0, 2)])
        return self.add(["Add", "Sub", "Div", "Mod"][self.pick(0, 3)], size, [self.pick(1, 3)])

    def slice(self, x, axis):
        return self.add(
            "Slice", x, self.position(), self.position() if self.pick(0, 1) else [99], [axis], [self.pick(1, 2)]
        )

    def pad(self, x, axis):
        return self.add("Pad", x, [self.pick(0, 2), self.pick(0, 2)], "", [axis])

    def concat(self, x, axis):
        return self.add("Concat", x, self.slice(x, axis), axis=axis)

    def transpose(self, x, _):
        return self.add("Transpose", x, perm=self.random.permutation(self.rank).tolist())

    def merge(self, x, axis):
        self.rank = 2
        flat = self.add("Flatten", x, axis=axis)
        return self.add("Reshape", x, self.add("Shape", flat), allowzero=1)

    def tile(self, x, _):
        return self.add("Tile", x, [self.pick(1, 2) for _ in range(self.rank)])

    def gather(self, x, axis):
        size = self.add("Gather", self.add("Shape", x), axis)
        return self.add("Gather", x, self.add("Range", self.pick(0, 2), size, self.pick(1, 3)), axis=axis)


@pytest.mark.parametrize("seed", range(40))
def test_inferred_shapes_hold_on_random_graphs(seed):
    graph = RandomGraph(seed)
    model = model_of(graph.nodes, {"x": ["A", "B", "C"]}, **graph.constants)
    shape = shapes_of(model)[graph.last]
    for sizes in ((3, 8, 5), (7, 4, 3), (1, 2, 1)):
        inputs = {"x": random(*sizes)}
        expected = check(model, inputs)[graph.last].shape
        assert evaluate(shape, **dict(zip("ABC", sizes, strict=True))) == expected, shape


def subgraph(nodes, inputs, outputs):
    names = [[onnx.helper.make_empty_tensor_value_info(name) for name in names.split()] for names in (inputs, outputs)]
    return onnx.helper.make_graph(nodes, "inner", *names)


class RandomNetwork(RandomGraph):
    """A chain of layers, control flow and data-dependent sizes on an image, whose sides never shrink to nothing."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.nodes, self.constants, self.rank = [], {}, 4
        self.last = "x"
        steps = [self.pool, self.pool, self.resize, self.centre, self.fold, self.select, self.top, self.branch]
        steps += [self.scan, self.loop, self.sequence, self.pad, self.concat, self.distinct]
        for _ in range(5):
            self.last = steps[self.pick(0, len(steps) - 1)](self.last, self.pick(2, 3))

    def size(self, x, axis):
        return self.add("Gather", self.add("Shape", x), [axis])

    def pool(self, x, _):
        window = {"kernel_shape": [3, 3], "strides": [self.pick(1, 3), self.pick(1, 3)]}
        return self.add("MaxPool", x, pads=[1, 1, self.pick(1, 2), 1], ceil_mode=self.pick(0, 1), **window)

    def resize(self, x, _):
        return self.add("Resize", x, "", self.add("Constant", value_floats=[1.0, 1.0, 1.5, 2.0]))

    def centre(self, x, axis):
        return self.add("Sub", x, self.add("ReduceMean", x, [axis]))

    def fold(self, x, _):
        return self.add("Reshape", x, [0, 0, -1, 1])

    def select(self, x, axis):
        return self.add("Gather", x, self.add("Squeeze", self.add("NonZero", self.counting(x, axis)), [0]), axis=axis)

    def distinct(self, x, axis):
        return self.add("Gather", x, self.add("Unique", self.add("Div", self.counting(x, axis), 3)), axis=axis)

    def counting(self, x, axis):
        return self.add("Range", self.add("Gather", self.add("Shape", x), axis), 0, -1)

    def top(self, x, axis):
        half = self.add("Div", self.add("Add", self.size(x, axis), [1]), [2])
        values = self.add("TopK", x, half, axis=axis)
        self.nodes[-1].output.append(values + "_indices")
        return values

    def branch(self, x, axis):
        a, b = (f"{name}{len(self.nodes)}" for name in "ab")
        then_branch = subgraph([node("Concat", [x] * self.pick(1, 2), a, axis=axis)], "", a)
        is_long = self.add("Greater", self.size(x, axis), [4])
        return self.add("If", is_long, then_branch=then_branch, else_branch=subgraph([node("Neg", x, b)], "", b))

    def scan(self, x, axis):
        body = subgraph([node("Concat", "row row", "longer", axis=2)], "row", "longer")
        body.output[0].type.CopyFrom(onnx.helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, [None] * 3))
        return self.add("Scan", x, body=body, num_scan_inputs=1, scan_input_axes=[axis], scan_output_axes=[axis])

    def loop(self, x, axis):
        nodes = [node("Identity", "go", "again"), node("Concat", ["state", x][: self.pick(1, 2)], "next", axis=axis)]
        body = subgraph(nodes, "trip go state", "again next")
        for value, dtype in zip(body.input, (onnx.TensorProto.INT64, onnx.TensorProto.BOOL), strict=False):
            value.type.CopyFrom(onnx.helper.make_tensor_type_proto(dtype, []))
        return self.add("Loop", 2, "", x, body=body)

    def sequence(self, x, axis):
        return self.add("ConcatFromSequence", self.add("SplitToSequence", x, axis=axis), axis=self.pick(2, 3))


@pytest.mark.parametrize("seed", range(60))
def test_every_inferred_fact_holds_on_random_networks(seed):
    graph = RandomNetwork(seed)
    names = [name for entry in graph.nodes for name in entry.output if entry.op_type != "SplitToSequence"]
    model = model_of(graph.nodes, {"x": ["N", 2, "H", "W"]}, names, **graph.constants)
    tensors = dump(model)["tensors"]
    for batch, height, width in ((1, 1, 1), (2, 7, 4), (3, 10, 13)):
        symbols = {"N": batch, "H": height, "W": width}
        for name, array in onnxruntime_outputs(model, {"x": random(batch, 2, height, width)}).items():
            for size, real in zip(tensors[name]["shape"], array.shape, strict=True):
                # A size that depends on data has a name, which stands for one value from where it first appears.
                if str(size).isidentifier():
                    symbols.setdefault(size, real)
            assert (tensors[name]["dtype"], evaluate(tensors[name]["shape"], **symbols)) == (array.dtype, array.shape)


def test_sizes_that_depend_on_data_are_named_after_their_operator():
    nodes = [
        node("NonZero", "scores", "found"),
        node("Unique", "scores", "distinct first inverse counts"),
        node("NonMaxSuppression", "boxes scores most", "kept"),
        node("Shape", "kept", "k", end=1),
        node("TopK", "scores k", "best where"),
    ]
    model = model_of(nodes, {"boxes": [1, "B", 4], "scores": [1, 1, "B"]}, most=[5])
    shapes = shapes_of(model)
    assert shapes["found"] == [3, "nonzero_1"]
    assert shapes["distinct"] == shapes["first"] == shapes["counts"] == ["unique_2"]
    assert shapes["inverse"] == ["B"]
    kept, columns = shapes["kept"]
    assert (kept.rpartition("_")[0], columns) == ("nonmaxsuppression", 3)
    assert shapes["best"] == shapes["where"] == [1, 1, kept]


@pytest.mark.parametrize(("perm", "batch", "expected"), [(None, 2, None), ([1, 0], 2, ["N", 5]), ([0], 1, [5])])
def test_a_squeeze_without_axes_has_the_rank_that_its_reader_needs(perm, batch, expected):
    model = model_of([node("Squeeze", "x", "s"), node("Transpose", "s", perm=perm)], {"x": ["N", 5, 1]})
    assert shapes_of(model)["s"] == expected
    check(model, {"x": random(batch, 5, 1)})
