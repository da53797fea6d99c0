"""GraphDefs that TensorFlow would not write. Each is refused with its file, node and cause, or is answered rightly."""

import numpy as np
import pytest

from conftest import check, error, ints, save
from fuzz.wire import field
from malformed import HUGE, IMAGE, MATRIX, ONE, assert_refused, case_name, ones
from tensorflow_files import (
    function_def,
    function_value,
    graph_def,
    node_def,
    placeholder,
    placeholder_value,
    tensor_value,
    text,
)

FILTER, ZERO = ones(2, 2, 4, 4), np.int32(0)
WINDOW = {"strides": [1, 1, 1, 1], "padding": "VALID"}
POOL = WINDOW | {"ksize": [1, 2, 2, 1]}
WINDOWS = [
    ("Conv2D", [IMAGE, FILTER], WINDOW),
    ("DepthwiseConv2dNative", [IMAGE, FILTER], WINDOW),
    ("Conv2DBackpropInput", [ints(1, 5, 5, 4), FILTER, IMAGE], WINDOW),
    ("MaxPool", [IMAGE], POOL),
    ("AvgPool", [IMAGE], POOL),
    ("ExtractImagePatches", [IMAGE], WINDOW | {"ksizes": [1, 2, 2, 1], "rates": [1, 1, 1, 1]}),
]


def zero_steps():
    for bad in (0, -1):
        for op, inputs, attributes in WINDOWS:
            yield op, inputs, attributes | {"strides": [1, bad, 1, 1]}, "'strides' is"
        yield "Conv2D", [IMAGE, FILTER], WINDOW | {"dilations": [1, bad, 1, 1]}, f"'dilations' is [{bad},1]"
        yield "MaxPool", [IMAGE], POOL | {"ksize": [1, bad, 1, 1]}, f"'kernel_shape' is [{bad},1]"
        for op in ("DepthToSpace", "SpaceToDepth"):
            yield op, [IMAGE], {"block_size": bad}, f"'block_size' is {bad}"
        for op in ("SpaceToBatchND", "BatchToSpaceND"):
            yield op, [IMAGE, ints(bad, 1), np.zeros((2, 2), np.int32)], {}, f"the block is [{bad},1]"
        yield "Split", [ZERO, MATRIX], {"num_split": bad}, f"'num_split' is {bad}"
        yield "Unpack", [MATRIX], {"num": bad}, f"'num' is {bad}"
    yield "Conv2D", [IMAGE, ones(2, 2, 0, 4)], WINDOW, "axis 3 of 'x0' is 4, expected 0"
    yield "Conv2D", [IMAGE, ones(2, 2, 3, 4)], WINDOW, "axis 3 of 'x0' is 4, expected 3"
    yield "Conv2D", [IMAGE, ones(2, 2, 2, 3)], WINDOW, "3 channels do not divide into 2 groups"
    for op in ("SpaceToBatchND", "BatchToSpaceND"):
        yield op, [IMAGE, ints(3, 3), np.zeros((2, 2), np.int32)], {}, "does not divide into blocks of 3"
    yield "StridedSlice", [MATRIX, ints(0), ints(2), ints(0)], {}, "a step is 0"
    yield "Range", [ZERO, np.int32(5), ZERO], {}, "the delta is 0"
    for op in ("Div", "FloorDiv", "FloorMod", "TruncateDiv", "TruncateMod"):
        yield op, [ints(1), ints(0)], {"T": np.int64}, "integer division by zero"


def bad_sizes():
    for bad, cause in ((-2, "size -2"), (HUGE, "too large")):
        yield "Fill", [ints(bad, 4), ONE], {}, cause
        yield "BroadcastTo", [ONE, ints(bad, 4)], {}, cause
        yield "Reshape", [MATRIX, ints(bad, 4)], {}, cause
        yield "ResizeBilinear", [IMAGE, ints(bad, 4)], {}, cause
        yield "OneHot", [ints(0, 1), np.int64(bad), ONE, ONE], {}, cause
        yield "ScatterNd", [ints([0]), ones(1), ints(bad)], {}, cause
    for bad in (-2, HUGE):
        yield "TopKV2", [MATRIX, np.int64(bad)], {}, "must be at least"
        padded = {"padding": "EXPLICIT", "explicit_paddings": [0, 0, bad, bad, 0, 0, 0, 0]}
        yield "Conv2D", [IMAGE, FILTER], WINDOW | padded, f"'pads' is [{bad},0,{bad},0]"
    yield "Conv2DBackpropInput", [ints(1, -2, 5, 4), FILTER, IMAGE], WINDOW, "size -2"
    yield "Tile", [MATRIX, ints(-2, 4)], {}, "size -2"
    yield "Tile", [MATRIX, ints(2**40, 2**20)], {}, "too large"
    yield "Pad", [MATRIX, ints([HUGE, 0], [0, 0])], {}, "too large"
    yield "Slice", [MATRIX, ints(0, 0), ints(-2, 1)], {}, "a size is -2"


def bad_indices():
    for bad in (9, -9, HUGE, -(2**63)):
        index, axis = f"the index {bad} is out of range", f"axis {bad} is out of range"
        yield "GatherV2", [MATRIX, ints(bad), ZERO], {}, index
        yield "GatherNd", [MATRIX, ints([bad])], {}, index
        yield "ScatterNd", [ints([bad]), ones(1), ints(4)], {}, index
        yield "TensorScatterUpdate", [MATRIX, ints([bad]), ones(1, 4)], {}, index
        yield "ReverseSequence", [MATRIX, ints(1, 1, bad)], {"seq_dim": 1}, f"the length {bad}"
        yield "InvertPermutation", [ints(0, bad)], {}, "no permutation"
        yield "Transpose", [MATRIX, ints(0, bad)], {}, axis
        yield "GatherV2", [MATRIX, ints(0), np.int64(bad)], {}, axis
        yield "ReverseV2", [MATRIX, ints(bad)], {}, axis
        yield "Pack", [MATRIX], {"axis": bad}, axis
        yield "Squeeze", [MATRIX], {"squeeze_dims": [bad]}, axis
        for op in ("Sum", "Cumsum", "ExpandDims"):
            yield op, [MATRIX, np.int64(bad)], {}, axis


def bad_constants():
    """Operands that are refused only as constants, or that must be constants."""
    yield "Pad", [MATRIX, ints([-2, 0], [0, 0])], {}, "a padding is -2"
    yield "MirrorPad", [MATRIX, ints([-2, 0], [0, 0])], {"mode": "REFLECT"}, "a padding is -2"
    yield "Split", [np.int32(1), MATRIX], {"num_split": 3}, "a size of 4 does not split into 3 equal parts"
    yield "SplitV", [MATRIX, ints(-2, 5), ZERO], {"num_split": 2}, "size -2"
    yield "ArgMax", [MATRIX, np.int32(9)], {}, "axis 9 is out of range"
    yield "ConcatV2", [MATRIX, MATRIX, np.int32(9)], {}, "axis 9 is out of range"
    yield "Roll", [MATRIX, np.int32(1), np.int32(9)], {}, "axis 9 is out of range"


def constant(name, array):
    return node_def(name, "Const", value=array)


def check_operator(folder, case, operand):
    """`operand` makes the node of each one."""
    op, inputs, attributes, cause = case
    arrays = {f"x{index}": array for index, array in enumerate(inputs)}
    model = graph_def(node_def("y", op, *arrays, **attributes), inputs=map(operand, arrays, inputs))
    assert_refused(save(model, folder, "model.pb"), "node 'y'", cause, inputs=arrays if operand is placeholder else {})


@pytest.mark.parametrize("case", [*zero_steps(), *bad_sizes(), *bad_indices()], ids=case_name)
def test_operators(tmp_path, case):
    """The operands are met while loading, as constants, and in a run, as inputs."""
    check_operator(tmp_path, case, constant)
    check_operator(tmp_path, case, placeholder)


@pytest.mark.parametrize("case", list(bad_constants()), ids=case_name)
def test_constant_operands(tmp_path, case):
    check_operator(tmp_path, case, constant)


PAYLOADS = {"content": field(4, bytes(8)), "large content": field(4, bytes(8000)), "list": field(5, bytes(8))}
SHAPES = [([1], "are stored"), ([-2], "negative"), ([-1, -2], "negative"), ([HUGE, 4], "too large"), ([1] * 17, "16")]


@pytest.mark.parametrize(
    ("payload", "shape", "cause"),
    [
        *((payload, *row) for payload in PAYLOADS for row in SHAPES),
        # A list may be short: its last element is repeated.
        ("content", [3], "takes 12 bytes, but 8 are stored"),
        ("large content", [3000], "takes 12000 bytes, but 8000 are stored"),
    ],
)
def test_payloads_that_disagree_with_their_shape(tmp_path, payload, shape, cause):
    weights = constant("w", tensor_value(np.float32, shape, PAYLOADS[payload]))
    model = graph_def(node_def("y", "Relu", "w"), inputs=[weights])
    assert_refused(save(model, tmp_path, "model.pb"), "node 'w'", cause)


def calling(*nodes, result="a", arguments=("x",)):
    return graph_def(node_def("y", "F", *arguments), functions=[function_def("F", *nodes, result=result)])


SAME = function_def("F", result="a")
NEGATED = function_def("F", node_def("n", "Neg", "a"), result="n:y:0")
F, G = function_value("F"), function_value("G")
GRAPHS = {
    "cycle through node 'a'": graph_def(node_def("a", "Relu", "b"), node_def("b", "Relu", "a")),
    "cycle through node 'y'": graph_def(node_def("y", "Relu", "x", "^y")),
    "node 'y' (F): the graph has a cycle through node 'n'": calling(node_def("n", "Relu", "n"), result="n"),
    "two nodes are named 'x'": graph_def(node_def("x", "Relu", "x")),
    "node 'y' (F): two nodes are named 'a'": calling(node_def("a", "Relu", "a")),
    "two different functions are named 'F'": graph_def(node_def("y", "F", "x"), functions=[SAME, NEGATED]),
    "node 'y' (Relu): the node 'z' is read, but is not in the graph": graph_def(node_def("y", "Relu", "z")),
    "node 'y' (Relu): the node 'c' is read, but is not in the graph": graph_def(node_def("y", "Relu", "x", "^c")),
    "node 'y' (F): the node 'z' is read, but is not in the graph": calling(result="z"),
    "node 'y' (PartitionedCall): the function 'G' is not in": graph_def(node_def("y", "PartitionedCall", "x", f=G)),
    "node 'x' (Placeholder) declares the size -2": graph_def(
        node_def("y", "Relu", "x"), inputs=[placeholder("x", MATRIX, [-2, 4])]
    ),
    "node 'a' has no operator": graph_def(node_def("a", "", "x"), node_def("y", "Relu", "a")),
    "node 'x' (Placeholder) has no output 1": graph_def(node_def("y", "Relu", "x:1")),
    "node 'a' (Relu) has no output 3": graph_def(node_def("a", "Relu", "x"), node_def("y", "Relu", "a:3")),
    "node 'y' (Add): needs 2 inputs, but has 1": graph_def(node_def("y", "AddV2", "x")),
    "node 'y' (F): expected 1 arguments, got 2": calling(arguments=["x", "x"]),
    "node 'y' (While): it has 2 variables": graph_def(node_def("y", "While", *"xx", cond=F, body=F), functions=[SAME]),
    "node 'c' (Const): the attribute 'value' is missing": graph_def(node_def("c", "Const"), node_def("y", "Neg", "c")),
    "node 'y' (AvgPool): the attribute 'strides' is a string": graph_def(node_def("y", "AvgPool", "x", strides="1")),
}


@pytest.mark.parametrize("message", GRAPHS)
def test_graphs(tmp_path, message):
    assert_refused(save(GRAPHS[message], tmp_path, "model.pb"), message)


def test_a_function_may_be_given_twice():
    check(graph_def(node_def("y", "F", "x"), functions=[NEGATED, NEGATED]), {"x": MATRIX}, {"y": -MATRIX})


def test_a_function_that_calls_itself():
    assert "over the limit nesting=64" in error(calling(node_def("again", "F", "a"), result="again:b:0"), {}, status=5)


def test_a_large_tensor_given_to_a_function_as_an_attribute():
    weights = np.arange(1000, dtype=np.float32)
    nodes = constant("c", placeholder_value("given")), node_def("sum", "AddV2", "a", "c:output:0")
    call = node_def("y", "PartitionedCall", "x", f=function_value("F", given=weights))
    check(graph_def(call, functions=[function_def("F", *nodes, result="sum:z:0")]), {"x": weights}, {"y": 2 * weights})


def test_a_small_graph_with_millions_of_outputs():
    nodes = (node_def(f"n{index}", "Unpack", "x", num=65535) for index in range(5000))
    assert "the outputs of the nodes would take over" in error(graph_def(*nodes), {}, status=5)


def case_node(source, branches):
    return node_def("y", "Case", source, source, branches=field(1, b"".join(field(9, text(1, n)) for n in branches)))


def test_the_branches_of_nested_cases_count_as_nesting():
    cases = [
        function_def(f"F{n}", case_node("a", ["F59"] * 63 + [f"F{n + 1}"]), result="y:output:0") for n in range(59)
    ]
    functions = [*cases, function_def("F59", result="a")]
    model = graph_def(node_def("y", "F0", "i"), inputs=[placeholder("i", ZERO)], functions=functions)
    assert "nested 65 deep" in error(model, {}, status=5)


@pytest.mark.parametrize("position", [-1, 0, 1, 2, 3, 4, 5])
def test_a_position_out_of_range_takes_the_last_branch(position):
    functions = [function_def(f"F{n}", constant("c", np.int32(10 + n)), result="c:output:0") for n in range(5)]
    choice = case_node("i", [f"F{n}" for n in range(5)])
    model = graph_def(choice, inputs=[placeholder("i", ZERO)], functions=functions)
    check(model, {"i": np.int32(position)}, {"y": np.int32(10 + (position if 0 <= position < 5 else 4))})
