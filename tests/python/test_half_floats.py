"""Models in float16 and bfloat16 get the fusions of float32, and are rounded only where that is needed."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper

from conftest import (
    assert_close,
    check,
    dump,
    make_model,
    node,
    onnxruntime_outputs,
    optimized_ops,
    random,
    run,
    subgraph,
)

HALVES = pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])


def cast(x, y, dtype):
    return node("Cast", x, y, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def block(dtype, inputs, weights):
    """Attention with its softmax in float32, a spelled-out GELU and a norm."""
    nodes = [
        node("MatMul", "x w", "q"),
        node("Transpose", "x", "keys", perm=[0, 2, 1]),
        node("MatMul", "q keys", "scores"),
        node("Add", "scores mask", "masked"),
        cast("masked", "wide", np.float32),
        node("Softmax", "wide", "exact"),
        cast("exact", "weights", dtype),
        node("MatMul", "weights x", "mixed"),
        node("MatMul", "mixed w", "p"),
        node("Add", "p b", "h"),
        node("Div", "h root", "scaled"),
        node("Erf", "scaled", "erf"),
        node("Add", "erf one", "gate"),
        node("Mul", "h gate", "gated"),
        node("Mul", "gated half", "gelu"),
        node("LayerNormalization", "gelu b b"),
    ]
    weights = weights | {"root": np.sqrt(2), "one": 1, "half": 0.5}
    inputs, weights = ({name: np.asarray(a).astype(dtype) for name, a in part.items()} for part in (inputs, weights))
    return make_model(nodes, inputs, weights=weights), inputs


@HALVES
def test_a_block_runs_as_its_float32_twin(dtype):
    mask = np.zeros((2, 1, 9), dtype)
    mask[1, :, 5:] = ml_dtypes.finfo(dtype).min
    inputs = {"x": random(2, 9, 32, dtype=dtype), "mask": mask}
    weights = {"w": (random(32, 32) / 8).astype(dtype), "b": random(32, dtype=dtype)}
    half, twin = block(dtype, inputs, weights), block(np.float32, inputs, weights)
    ops = optimized_ops(half[0])
    assert [op for op in ops if op != "Cast"] == optimized_ops(twin[0])
    assert "FusedAttention" in ops
    assert ops.count("Cast") == 3
    assert_close(run(*half)["y"], onnxruntime_outputs(*twin)["y"].astype(dtype), rtol=ml_dtypes.finfo(dtype).eps)


@HALVES
def test_a_table_stays_half(dtype):
    model = make_model(
        [node("Gather", "table ids", "rows"), node("Relu", "rows")],
        {"ids": np.int64([3, 1])},
        weights={"table": random(100, 16, dtype=dtype)},
    )
    assert optimized_ops(model) == ["Gather", "Cast", "Relu", "Cast"]
    assert dump(model, "--optimized")["tensors"]["rows"]["dtype"] == np.dtype(dtype).name


def test_casts_that_are_there_to_round_do_round():
    x = np.float32([1.0001, 2049, 1e6, -3e38])
    with np.errstate(over="ignore"):
        rounded = x.astype(np.float16).astype(np.float32)
    trip = [cast("x", "narrow", np.float16), cast("narrow", "y", np.float32)]
    check(make_model(trip, {"x": x}), {"x": x}, rounded, rtol=0, atol=0)

    # The same holds within a half region, and on the way to an integer.
    inputs = {"h": np.zeros(4, np.float16), "f": x}
    nodes = [cast("h", "wide", np.float32), node("Add", "wide f", "x"), *trip]
    check(make_model(nodes, inputs), inputs, rounded, rtol=0, atol=0)
    inputs = {"a": np.float16([3]), "b": np.float16([1e-4])}
    check(make_model([node("Sub", "a b", "c"), cast("c", "y", np.int32)], inputs), inputs, np.int32([3]))


def test_bits_and_sizes_that_depend_on_data():
    inputs = {"x": np.float16([1.5, -2, 3, 0.25])}
    nodes = [
        node("Relu", "x", "kept"),
        cast("kept", "wanted", bool),
        node("Compress", "kept wanted", "some"),
        node("Add", "some some", "twice"),
        node("BitCast", "twice", "bits", to=TensorProto.UINT16),
    ]
    twice = np.float16([3, 6, 0.5])
    check(make_model(nodes, inputs, ["twice", "bits"], opset=26), inputs, [twice, twice.view(np.uint16)])


def test_subgraphs_are_widened():
    # In float16 the square would overflow.
    steps = [node("Mul", "x x", "square"), node("Sqrt", "square", "out")]
    branch = subgraph(steps)
    inputs = {"x": np.float16([300, -2]), "c": np.array(True)}
    model = make_model(node("If", "c", then_branch=branch, else_branch=branch), inputs)
    assert_close(run(model, inputs)["y"], np.float16([300, 2]))


@HALVES
@pytest.mark.parametrize(("rows", "depth", "columns"), [(1, 75, 130), (7, 128, 70), (29, 901, 83)])
@pytest.mark.parametrize("transposed", [0, 1])
def test_a_decoder_keeps_its_weights_half(dtype, rows, depth, columns, transposed):
    w, bias = (random(depth, columns) / depth**0.5).astype(dtype), random(columns).astype(dtype)
    inputs = {"x": random(rows, depth).astype(dtype), "past": random(3, columns).astype(dtype)}
    nodes = [node("Gemm", "x w bias", "new", transB=transposed), node("Concat", "past new", axis=0)]
    weights = {"w": w.T if transposed else w, "bias": bias}
    model = make_model(nodes, inputs, weights=weights)
    new = inputs["x"].astype(np.float64) @ w.astype(np.float64) + bias.astype(np.float64)
    y = run(model, inputs)["y"].view(dtype).astype(np.float64)
    np.testing.assert_allclose(y[3:], new, rtol=float(ml_dtypes.finfo(dtype).eps), atol=1e-5)
    assert "BlockMatMul" in optimized_ops(model)
    assert "PackedMatMul" in optimized_ops(make_model(nodes[0], {"x": inputs["x"]}, weights=weights))
