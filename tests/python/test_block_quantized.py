"""Weights that are quantised in blocks: MatMulNBits, GatherBlockQuantized, and DequantizeLinear before a product.

Weights of up to 4,096 elements are expanded at load, so those that test the kernels are larger.
"""

import ml_dtypes
import numpy as np
import pytest
from onnx import helper

from conftest import assert_close, check, dump, error, make_model, node, onnxruntime_outputs, optimized_ops, random, run

generator = np.random.default_rng(0)


def microsoft_model(nodes, inputs, weights, outputs=None):
    model = make_model(nodes, inputs, outputs, weights)
    if all(opset.domain != "com.microsoft" for opset in model.opset_import):
        model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return model


def pack(codes, bits):
    """Along the last axis, from the lowest bits up."""
    per_byte = 8 // bits
    padded = np.pad(codes, [(0, 0)] * (codes.ndim - 1) + [(0, -codes.shape[-1] % per_byte)])
    return (padded.reshape(*codes.shape[:-1], -1, per_byte) << bits * np.arange(per_byte)).sum(-1).astype(np.uint8)


class NBits:
    """The weights of a MatMulNBits, with the float64 `matrix` that they stand for."""

    def __init__(self, depth, columns, bits=4, block=32, zeros=None, groups=None, scales=np.float32, dtype=np.float32):
        blocks = -(-depth // block)
        codes = generator.integers(0, 2**bits, (columns, blocks * block))
        scale = (random(columns, blocks) / 2**bits / depth**0.5).astype(scales).astype(dtype)
        zero = np.full((columns, blocks), 2 ** (bits - 1))
        self.weights = {"codes": pack(codes.reshape(columns, blocks, block), bits), "scales": scale}
        if zeros == "packed":
            zero = generator.integers(0, 2**bits, zero.shape)
            self.weights["zeros"] = pack(zero, bits)
        if zeros == "float":
            zero = self.weights["zeros"] = (zero + random(*zero.shape)).astype(dtype)
        if groups is not None:
            self.weights["groups"] = groups.astype(np.int32)
        group = np.arange(depth) // block if groups is None else groups
        self.matrix = ((codes[:, :depth] - zero[:, group].astype(float)) * scale[:, group]).T
        self.attributes = {"K": depth, "N": columns, "bits": bits, "block_size": block}

    def node(self, output="y", **attributes):
        names = [name if name in self.weights else "" for name in ("codes", "scales", "zeros", "groups", "bias")]
        return node("MatMulNBits", ["x", *names], output, domain="com.microsoft", **self.attributes | attributes)

    def model(self, x, **attributes):
        return microsoft_model(self.node(**attributes), {"x": x}, self.weights)


def rounded(x, length):
    """As accuracy level 4 allows: to 8 bits, with a scale for each `length` elements."""
    pieces = np.pad(x, [(0, 0), (0, -x.shape[1] % length)]).reshape(len(x), -1, length)
    largest = np.abs(pieces).max(-1, keepdims=True)
    codes = np.rint(pieces * (np.float32(127) / np.maximum(largest, 1e-30)))
    return (codes * (largest / 127)).reshape(len(x), -1)[:, : x.shape[1]]


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("zeros", [None, "packed", "float"])
@pytest.mark.parametrize(
    ("rows", "depth", "columns", "block"), [(1, 96, 130, 32), (11, 75, 57, 16), (29, 901, 83, 256)]
)
def test_matmul_nbits(bits, zeros, rows, depth, columns, block):
    weights, x = NBits(depth, columns, bits, block, zeros), random(rows, depth)
    check(weights.model(x), {"x": x}, (x @ weights.matrix).astype(np.float32))
    assert optimized_ops(weights.model(x)) == ["BlockMatMul"]

    # A CPU without fast products of bytes stays in float32.
    y = run(weights.model(x, accuracy_level=4), {"x": x})["y"]
    assert min(np.abs(y - a @ weights.matrix).max() for a in (rounded(x, min(block, 32)), x)) < 2e-5


@pytest.mark.parametrize("zeros", [None, "packed", "float"])
def test_matmul_nbits_agrees_with_onnxruntime(zeros):
    weights, x = NBits(160, 40, zeros=zeros), random(2, 3, 160)
    weights.weights["bias"] = random(40)
    check(weights.model(x), {"x": x})


def test_level_4_is_as_accurate_as_onnxruntime():
    weights, x = NBits(512, 256, block=64), random(16, 512)
    model = weights.model(x, accuracy_level=4)
    ours, theirs = (np.std(f(model, {"x": x})["y"] - x @ weights.matrix) for f in (run, onnxruntime_outputs))
    assert ours <= theirs


@pytest.mark.parametrize("level", [0, 4])
@pytest.mark.parametrize("rows", [1, 5, 40, 601])
def test_threads_give_the_same_bits(level, rows):
    weights, x = NBits(512, 330), random(rows, 512)
    one, three = (run(weights.model(x, accuracy_level=level), {"x": x}, "--threads", n)["y"] for n in (1, 3))
    np.testing.assert_array_equal(one, three)
    np.testing.assert_allclose(one, x @ weights.matrix, atol=0.02 if level else 1e-5)


@pytest.mark.parametrize("level", [0, 4])
def test_nan_stays_in_its_row(level):
    weights, x = NBits(64, 70), random(3, 64)
    x[0, 37], x[1] = np.nan, 0
    y = run(weights.model(x, accuracy_level=level), {"x": x})["y"]
    assert np.isnan(y[0]).all() and (y[1] == 0).all() and np.isfinite(y[2]).all()


@pytest.mark.parametrize(("scales", "dtype"), [(ml_dtypes.bfloat16, np.float32), (np.float16, np.float16)])
@pytest.mark.parametrize("rows", [1, 20])
def test_half_scales(scales, dtype, rows):
    weights, x = NBits(128, 70, zeros="packed", scales=scales, dtype=dtype), random(rows, 128, dtype=dtype)
    check(weights.model(x), {"x": x}, (x @ weights.matrix).astype(dtype), atol=2e-3 if dtype == np.float16 else 1e-5)
    assert "BlockMatMul" in optimized_ops(weights.model(x))


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("kind", ["sorted", "shuffled", "uneven"])
def test_group_indices(bits, kind):
    regular = np.arange(91) // 32
    groups = {"sorted": regular, "shuffled": generator.permutation(regular), "uneven": np.arange(91) % 2}[kind]
    weights, x = NBits(91, 50, bits, zeros="packed", groups=groups), random(3, 91)
    check(weights.model(x), {"x": x}, (x @ weights.matrix).astype(np.float32))
    assert ("BlockMatMul" in optimized_ops(weights.model(x))) == (kind != "uneven")


@pytest.mark.parametrize("rows", [1, 3, 30])
@pytest.mark.parametrize("outputs", [["y"], ["y", "sum"]])
def test_epilogue(rows, outputs):
    weights = NBits(64, 70)
    weights.weights["bias"] = random(70)
    inputs = {"x": random(rows, 64), "residual": random(rows, 70), "gate": random(rows, 70)}
    after = [node("Add", "residual p", "sum"), node("Tanh", "sum", "t"), node("Mul", "gate t")]
    model = microsoft_model([weights.node("p"), *after], inputs, weights.weights, outputs)
    check(model, inputs)
    assert (optimized_ops(model) == ["BlockMatMul"]) == (len(outputs) == 1)


def test_shapes_are_inferred():
    model = NBits(64, 20).model((np.float32, ["B", "T", None]))
    assert dump(model)["tensors"]["y"] == {"dtype": "float32", "shape": ["B", "T", 20]}


@pytest.mark.parametrize("change", [{"bits": 3}, {"block_size": 24}, {"N": 21}, {"K": 0}, {"weight_prepacked": 1}])
def test_wrong_attributes_are_refused(change):
    x = random(1, 64)
    assert "NBits" in error(NBits(64, 20).model(x, **change), {"x": x})


def test_a_group_out_of_range_is_refused():
    weights, x = NBits(64, 20, groups=np.arange(64) // 32), random(1, 64)
    weights.weights["groups"][5] = 2
    assert "a group index is 2" in error(weights.model(x), {"x": x}, status=None)


def dequantized(shape, dtype, axis, block, has_zeros):
    """A DequantizeLinear that gives `w`, its weights, and its result. With no axis there is one scale."""
    limits = ml_dtypes.iinfo(dtype)
    sizes = [] if axis is None else [shape[axis]]
    if block:
        sizes = [-(-size // block) if index == axis else size for index, size in enumerate(shape)]
    codes, zeros = (generator.integers(int(limits.min), int(limits.max) + 1, size) for size in (shape, sizes))
    scales = np.asarray(random(*sizes) / np.float32(8 * int(limits.max)))
    weights = {"codes": codes.astype(dtype), "scales": scales} | ({"zeros": zeros.astype(dtype)} if has_zeros else {})

    def spread(parameters):
        if block:
            return np.take(parameters, np.arange(shape[axis]) // block, axis)
        return parameters[:, None] if axis == 0 else parameters

    result = ((codes - spread(zeros) * has_zeros) * spread(scales)).astype(np.float32)
    return node("DequantizeLinear", list(weights), "w", axis=axis or 0, block_size=block), weights, result


GRANULARITIES = [(None, 0), (0, 0), (1, 0), (0, 48), (1, 16), (0, 10)]
CODES = [(ml_dtypes.int4, False), (ml_dtypes.uint4, True), (ml_dtypes.int4, True), (np.int8, True), (np.uint8, False)]


@pytest.mark.parametrize(("dtype", "has_zeros"), CODES)
@pytest.mark.parametrize(("axis", "block"), GRANULARITIES)
@pytest.mark.parametrize("transposed", [0, 1])
def test_dequantize_before_product(dtype, has_zeros, axis, block, transposed):
    dequantize, weights, w = dequantized((141, 37), dtype, axis, block, has_zeros)
    w = w.T if transposed else w
    inputs = {"x": random(3, len(w))}
    model = make_model([dequantize, node("Gemm", "x w", transB=transposed)], inputs, weights=weights)
    check(model, inputs, inputs["x"] @ w)
    stays_narrow = axis is None or ((axis == transposed) == (block > 0) and block % 16 == 0)
    assert optimized_ops(model) == ["BlockMatMul" if stays_narrow else "PackedMatMul"]


@pytest.mark.parametrize("attributes", [{}, {"output_dtype": 10}])
def test_dequantize_to_half_before_product(attributes):
    _, weights, _ = dequantized((128, 70), ml_dtypes.int4, 0, 32, False)
    weights["scales"], x = weights["scales"].astype(np.float16), random(2, 128, dtype=np.float16)
    nodes = [node("DequantizeLinear", list(weights), "w", axis=0, block_size=32, **attributes), node("MatMul", "x w")]
    model = make_model(nodes, {"x": x}, weights=weights, opset=23)
    w = weights["codes"].astype(np.float32) * weights["scales"].repeat(32, 0)
    check(model, {"x": x}, (x @ w).astype(np.float16), atol=2e-3)
    assert "BlockMatMul" in optimized_ops(model)


@pytest.mark.parametrize(("dtype", "has_zeros"), CODES)
@pytest.mark.parametrize(("axis", "block"), GRANULARITIES)
@pytest.mark.parametrize(("length", "indices"), [(40, [[3, -1, 0], [49, 3, 7]]), (37, 5)])
def test_dequantize_before_gather(dtype, has_zeros, axis, block, length, indices):
    dequantize, weights, w = dequantized((150, length), dtype, axis, block, has_zeros)
    inputs = {"i": np.array(indices)}
    model = make_model([dequantize, node("Gather", "w i")], inputs, weights=weights)
    check(model, inputs, w[inputs["i"]])
    assert (optimized_ops(model)[-1] == "DequantizeLinear") == (axis != 0 or block == 0)


@pytest.mark.parametrize(
    ("dtype", "bits"), [(np.uint8, 2), (np.uint8, 4), (np.uint8, 8), (ml_dtypes.int4, 4), (ml_dtypes.uint4, 4)]
)
@pytest.mark.parametrize("has_zeros", [False, True])
def test_gather_block_quantized(dtype, bits, has_zeros):
    def codes(*shape):
        values = generator.integers(0, 2**bits, shape)
        return pack(values, bits) if dtype == np.uint8 else (values + ml_dtypes.iinfo(dtype).min).astype(dtype)

    weights = {"codes": codes(60, 96), "scales": random(60, 3)} | ({"zeros": codes(60, 3)} if has_zeros else {})
    inputs = {"i": np.array([[1, 29, -2]])}
    names = ["codes", "i", *list(weights)[1:]]
    gather = node("GatherBlockQuantized", names, domain="com.microsoft", bits=bits, block_size=32)
    model = microsoft_model(gather, inputs, weights)
    assert_close(check(model, inputs)["y"][:, 2:], run(model, {"i": np.array([[0, 0, 58]])})["y"][:, 2:])
    assert optimized_ops(model)[-1] == "DequantizeLinear"
