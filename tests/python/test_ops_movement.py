"""The operators that move and index data, against NumPy and ONNX Runtime."""

import itertools

import numpy as np
import pytest

from conftest import check, error, ints, make_model, node, one_node, optimized_ops, random, reference_outputs

INT64 = np.iinfo(np.int64)
DTYPES = [np.bool_, np.float16, np.float32, np.int64, np.complex128, object]


def sample(dtype, *shape):
    return random(*shape, dtype=np.int32).astype(str).astype(object) if dtype is object else random(*shape, dtype=dtype)


def check_op(op, arguments, expected=None, outputs="y", **attributes):
    """Checks the operator with its arguments given at run time, and then with all but the first in the model."""
    model, inputs = one_node(op, arguments, outputs, **attributes)
    check(model, inputs, expected)
    if len(inputs) > 1:
        first = {"x0": inputs.pop("x0")}
        check(make_model(list(model.graph.node), first, weights=inputs), first, expected)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_element_size_moves(dtype):
    x = sample(dtype, 2, 3, 4)
    zero = "" if dtype is object else np.zeros((), dtype)
    check_op("Transpose", [x], x.transpose(2, 0, 1), perm=[2, 0, 1])
    check_op("Concat", [x, x[:, :0], x[:, :1]], np.concatenate([x, x[:, :1]], 1), axis=-2)
    check_op("Split", [x, ints(1, 0, 3)], np.split(x, [1, 1], 2), "a b c", axis=2)
    check_op("Slice", [x, ints(-1), ints(INT64.min), ints(2), ints(-2)], x[..., ::-2])
    check_op("Expand", [x[:, :1], ints(2, 1, 5, 1)], np.broadcast_to(x[:, :1], (2, 2, 5, 4)))
    check_op("Tile", [x, ints(2, 1, 3)], np.tile(x, (2, 1, 3)))
    check_op("Pad", [x, ints(0, 1, 1, 0, 1, 1)], np.pad(x, [(0, 0), (1, 1), (1, 1)], constant_values=zero))
    check_op("Trilu", [x], np.where(np.triu(np.ones((3, 4), bool)), x, zero))
    check_op("Gather", [x, ints(2, -3)], x[:, [2, 0]], axis=1)
    check_op("ScatterND", [x, ints(1, 0).reshape(2, 1), x], x[::-1])


@pytest.mark.parametrize(
    ("op", "arguments", "attributes"),
    [
        ("Reshape", [random(2, 3, 4), ints(0, -1, 2)], {}),
        ("Reshape", [random(0, 3), ints(3, 0)], {"allowzero": 1}),
        ("Reshape", [random(1, 1), ints()], {}),
        ("Flatten", [random(2, 3, 4)], {"axis": 3}),
        ("Flatten", [random(2, 3, 4)], {"axis": -3}),
        ("Squeeze", [random(1, 3, 1)], {}),
        ("Squeeze", [random(1, 3, 1), ints(-1)], {}),
        ("Unsqueeze", [random(2, 3), ints(-1, 0)], {}),
        ("Shape", [random(2, 3, 4)], {"start": -2, "end": 10}),
        ("Shape", [random(2, 3, 4)], {"start": 2, "end": 1}),
        ("Size", [random(2, 0, 4)], {}),
        ("Transpose", [random(2, 3, 4)], {}),
        ("ConstantOfShape", [ints(2, 3)], {}),
        ("Range", [np.int64(10), np.int64(-3), np.int64(-4)], {}),
        ("Range", [np.int16(3), np.int16(1), np.int16(1)], {}),
        ("Range", [np.float32(0.5), np.float32(3), np.float32(0.75)], {}),
        ("Trilu", [random(2, 3, 5), np.int64(-1)], {"upper": 0}),
        ("Trilu", [random(5, 3), np.int64(9)], {}),
        ("DepthToSpace", [random(2, 8, 3, 20)], {"blocksize": 2}),
        ("DepthToSpace", [random(2, 18, 3, 2)], {"blocksize": 3, "mode": "CRD"}),
        ("SpaceToDepth", [random(2, 3, 4, 40)], {"blocksize": 2}),
        ("Pad", [random(3, 4), ints(-1, 2), np.float32(7), ints(-1)], {}),
        ("Pad", [random(0, 4), ints(1, 0, 1, 0)], {}),
        ("Pad", [random(3, 6), ints(0, -2, 0, 2)], {"mode": "edge"}),
        ("Gather", [random(3, 4), np.int32(-1)], {"axis": 1}),
        ("Gather", [random(5, 4), ints(0, 4, 1, 1).reshape(2, 2)], {}),
        ("GatherElements", [random(3, 4, 5), random(2, 6, 3, dtype=np.int64) % 8 - 4], {"axis": 1}),
        ("GatherND", [random(2, 3, 4), ints(1, -1, 0, 2).reshape(2, 2)], {}),
        ("GatherND", [random(2, 3, 4), ints(1, -1, 0, 2).reshape(2, 2, 1)], {"batch_dims": 1}),
        ("ScatterElements", [random(3, 4), ints(1, -1, 0, 2).reshape(2, 2), random(2, 2)], {"axis": -1}),
    ],
)
def test_agrees_with_onnxruntime(op, arguments, attributes):
    check_op(op, arguments, **attributes)


def test_every_permutation():
    x = random(3, 18, 2, 35)
    perms = list(itertools.permutations(range(4)))
    nodes = [node("Transpose", "x", f"y{index}", perm=perm) for index, perm in enumerate(perms)]
    model = make_model(nodes, {"x": x}, [n.output[0] for n in nodes])
    check(model, {"x": x}, [x.transpose(perm) for perm in perms])


def test_uneven_split_has_a_shorter_last_part():
    x = random(7, 2)
    check_op("Split", [x], np.split(x, [3, 6]), "a b c", num_outputs=3)


@pytest.mark.parametrize("mode", ["reflect", "edge", "wrap"])
@pytest.mark.parametrize("widths", [[(1, 0), (2, 1), (0, 2)], [(3, 2), (9, 7), (13, 0)]])
def test_pad_modes_with_borders_wider_than_the_input(mode, widths):
    x = random(1, 3, 4)
    check_op("Pad", [x, np.array(widths).T.flatten()], np.pad(x, widths, mode), mode=mode)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int8, np.bool_])
@pytest.mark.parametrize(
    ("reduction", "combine"), [("add", np.add), ("mul", np.multiply), ("max", np.maximum), ("min", np.minimum)]
)
def test_scatter_reduces_repeated_indices(reduction, combine, dtype):
    x, updates = random(3, 2, dtype=np.int8).astype(dtype), random(4, 2, dtype=np.int8).astype(dtype)
    rows = ints(2, 0, 2, -3)
    expected = x.copy()
    combine.at(expected, rows, updates)
    check_op("ScatterND", [x, rows[:, None], updates], expected, reduction=reduction)
    check_op("ScatterElements", [x, np.stack([rows, rows], 1), updates], expected, reduction=reduction)


@pytest.mark.parametrize("training", [False, True])
def test_dropout(training):
    model, inputs = one_node("Dropout", [random(4, 5), np.float32(0.25), training], "y mask", seed=3)
    y, mask = reference_outputs(model, inputs).values()
    check(model, inputs, [y.astype(np.float32), mask])


@pytest.mark.parametrize(
    ("op", "arguments", "attributes", "message"),
    [
        ("Gather", [random(3), ints(3)], {}, "index 3 is out of range"),
        ("Gather", [random(0, 2), ints(0)], {}, "index 0 is out of range"),
        ("GatherElements", [random(3), ints(-4)], {}, "index -4 is out of range"),
        ("GatherElements", [random(3, 2), np.zeros((1, 3), np.int64)], {}, "must be at least 3"),
        ("GatherND", [random(3), ints(0, 0)], {}, "2 coordinates"),
        ("ScatterND", [random(3), ints(INT64.min), random()], {}, "out of range"),
        ("ScatterND", [random(3, 2), ints(0), random(3)], {}, "axis"),
        ("Reshape", [random(2, 3), ints(4, -1)], {}, "cannot reshape"),
        ("Reshape", [random(2, 3), ints(-1, -1)], {}, "more than one -1"),
        ("Reshape", [random(2, 3), ints(-2, -3)], {}, "negative"),
        ("Squeeze", [random(2, 3), ints(0)], {}, "expected 1"),
        ("Unsqueeze", [random(2), ints(1, -2)], {}, "twice"),
        ("Transpose", [random(2, 3)], {"perm": [0, 0]}, "twice"),
        ("Concat", [random(2, 3), random(2, 4)], {"axis": 0}, "axis 1"),
        ("Split", [random(4), ints(5)], {}, "expected 5"),
        ("Slice", [random(4), ints(0), ints(4), ints(0), ints(0)], {}, "step is 0"),
        ("Slice", [random(4), ints(0), ints(4, 4)], {}, "axis 0"),
        ("Expand", [random(2), ints(3)], {}, "broadcast"),
        ("Tile", [random(0), ints(-1)], {}, "at least 0"),
        ("Pad", [random(2), ints(-2, -1)], {}, "negative"),
        ("Pad", [random(0), ints(1, 1)], {"mode": "wrap"}, "nothing is left"),
        ("Range", [np.float32(0), np.float32(np.nan), np.float32(1)], {}, "no end"),
        ("Range", [np.int64(0), np.int64(1), np.int64(0)], {}, "delta is 0"),
        ("DepthToSpace", [random(1, 6, 2, 2)], {"blocksize": 2}, "6 does not divide into blocks of 4"),
    ],
)
def test_bad_arguments_are_errors(op, arguments, attributes, message):
    assert message in error(*one_node(op, arguments, **attributes))


def test_a_reshape_past_64_bits_is_over_a_limit():
    assert "too large" in error(*one_node("Reshape", [random(2, 3), ints(INT64.max, INT64.max, -1)]), status=5)


@pytest.mark.parametrize(
    ("steps", "left"),
    [
        ([("Identity", [], {}), ("Dropout", [], {}), ("Cast", [], {"to": 1})], []),
        ([("Expand", [[3, 1]], {}), ("Tile", [[1, 1, 1, 1]], {}), ("Pad", [[0] * 8], {})], []),
        ([("Slice", [[0], [INT64.max]], {}), ("Concat", [], {"axis": 0})], []),
        ([("Slice", [[-1], [INT64.min], [0], [-1]], {})], ["Slice"]),
        ([("Pad", [[0, 0, 0, 1, 0, 0, 0, -1]], {})], ["Pad"]),
        ([("Transpose", [], {"perm": [0, 2, 3, 1]}), ("Transpose", [], {"perm": [0, 3, 1, 2]})], []),
        ([("Transpose", [], {"perm": [0, 1, 3, 2]})], ["Transpose"]),
        ([("Transpose", [], {"perm": [0, 1, 3, 2]}), ("Transpose", [], {})], ["Transpose"]),
        ([("Transpose", [], {"perm": [0, 2, 3, 1]})], ["Reshape"]),
        ([("Flatten", [], {}), ("Reshape", [[0, 1, 3, 3]], {})], []),
        ([("Squeeze", [[1]], {}), ("Reshape", [[-1, 3]], {}), ("Unsqueeze", [[0]], {})], ["Reshape"]),
    ],
)
def test_needless_movement_is_optimised_away(steps, left):
    nodes, weights = [], {}
    for index, (op, arguments, attributes) in enumerate(steps):
        constants = {f"c{index}_{position}": ints(*values) for position, values in enumerate(arguments)}
        nodes.append(node(op, [f"x{index}", *constants], f"x{index + 1}", **attributes))
        weights |= constants
    model = make_model(nodes, {"x0": (np.float32, ["N", 1, 3, 3])}, weights=weights)
    assert [op for op in optimized_ops(model) if op != "Sizes"] == left
    check(model, {"x0": random(2, 1, 3, 3)})
