"""`--precision bf16`: the kernels are exact on numbers that bfloat16 holds, and close on all others."""

import pickle
import re
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest

from conftest import cli, dump, make_model, node, onnxruntime_outputs, random, run

BF16 = ("--precision", "bf16")
HAS_BF16 = bool(re.search(r"\bavx512_bf16\b", Path("/proc/cpuinfo").read_text()))


def whole(*shape):
    """Whole numbers so small that no product or sum of these tests is rounded."""
    return random(*shape, dtype=np.int32).astype(np.float32)


def bf16_ops(model, *flags):
    nodes = dump(model, "--optimized", *flags)["nodes"]
    return [entry["op"] for entry in nodes if re.search(r"\bbf16\b", str(entry))]


def product(rows, depth, columns, values):
    inputs = {"x": values(rows, depth), "r": values(rows, columns)}
    nodes = [node("Gemm", "x w b", "p"), node("Add", "p r", "s"), node("Relu", "s")]
    return make_model(nodes, inputs, weights={"w": values(depth, columns), "b": values(columns)}), inputs


def convolution(shape, outputs, kernel, attributes, values):
    """Between pools, which keep it channels-last; one of few planes is a stem."""
    inputs = {"x": values(*shape)}
    pool = {"kernel_shape": [2] * len(kernel), "pads": [0] * len(kernel) + [1] * len(kernel)}
    first = node("Identity", "x", "a") if shape[1] <= 4 else node("MaxPool", "x", "a", **pool)
    nodes = [first, node("Conv", "a w b", "c", **attributes), node("Relu", "c", "d"), node("MaxPool", "d", **pool)]
    weights = {"w": values(outputs, shape[1] // attributes.get("group", 1), *kernel), "b": values(outputs)}
    return make_model(nodes, inputs, weights=weights), inputs


def assert_near(model, inputs, rounded, limit=1e-2, marked=True):
    """The same bits on any threads, and an error that shows the rounding where there is some."""
    assert not marked or bool(bf16_ops(model, *BF16)) == (rounded and HAS_BF16)
    outputs = run(model, inputs, *BF16, "--threads=1")
    threaded = run(model, inputs, *BF16, "--threads=3")
    for name, expected in onnxruntime_outputs(model, inputs).items():
        np.testing.assert_array_equal(outputs[name], threaded[name])
        error = np.linalg.norm(outputs[name] - expected) / np.linalg.norm(expected)
        assert 1e-4 < error < limit if rounded and HAS_BF16 else error < 1e-4


@pytest.mark.parametrize(
    "sizes",
    [
        (1, 16, 16),
        (1, 300, 1000),
        (1, 1700, 200),
        (7, 33, 17),
        (50, 65, 130),
        (130, 96, 256),
        (301, 1601, 70),
        (9, 3200, 48),
    ],
)
def test_products(sizes):
    model, inputs = product(*sizes, whole)
    np.testing.assert_array_equal(run(model, inputs, *BF16)["y"], onnxruntime_outputs(model, inputs)["y"])
    assert_near(*product(*sizes, random), rounded=True)


def test_a_product_too_small_to_gain_stays_in_float32():
    assert_near(*product(20, 8, 100, random), rounded=False)


def test_float32_is_the_default():
    assert not bf16_ops(product(20, 64, 64, random)[0])


def test_nan_and_infinity_stay_in_their_rows():
    model, inputs = product(9, 33, 40, whole)
    inputs["x"][2, 32], inputs["x"][5, 0] = np.nan, np.inf
    np.testing.assert_array_equal(run(model, inputs, *BF16)["y"], run(model, inputs, "--no-optimize")["y"])


CONVOLUTIONS = {
    "pointwise": ((2, 24, 13, 11), 40, (1, 1), {}),
    "strided pointwise": ((1, 65, 9, 9), 70, (1, 1), {"strides": [2, 2]}),
    "strided": ((1, 18, 41, 37), 33, (3, 3), {"strides": [2, 2], "pads": [1] * 4}),
    "odd channels": ((1, 201, 9, 9), 20, (3, 3), {"strides": [2, 2], "pads": [1] * 4}),
    "narrow pixels": ((1, 5, 20, 20), 16, (3, 3), {"strides": [2, 2], "pads": [1] * 4}),
    "3x3": ((2, 32, 23, 18), 64, (3, 3), {"pads": [1] * 4}),
    "3x3 ragged": ((1, 53, 7, 9), 147, (3, 3), {"pads": [0, 2, 1, 0]}),
    "3x3 on a pixel": ((1, 16, 1, 1), 16, (3, 3), {"pads": [1] * 4}),
    "3x3 deep": ((1, 1570, 4, 3), 17, (3, 3), {"pads": [1] * 4}),
    "dilated": ((1, 66, 32, 32), 80, (3, 3), {"dilations": [2, 2], "pads": [2] * 4}),
    "5x5": ((1, 64, 32, 32), 64, (5, 5), {"pads": [2] * 4}),
    "groups": ((1, 64, 32, 32), 96, (3, 3), {"group": 2, "pads": [1] * 4}),
    "1-D": ((2, 40, 100), 48, (5,), {"pads": [2, 2]}),
    "3-D": ((1, 16, 6, 9, 9), 32, (3, 3, 3), {"pads": [1] * 6}),
    "stem": ((2, 3, 45, 51), 40, (7, 7), {"strides": [2, 2], "pads": [3] * 4}),
    "dilated stem": ((1, 3, 40, 47), 32, (5, 6), {"dilations": [2, 3], "pads": [4, 1, 2, 7]}),
    "tall stem": ((1, 3, 40, 20), 32, (25, 1), {"strides": [2, 2], "pads": [3, 0] * 2}),
    "1-D stem": ((2, 3, 200), 32, (27,), {"strides": [4], "pads": [13, 13]}),
    "stem of 4 planes": ((1, 4, 20, 33), 16, (3, 3), {"pads": [1] * 4}),
}


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_convolutions(name):
    model, inputs = convolution(*CONVOLUTIONS[name], whole)
    expected = onnxruntime_outputs(model, inputs)["y"]
    np.testing.assert_allclose(run(model, inputs, *BF16)["y"], expected, atol=2e-5 * expected.max())
    assert_near(*convolution(*CONVOLUTIONS[name], random), rounded=True)


def activation(name, x, y):
    if name == "silu":
        return [node("Sigmoid", x, f"{y}_gate"), node("Mul", f"{x} {y}_gate", y)]
    return [node("Relu", x, y) if name == "relu" else node("Gelu", x, y, approximate=name)]


@pytest.mark.parametrize("name", ["silu", "none", "tanh"], ids=["silu", "gelu", "gelu_tanh"])
def test_activations_are_close_everywhere(name):
    """The product adds two numbers that bfloat16 holds, so all the error is the activation's."""
    coarse = np.concatenate([np.arange(-80, 80) / 4, [-(2.0**100), 2.0**100, np.nan]])
    inputs = {"x": np.zeros((len(coarse), 16), np.float32)}
    inputs["x"][:, 0], inputs["x"][:, 1] = coarse, 1
    weights = {"w": np.zeros((16, 128), np.float32)}
    weights["w"][0], weights["w"][1] = 1, np.arange(128) / 512
    model = make_model([node("MatMul", "x w", "p"), *activation(name, "p", "y")], inputs, weights=weights)
    np.testing.assert_allclose(run(model, inputs, *BF16)["y"], run(model, inputs, "--no-optimize")["y"], atol=4e-4)


@pytest.mark.parametrize("name", ["relu", "silu"])
@pytest.mark.parametrize(
    ("wide", "kernel", "stride", "side"), [(96, 3, 2, 57), (38, 5, 1, 21), (33, 3, 1, 14), (48, 3, 1, 5)]
)
def test_separable_blocks(name, wide, kernel, stride, side):
    inputs = {"x": random(2, 16, side, side)}
    weights = {"u": random(wide, 16, 1, 1) / 4, "v": random(wide, 1, kernel, kernel), "w": random(24, wide, 1, 1)}
    window = {"group": wide, "strides": [stride] * 2, "pads": [kernel // 2] * 4}
    nodes = [node("MaxPool", "x", "m", kernel_shape=[2, 2]), node("Conv", "m u", "a"), *activation(name, "a", "b")]
    nodes += [node("Conv", "b v", "c", **window), *activation(name, "c", "d"), node("Conv", "d w", "e")]
    model = make_model([*nodes, node("MaxPool", "e", kernel_shape=[2, 2])], inputs, weights=weights)
    assert "SeparableConv" in [entry["op"] for entry in dump(model, "--optimized", *BF16)["nodes"]]
    assert_near(model, inputs, rounded=True, marked=False)


def test_a_residual_is_added_to_a_3x3():
    inputs = {"x": random(1, 24, 9, 10)}
    nodes = [node("Conv", "x w", "a", pads=[1] * 4), node("Conv", "a v", "b", pads=[1] * 4), node("Add", "a b", "s")]
    weights = {"w": random(40, 24, 3, 3) / 15, "v": random(40, 40, 3, 3) / 19}
    assert_near(make_model([*nodes, node("Tanh", "s")], inputs, weights=weights), inputs, rounded=True)


@pytest.mark.parametrize(("channels", "side"), [(33, 5), (48, 30)])
@pytest.mark.parametrize("prologue", ["normalised", "averaged", "gated"])
def test_pointwise_convolutions_with_a_prologue(prologue, channels, side):
    inputs = {"x": random(2, 20, side, side)}
    weights = {"u": random(channels, 20, 3, 3), "w": random(24, channels, 1, 1)}
    weights |= {name: 1 + np.abs(random(channels)) for name in ("scale", "shift", "mean", "variance")}
    normalise = [node("BatchNormalization", "a scale shift mean variance", "n"), node("Relu", "n", "b")]
    gate = [node("GlobalAveragePool", "a", "m"), node("Sigmoid", "m", "g"), node("Mul", "a g", "b")]
    nodes = [node("Conv", "x u", "c", pads=[1] * 4), node("Relu", "c", "a")]
    nodes += [*(gate if prologue == "gated" else normalise), node("Conv", "b w", "d")]
    nodes.append(node("AveragePool" if prologue == "averaged" else "MaxPool", "d", kernel_shape=[2, 2], strides=[2, 2]))
    model = make_model(nodes, inputs, weights=weights)
    assert_near(model, inputs, rounded=True)


@pytest.mark.parametrize(("length", "features"), [(50, 32), (131, 17), (801, 80)])
def test_attention(length, features):
    inputs = {name: random(1, 2, length, features) for name in "qkv"}
    weights = {"scale": np.float32(features**-0.5), "mask": np.triu(np.full((length, length), -np.inf, np.float32), 1)}
    nodes = [node("Transpose", "k", "t", perm=[0, 1, 3, 2]), node("MatMul", "q t", "s"), node("Mul", "s scale", "m")]
    nodes += [node("Add", "m mask", "a"), node("Softmax", "a", "p"), node("MatMul", "p v")]
    assert_near(make_model(nodes, inputs, weights=weights), inputs, rounded=True)


@pytest.mark.parametrize(("length", "past"), [(50, 3), (131, 70)])
def test_the_attention_operator(length, past):
    inputs = {"q": random(1, 4, length, 24)} | {name: random(1, 2, length, 24) for name in "kv"}
    inputs |= {"mask": random(length, past + length)} | {name: random(1, 2, past, 24) for name in ("old_k", "old_v")}
    attention = node("Attention", "q k v mask old_k old_v", "y all_k all_v", is_causal=1)
    assert_near(make_model(attention, inputs, ["y"], opset=23), inputs, rounded=True)


@pytest.mark.parametrize(("cell", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
@pytest.mark.parametrize(("batch", "size", "direction"), [(1, 256, "forward"), (5, 37, "bidirectional")])
def test_recurrent_cells(cell, gates, batch, size, direction):
    inputs = {"x": random(6, batch, 21)}
    count = 1 + (direction == "bidirectional")
    weights = {"w": random(count, gates * size, 21) / 5, "r": random(count, gates * size, size) / size**0.5}
    model = make_model(node(cell, "x w r", hidden_size=size, direction=direction), inputs, weights=weights)
    assert_near(model, inputs, rounded=True)


@pytest.fixture
def files(tmp_path):
    model, inputs = product(20, 64, 64, random)
    expected = onnxruntime_outputs(model, inputs)["y"]
    onnx.save(model, tmp_path / "model.onnx")
    np.savez(tmp_path / "inputs.npz", **inputs)
    np.save(tmp_path / "right.npy", expected)
    np.save(tmp_path / "wrong.npy", 1.1 * expected)
    return tmp_path


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("run --expect right.npy", 0),
        ("run --expect wrong.npy", 1),
        ("run --expect right.npy --atol 1e-4", int(HAS_BF16)),
        ("compare", 0),
        ("compare --tolerance 1e-4", int(HAS_BF16)),
    ],
)
def test_tolerances_follow_the_precision(files, command, status):
    name, *flags = command.split()
    process = cli(name, "model.onnx", "inputs.npz", *BF16, *flags, status=status, cwd=files)
    assert ("runs in float32" in process.stderr) != HAS_BF16


def test_the_plain_path_says_that_it_runs_in_float32(files):
    flags = [*BF16, "--no-optimize", "--expect", "right.npy"]
    assert "runs in float32" in cli("run", "model.onnx", "inputs.npz", *flags, cwd=files).stderr


def test_python_reports_the_precision_in_effect():
    import tinfer

    model, inputs = product(20, 64, 64, random)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        session = tinfer.InferenceSession(model.SerializeToString(), precision="bf16")
        copy = pickle.loads(pickle.dumps(session))
    assert bool(caught) != HAS_BF16
    assert session.precision == copy.precision == ("bf16" if HAS_BF16 else "f32")
    np.testing.assert_array_equal(copy.run(None, inputs)[0], run(model, inputs, *BF16)["y"])

    options = tinfer.SessionOptions(graph_optimization_level=tinfer.GraphOptimizationLevel.ORT_DISABLE_ALL)
    with pytest.warns(UserWarning, match="runs in float32"):
        assert tinfer.InferenceSession(model.SerializeToString(), options, precision="bf16").precision == "f32"
