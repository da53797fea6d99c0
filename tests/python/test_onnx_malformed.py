"""Sizes, indices and divisors that make no sense, for each operator that takes them."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from conftest import cli, ints, make_model, node, save
from malformed import HUGE, IMAGE, MATRIX, ONE, assert_refused, case_name, ones

CODES, CODE_FILTER, ZERO = ones(1, 4, 4, 4, dtype=np.uint8), ones(4, 4, 2, 2, dtype=np.uint8), np.uint8(0)
FILTER, KERNEL = ones(4, 4, 2, 2), {"kernel_shape": [2, 2]}
CONVOLUTIONS = {
    "Conv": [IMAGE, FILTER],
    "ConvTranspose": [IMAGE, FILTER],
    "ConvInteger": [CODES, CODE_FILTER],
    "QLinearConv": [CODES, ONE, ZERO, CODE_FILTER, ONE, ZERO, ONE, ZERO],
    "DeformConv": [IMAGE, FILTER, ones(1, 8, 3, 3)],
}
WINDOWS = [(op, inputs, {}) for op, inputs in CONVOLUTIONS.items()]
WINDOWS += [(op, [IMAGE], KERNEL) for op in ("MaxPool", "AveragePool", "LpPool")]
WINDOWS += [("Col2Im", [ones(1, 4, 9), ints(4, 4), ints(2, 2)], {})]


def zero_steps():
    for bad in (0, -1):
        for op, inputs, attributes in WINDOWS:
            yield op, inputs, attributes | {"strides": [bad, 1]}
            yield op, inputs, attributes | {"dilations": [1, bad]}
        for op, inputs in CONVOLUTIONS.items():
            yield op, inputs, {"group": bad}
        for op in ("MaxPool", "AveragePool", "LpPool"):
            yield op, [IMAGE], {"kernel_shape": [bad, 2]}
        yield "MaxUnpool", [IMAGE, ones(1, 4, 4, 4, dtype=np.int64)], KERNEL | {"strides": [bad, 1]}
        yield "DeformConv", CONVOLUTIONS["DeformConv"], {"offset_group": bad}
        yield "GroupNormalization", [IMAGE, ones(4), ones(4)], {"num_groups": bad}
        yield "DepthToSpace", [IMAGE], {"blocksize": bad}
        yield "SpaceToDepth", [IMAGE], {"blocksize": bad}
        yield "LRN", [IMAGE], {"size": bad}
        yield "Split", [MATRIX], {"num_outputs": bad}
        yield "SplitToSequence", [MATRIX, np.int64(bad)], {}
        yield "STFT", [ones(1, 8, 1), np.int64(bad), ones(4)], {}
        yield "Attention", [ones(1, 2, 4)] * 3, {"q_num_heads": bad, "kv_num_heads": 1}
        yield "Attention", [ones(1, 2, 4)] * 3, {"q_num_heads": 1, "kv_num_heads": bad}
        yield "RotaryEmbedding", [ones(1, 2, 4), ones(1, 2, 2), ones(1, 2, 2)], {"num_heads": bad}
        yield "DequantizeLinear", [CODES, ones(1, 2, 4, 4)], {"block_size": bad}
        yield "Resize", [MATRIX, None, np.float32([1, bad])], {}
    yield "Slice", [MATRIX, ints(0), ints(2), ints(0), ints(0)], {}
    yield "Range", [np.int64(0), np.int64(5), np.int64(0)], {}
    yield "Range", [np.float32(0), ONE, np.float32(0)], {}


def bad_sizes():
    for bad in (-2, HUGE):
        yield "ConstantOfShape", [ints(bad, 4)], {}
        yield "Expand", [ONE, ints(bad, 4)], {}
        yield "Reshape", [MATRIX, ints(bad, 4)], {}
        yield "Tile", [MATRIX, ints(bad, 4)], {}
        yield "Pad", [MATRIX, ints(bad, 0, bad, 0)], {}
        yield "Resize", [MATRIX, None, None, ints(bad, 4)], {}
        yield "CenterCropPad", [MATRIX, ints(bad, 4)], {}
        yield "OneHot", [ints(0, 1), np.int64(bad), ones(2)], {}
        yield "TopK", [MATRIX, ints(bad)], {}
        yield "AffineGrid", [ones(1, 2, 3), ints(1, 1, bad, 4)], {}
        yield "Col2Im", [ones(1, 4, 9), ints(bad, 4), ints(2, 2)], {}
        yield "DFT", [ones(1, 8, 1), np.int64(bad)], {}
        yield "MelWeightMatrix", [np.int64(bad), np.int64(16), np.int64(8000), ONE, np.float32(99)], {}
        yield "RoiAlign", [IMAGE, ones(1, 4), ints(0)], {"output_height": bad}
        for op in ("HannWindow", "HammingWindow", "BlackmanWindow"):
            yield op, [np.int64(bad)], {}
        for op in ("RandomNormal", "RandomUniform"):
            yield op, [], {"shape": [bad, 4]}
        for op, inputs, attributes in WINDOWS:
            yield op, inputs, attributes | {"pads": [bad] * 4}
    yield "Range", [np.int64(-HUGE), np.int64(HUGE), np.int64(1)], {}


def bad_indices():
    for bad in (9, -9, HUGE, -(2**63)):
        index = np.full((1, 1), bad, np.int64)
        for op in ("Gather", "GatherElements", "GatherND"):
            yield op, [MATRIX, index], {}
        yield "ScatterElements", [MATRIX, index, ones(1, 1)], {}
        yield "ScatterND", [MATRIX, index, ones(1, 4)], {}
        yield "TensorScatter", [ones(1, 4, 2), ones(1, 1, 2), ints(bad)], {}
        yield "MaxUnpool", [ones(1, 1, 1, 1), index[None, None]], KERNEL
        yield "RoiAlign", [IMAGE, ones(1, 4), ints(bad)], {}
        yield "ReverseSequence", [ones(3, 1), ints(bad)], {}
        yield "RotaryEmbedding", [ones(1, 1, 1, 4), ones(2, 2), ones(2, 2), index], {}
        for op in ("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"):
            yield op, [ones(1, 4), ints(bad)], {}
        yield "Transpose", [MATRIX], {"perm": [0, bad]}
        yield "CumSum", [MATRIX, np.int64(bad)], {}
        yield "Slice", [MATRIX, ints(0), ints(1), ints(bad)], {}
        for op in ("Squeeze", "Unsqueeze", "ReduceSum", "ReduceMax"):
            yield op, [MATRIX, ints(bad)], {}
        for op in ("Softmax", "ArgMax", "Concat", "Flatten", "Hardmax", "LpNormalization", "Unique"):
            yield op, [MATRIX], {"axis": bad}


@pytest.mark.parametrize("case", [*zero_steps(), *bad_sizes(), *bad_indices()], ids=case_name)
def test_operators(tmp_path, case):
    """The operands are met while loading, as weights, and in a run, as inputs."""
    op, inputs, attributes = case
    names = ["" if array is None else f"x{index}" for index, array in enumerate(inputs)]
    arrays = {name: array for name, array in zip(names, inputs, strict=True) if name}
    only = node(op, names, "y i" if op == "TopK" else "y", **attributes)
    assert_refused(save(make_model(only, {}, weights=arrays, opset=24), tmp_path))
    if arrays:
        assert_refused(save(make_model(only, arrays, opset=24), tmp_path), inputs=arrays)


@pytest.mark.parametrize(
    ("op", "shape", "operands", "attributes", "cause"),
    [
        ("Tile", [3, 4], [ints(1, HUGE)], {}, "too large"),
        ("Tile", ["N", "K"], [ints(1, HUGE)], {}, "past 64 bits"),
        ("Pad", [3, 4], [ints(HUGE, 0, HUGE, 0)], {}, "too large"),
        ("SpaceToDepth", [1, 4, 0, 0], [], {"blocksize": 2**32}, "too large"),
        ("SpaceToDepth", [1, 4, 4, 4], [], {"blocksize": 3}, "4 does not divide into blocks of 3"),
        ("DepthToSpace", [1, 4, 4, 4], [], {"blocksize": 3}, "4 does not divide into blocks of 9"),
    ],
)
def test_impossible_sizes_name_their_node_and_cause(tmp_path, op, shape, operands, attributes, cause):
    weights = dict(zip("w", operands, strict=False))
    model = make_model(node(op, ["x", *weights], **attributes), {"x": (np.float32, shape)}, weights=weights)
    x = ones(*(2 if isinstance(size, str) else size for size in shape))
    assert_refused(save(model, tmp_path), f"node 'y' ({op})", cause, inputs={"x": x})


PAYLOADS = {"raw_data": bytes(8), "float_data": [0, 0], "int32_data": [0, 0], "int64_data": [0, 0]}


@pytest.mark.parametrize("dims", [[1], [3], [-2], [-1, -2], [HUGE, 4]])
@pytest.mark.parametrize(
    ("dtype", "field"),
    [
        (TensorProto.FLOAT, "raw_data"),
        (TensorProto.FLOAT, "float_data"),
        (TensorProto.FLOAT16, "int32_data"),
        (TensorProto.INT64, "int64_data"),
    ],
)
def test_payloads_that_disagree_with_their_shape(tmp_path, dtype, field, dims):
    """As a weight, as an attribute and as an input file."""
    tensor = TensorProto(name="x", data_type=dtype, dims=dims, **{field: PAYLOADS[field]})
    model = make_model(node("Identity", "x"), {})
    model.graph.initializer.append(tensor)
    assert_refused(save(model, tmp_path))
    assert_refused(save(make_model(node("Constant", "", value=tensor), {}), tmp_path))
    onnx.save_tensor(tensor, tmp_path / "x.pb")
    any_shape = {"x": (helper.tensor_dtype_to_np_dtype(dtype), None)}
    process = cli("run", save(make_model(node("Identity", "x"), any_shape), tmp_path), tmp_path / "x.pb", status=None)
    assert process.returncode in (3, 5) and "x.pb" in process.stderr
