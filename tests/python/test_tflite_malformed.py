"""TFLite files that no converter would write. Each is refused with its file, node and cause."""

import numpy as np
import pytest

from conftest import check, ints
from malformed import HUGE, IMAGE, MATRIX, ONE, assert_refused, case_name, ones
from tensorflow_files import tflite_file
from tensorflow_files import tflite_operator as operator
from tensorflow_files import tflite_subgraph as subgraph
from tensorflow_files import tflite_tensor as tensor

FILTER, LARGEST = ones(4, 2, 2, 4), 2**31 - 1
WINDOW = {"padding": "VALID", "stride_w": 1, "stride_h": 1}
POOL = WINDOW | {"width": 2, "height": 2}
WINDOWS = [
    ("CONV_2D", [IMAGE, FILTER], "Conv", WINDOW),
    ("DEPTHWISE_CONV_2D", [IMAGE, ones(1, 2, 2, 4)], "Depthwise", WINDOW),
    ("TRANSPOSE_CONV", [ints(1, 5, 5, 4), FILTER, IMAGE], "TransposeConv", WINDOW),
    ("MAX_POOL_2D", [IMAGE], "Pool", POOL),
    ("AVERAGE_POOL_2D", [IMAGE], "Pool", POOL),
]


def zero_steps():
    for bad in (0, -1):
        for op, inputs, kind, options in WINDOWS:
            yield op, inputs, {kind: options | {"stride_w": bad}}, f"'strides' is [1,{bad}]"
        for op, inputs, kind, options in WINDOWS[:2]:
            yield op, inputs, {kind: options | {"dilation_h": bad}}, f"'dilations' is [{bad},1]"
        yield "MAX_POOL_2D", [IMAGE], {"Pool": POOL | {"width": bad}}, f"'kernel_shape' is [2,{bad}]"
        yield "DEPTH_TO_SPACE", [IMAGE], {"DepthToSpace": {"first": bad}}, f"'block_size' is {bad}"
        yield "SPACE_TO_DEPTH", [IMAGE], {"SpaceToDepth": {"first": bad}}, f"'block_size' is {bad}"
        yield "SPACE_TO_BATCH_ND", [IMAGE, ints(bad, 1), ints([0, 0], [0, 0])], {}, f"the block is [{bad},1]"
    for op, inputs, kind, options in WINDOWS:
        yield op, inputs, {kind: options | {"padding": 7}}, "the padding is 7"
    yield "CONV_2D", [IMAGE, FILTER], {}, "'strides' is [0,0]"
    yield "CONV_2D", [IMAGE, ones(4, 2, 2, 0)], {"Conv": WINDOW}, "input 1 has the shape [4,2,2,0]"
    yield "CONV_2D", [IMAGE, ones(3, 2, 2, 2)], {"Conv": WINDOW}, "3 channels do not divide into 2 groups"
    yield "DEPTHWISE_CONV_2D", [IMAGE, ones(1, 2, 2, 6)], {"Depthwise": WINDOW}, "do not divide into 4 groups"
    yield "STRIDED_SLICE", [MATRIX, ints(0), ints(2), ints(0)], {}, "a step is 0"
    yield "RANGE", [np.int32(0), np.int32(5), np.int32(0)], {}, "the delta is 0"
    for op in ("DIV", "FLOOR_DIV", "FLOOR_MOD"):
        yield op, [ints(1), ints(0)], {}, "integer division by zero"


def bad_sizes():
    for bad, cause in ((-2, "size -2"), (HUGE, "too large")):
        yield "FILL", [ints(bad, 4), ONE], {}, cause
        yield "BROADCAST_TO", [ONE, ints(bad, 4)], {}, cause
        yield "RESHAPE", [MATRIX, ints(bad, 4)], {}, cause
        yield "RESIZE_NEAREST_NEIGHBOR", [IMAGE, ints(bad, 4)], {}, cause
    yield "RESHAPE", [MATRIX], {"Reshape": {"values": [-2, 4]}}, "size -2"
    yield "RESHAPE", [MATRIX], {"Reshape": {"values": [LARGEST, LARGEST]}}, "cannot reshape [3,4]"
    yield "SLICE", [MATRIX, ints(0, 0), ints(-2, 1)], {}, "a size is -2"
    yield "CONV_2D", [IMAGE, FILTER, ones(3)], {"Conv": WINDOW}, "axis 0 of 'x2' is 3"
    yield "FULLY_CONNECTED", [MATRIX, ones(2, 5)], {}, "cannot reshape [3,4] to [-1,5]"
    for update in (ones(4, 4), ones(2)):
        yield "DYNAMIC_UPDATE_SLICE", [MATRIX, update, ints(0, 0)], {}, "does not fit into [3,4]"


def bad_indices():
    for bad in (9, -9, LARGEST, -(2**31)):
        index, axis = f"the index {bad} is out of range", f"axis {bad} is out of range"
        yield "GATHER", [MATRIX, ints(bad)], {}, index
        yield "GATHER_ND", [MATRIX, ints([bad])], {}, index
        yield "EMBEDDING_LOOKUP", [ints(bad), MATRIX], {}, index
        yield "SCATTER_ND", [ints([bad]), ones(1), ints(4)], {}, index
        yield "GATHER", [MATRIX, ints(0)], {"Gather": {"first": bad}}, axis
        yield "CONCATENATION", [MATRIX, MATRIX], {"Concatenation": {"axis": bad}}, axis
        yield "SQUEEZE", [MATRIX], {"Squeeze": {"values": [bad]}}, axis
        yield "TRANSPOSE", [MATRIX, ints(0, bad)], {}, axis
        yield "MEAN", [MATRIX, ints(bad)], {}, axis


X, H, Y = (tensor(name, MATRIX) for name in "xhy")
RELU = operator("RELU", [0], [1])


@pytest.mark.parametrize("case", [*zero_steps(), *bad_sizes(), *bad_indices()], ids=case_name)
def test_operators(tmp_path, case):
    """The operands are met while loading, as constants, and in a run, as inputs."""
    op, inputs, options, cause = case
    arrays = {f"x{index}": array for index, array in enumerate(inputs)}
    indices = list(range(len(inputs)))
    only = operator(op, indices, [len(inputs)], **options)
    constants = [tensor(name, array, data=array.tobytes()) for name, array in arrays.items()]
    assert_refused(tflite_file(tmp_path, subgraph([*constants, Y], only, inputs=[])), "node 'y'", cause)
    model = tflite_file(tmp_path, subgraph([*map(tensor, arrays, inputs), Y], only, inputs=indices))
    assert_refused(model, "node 'y'", cause, inputs=arrays)


@pytest.mark.parametrize("size", [8, 8000])
@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        ([1], "takes 4 bytes"),
        ([3000], "takes 12000 bytes"),
        ([-2], "negative"),
        ([-1, -2], "negative"),
        ([LARGEST] * 3, "too large"),
        ([1] * 17, "at most 16 axes"),
    ],
)
def test_payloads_that_disagree_with_their_shape(tmp_path, size, shape, cause):
    model = tflite_file(tmp_path, subgraph([X | {"shape": shape, "data": bytes(size)}, Y], RELU, inputs=[]))
    assert_refused(model, "node 'y' (RELU): tensor 'x'", cause)


def dequantized(**quantization):
    codes = tensor("x", MATRIX.astype(np.int8), quantization=quantization)
    return subgraph([codes, Y], operator("DEQUANTIZE", [0], [1]))


def one_operator(*arguments, **options):
    return subgraph([X, Y], operator(*arguments, **options))


SUBGRAPHS = {
    "node 'h' (ADD): the tensor 'y' is read before it is computed": subgraph(
        [X, H, Y], operator("ADD", [0, 2], [1]), operator("RELU", [1], [2])
    ),
    "node 'y' (RELU): the tensor 'y' is read before it is computed": one_operator("RELU", [1], [1]),
    "the tensor 'y' is read before it is computed": subgraph([X, H, Y], RELU),
    "node 'y' (NEG): the tensor 'y' already has a value": subgraph([X, Y], RELU, operator("NEG", [0], [1])),
    "node 'x' (NEG): the tensor 'x' already has a value": subgraph([X, Y], operator("NEG", [0], [0]), RELU),
    "tensor 0 is listed twice as an input": subgraph([X, Y], RELU, inputs=[0, 0]),
    "the tensor 'x' declares the size -2": subgraph([X | {"shape_signature": [-2, 4]}, Y], RELU),
    "the model has no outputs": subgraph([X, Y], RELU, outputs=[]),
    "it refers to tensor 8, but there are 2": subgraph([X, Y], RELU, inputs=[8]),
    "it refers to tensor 9, but there are 2": subgraph([X, Y], RELU, outputs=[9]),
    "node 'y' (RELU): it refers to tensor 9": one_operator("RELU", [9], [1]),
    "node '#0' (RELU): it refers to tensor -1": one_operator("RELU", [0], [-1]),
    "node 'y' (Relu): input 0 is missing": one_operator("RELU", [-9], [1]),
    "node 'y' (RANK): input 0 is missing": one_operator("RANK", [], [1]),
    "node 'y' (SHAPE): input 0 is missing": one_operator("SHAPE", [], [1]),
    "node 'y' (RELU): expected at most 1 outputs, got 2": subgraph([X, H, Y], operator("RELU", [0], [2, 1])),
    "it refers to operator code 9": subgraph([X, Y], RELU | {"code_index": 9}),
    "node 'y' (RELU): tensor 'x': it refers to buffer 9": subgraph([X | {"buffer": 9}, Y], RELU, inputs=[]),
    "node 'y' (IF): it refers to subgraph 9": one_operator("IF", [0, 0], [1], If={"first": 9}),
    "node 'y' (WHILE): it refers to subgraph -1": one_operator("WHILE", [0], [1], While={"second": -1}),
    "node 'y' (WHILE): subgraphs are nested 65 deep": one_operator("WHILE", [0], [1], While={}),
    "node 'x' (Expand): the size -2": subgraph([X | {"shape": [-2], "is_variable": True}, Y], RELU, inputs=[]),
    "node 'y' (DEQUANTIZE): the tensor 'x' has 3 scales and 2": dequantized(scales=[1] * 3, zero_points=[0, 0]),
    "node 'y' (DEQUANTIZE): a zero point of the tensor 'x' is out of": dequantized(scales=[1], zero_points=[128]),
    "node 'y' (DequantizeLinear): axis 9 is out of range": dequantized(scales=[1] * 3, axis=9),
    "is 2, but axis 0 of 'x' is 3": dequantized(scales=[1] * 2),
}


@pytest.mark.parametrize("message", SUBGRAPHS)
def test_subgraphs(tmp_path, message):
    assert_refused(tflite_file(tmp_path, SUBGRAPHS[message]), message)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"subgraphs": []}, "it refers to subgraph 0, but there are 0"),
        ({"signatures": [{"key": "only", "subgraph": 9}]}, "it refers to subgraph 9, but there are 1"),
        ({"buffers": [{}, {"offset": 2**63, "size": 48}]}, f"48 are needed at offset {2**63}"),
        ({"buffers": [{}, {"offset": 4096, "size": 2**64 - 1}]}, f"{2**64 - 1} are needed at offset 4096"),
    ],
)
def test_tables_of_the_file(tmp_path, fields, message):
    assert_refused(tflite_file(tmp_path, subgraph([X | {"buffer": 1}, Y], RELU, inputs=[]), **fields), message)


def test_a_scale_of_zero_is_no_fault(tmp_path):
    """Converters write it for a channel of zeros."""
    model = tflite_file(tmp_path, dequantized(scales=[2, 0, 1]))
    check(model, {"x": MATRIX.astype(np.int8)}, {"y": MATRIX * np.float32([[2], [0], [1]])})
