"""The expressions that the dump gives for the shapes of the operators that move data."""

import itertools

import numpy as np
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
