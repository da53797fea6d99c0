"""Conv and the pools: their meaning, their shapes and their errors."""

import ml_dtypes
import numpy as np
import pytest

from conftest import check, dump, error, make_model, node, optimized_ops, random, reference_outputs, run

CONVOLUTIONS = {
    "1-D": ((2, 3, 20), (5, 3, 4), {"strides": [3], "pads": [2, 1]}),
    "2-D": ((2, 17, 9, 8), (6, 17, 3, 2), {"dilations": [2, 1], "pads": [1, 0, 2, 3]}),
    "3-D": ((1, 2, 5, 6, 7), (4, 2, 2, 3, 3), {"strides": [1, 2, 2], "pads": [0, 1, 1, 1, 1, 0]}),
    "4-D": ((1, 2, 3, 4, 3, 4), (3, 2, 2, 2, 2, 3), {"pads": [1, 0, 0, 1, 0, 1, 0, 1]}),
    "grouped": ((2, 6, 7, 7), (9, 2, 3, 3), {"group": 3}),
    "depthwise": ((2, 19, 7, 9), (19, 1, 3, 3), {"group": 19, "pads": [1, 1, 1, 1], "kernel_shape": [3, 3]}),
    "multiplier": ((1, 4, 6, 6), (8, 1, 3, 3), {"group": 4}),
    "same upper": ((1, 2, 8, 7), (3, 2, 3, 4), {"auto_pad": "SAME_UPPER", "strides": [2, 2]}),
    "same lower": ((1, 2, 8, 7), (3, 2, 3, 4), {"auto_pad": "SAME_LOWER", "strides": [2, 2]}),
    "same, stride past the kernel": ((1, 2, 8), (3, 2, 1), {"auto_pad": "SAME_UPPER", "strides": [3]}),
    "valid": ((1, 2, 8, 7), (3, 2, 3, 3), {"auto_pad": "VALID", "strides": [2, 3]}),
    "only padding at the edge": ((1, 2, 3, 3), (3, 2, 1, 1), {"pads": [2, 2, 2, 2]}),
    "winograd": ((2, 32, 19, 22), (32, 32, 3, 3), {"pads": [1, 1, 1, 1]}),
    "empty batch": ((0, 2, 5, 5), (3, 2, 3, 3), {}),
}


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_conv(name):
    x, w, attributes = CONVOLUTIONS[name]
    inputs, weights = {"x": random(*x)}, {"w": random(*w), "b": random(w[0])}
    check(make_model(node("Conv", "x w b", **attributes), inputs, weights=weights), inputs, atol=2e-4)


@pytest.mark.parametrize("awkward", [False, True])
@pytest.mark.parametrize(
    ("shape", "outputs", "taps", "dilation", "pads"),
    [
        ((1, 32, 2001), 32, 7, 1, [3, 3]),
        ((3, 19, 403), 70, 8, 3, [30, 0]),
        ((2, 16, 700), 17, 13, 12, [0, 5]),
        ((1, 96, 2100), 100, 11, 5, [25, 25]),
    ],
)
def test_a_long_kernel_on_a_long_signal(shape, outputs, taps, dilation, pads, awkward):
    x = random(*shape)
    if awkward:
        x[0, 1, [0, 50, 151, 252]] = [np.nan, np.inf, 1e8, -1e30]
    weights = {"w": random(outputs, shape[1], taps) / 8, "b": random(outputs)}
    inputs = {"x": x, "r": random(shape[0], outputs, shape[2] + sum(pads) - (taps - 1) * dilation)}
    nodes = [node("Conv", "x w b", "c", pads=pads, dilations=[dilation]), node("Add", "c r", "s"), node("Relu", "s")]
    model = make_model(nodes, inputs, weights=weights)
    y, plain = (run(model, inputs, flag)["y"] for flag in ("--threads=3", "--no-optimize"))
    finite = np.isfinite(plain)
    np.testing.assert_array_equal(y[~finite], plain[~finite])
    actual, expected = (np.where(finite, array, 0).astype(np.float64) for array in (y, plain))
    assert np.all(np.linalg.norm(actual - expected, axis=1) <= 3e-5 * np.linalg.norm(expected, axis=1))
    np.testing.assert_array_equal(run(model, inputs, "--threads=1")["y"], y)


def test_weights_that_are_inputs_take_the_tuned_path():
    inputs = {"x": random(1, 3, 6, 6), "w": random(4, 3, 3, 3), "b": random(4)}
    model = make_model(node("Conv", "x w b"), inputs)
    check(model, inputs)
    assert "PackedConv" in optimized_ops(model)


def test_inputs_of_unknown_rank():
    inputs = {"x": random(1, 3, 6, 6), "w": random(4, 3, 3, 3)}
    check(make_model(node("Conv", "x w"), dict.fromkeys(inputs, (np.float32, None))), inputs)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float16, 2e-3), (ml_dtypes.bfloat16, 2e-2)])
def test_conv_dtypes(dtype, tolerance):
    def model_of(inputs):
        return make_model(node("Conv", "x w", pads=[1, 1, 1, 1]), inputs, opset=22)

    inputs = {"x": random(1, 3, 5, 5, dtype=dtype), "w": random(2, 3, 3, 3, dtype=dtype)}
    wide = {name: array.astype(np.float64) for name, array in inputs.items()}
    expected = reference_outputs(model_of(wide), wide)["y"].astype(dtype)
    check(model_of(inputs), inputs, expected, tolerance, tolerance)
    assert ("PackedConv" in optimized_ops(model_of(inputs))) == (dtype != np.float64)


def test_same_padding_counts_the_dilation():
    inputs = {"x": random(1, 1, 22), "w": random(1, 1, 3)}
    expected = run(make_model(node("Conv", "x w", dilations=[2], pads=[2, 2]), inputs), inputs)["y"]
    assert expected.shape == (1, 1, 22)
    check(make_model(node("Conv", "x w", dilations=[2], auto_pad="SAME_UPPER"), inputs), inputs, expected)


def test_shapes_are_symbolic_and_flow_backwards():
    conv = node("Conv", "x w", group=2, strides=[2, 1], pads=[1, 1, 1, 1])
    weights = {"w": random(8, 3, 3, 3)}
    tensors = dump(make_model(conv, {"x": (np.float32, ["N", None, "H", "W"])}, weights=weights))["tensors"]
    assert tensors["x"]["shape"] == ["N", 6, "H", "W"]
    assert tensors["y"]["shape"] == ["N", 8, "(H+1)//2", "W"]
    tensors = dump(make_model(conv, {"x": (np.float32, None)}, weights=weights))["tensors"]
    assert (len(tensors["x"]["shape"]), tensors["x"]["shape"][1]) == (4, 6)


@pytest.mark.parametrize(
    ("x", "w", "attributes", "message"),
    [
        ((1, 4, 5, 5), (2, 3, 3, 3), {}, "Conv"),
        ((1, 3, 5), (2, 3, 3, 3), {}, "rank"),
        ((1, 3, 2, 5), (2, 3, 3, 3), {}, "does not fit"),
        ((1, 4, 5, 5), (3, 2, 3, 3), {"group": 2}, "groups"),
        ((1, 3, 5, 5), (2, 3, 3, 3), {"group": 0}, "group"),
        ((1, 3, 5, 5), (2, 3, 3, 3), {"strides": [0, 1]}, "strides"),
        ((1, 3, 5, 5), (2, 3, 3, 3), {"pads": [-1, 0, 0, 0]}, "pads"),
        ((1, 3, 5, 5), (2, 3, 3, 3), {"pads": [1, 1], "strides": [1, 1]}, "number of axes"),
        ((1, 3, 5, 5), (2, 3, 3, 3), {"kernel_shape": [2, 2]}, "Conv"),
        ((1, 3, 5, 5), (2, 3, 0, 3), {}, "Conv"),
    ],
)
def test_bad_convolutions(x, w, attributes, message):
    inputs = {"x": random(*x), "w": random(*w)}
    assert message in error(make_model(node("Conv", "x w", **attributes), inputs), inputs)


@pytest.mark.parametrize("size", [1, 2])
def test_an_image_smaller_than_the_window_is_refused_when_it_arrives(size):
    model = make_model(node("Conv", "x w"), {"x": (np.float32, [1, 1, "L"])}, weights={"w": random(1, 1, 3)})
    assert f"L = {size}" in error(model, {"x": random(1, 1, size)})


WINDOWS = {
    "1-D": ((2, 3, 17), {"kernel_shape": [4], "strides": [3], "pads": [2, 1]}),
    "2-D": ((2, 19, 9, 8), {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]}),
    "3-D": ((1, 2, 5, 6, 7), {"kernel_shape": [2, 3, 2], "strides": [1, 2, 2]}),
    "dilated": ((1, 2, 9, 9), {"kernel_shape": [2, 3], "dilations": [3, 2], "pads": [1, 0, 0, 2]}),
    "ceil": ((1, 2, 8, 9), {"kernel_shape": [3, 2], "strides": [2, 2], "ceil_mode": 1}),
    "valid ceil": ((1, 2, 8, 9), {"kernel_shape": [3, 2], "strides": [2, 2], "ceil_mode": 1, "auto_pad": "VALID"}),
    "same ceil": ((1, 2, 8, 7), {"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": 1, "auto_pad": "SAME_UPPER"}),
    "ceil past a small image": ((1, 2, 2, 2), {"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": 1}),
    "same upper": ((1, 2, 8, 7), {"kernel_shape": [3, 2], "strides": [2, 1], "auto_pad": "SAME_UPPER"}),
    "same lower": ((1, 2, 8, 7), {"kernel_shape": [3, 2], "strides": [2, 1], "auto_pad": "SAME_LOWER"}),
}


@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize(
    ("op", "outputs", "options"),
    [
        ("MaxPool", "y", {}),
        ("MaxPool", "y i", {}),
        ("MaxPool", "y i", {"storage_order": 1}),
        ("AveragePool", "y", {}),
        ("AveragePool", "y", {"count_include_pad": 1}),
        ("LpPool", "y", {"p": 3}),
    ],
)
def test_pools(op, outputs, options, window):
    shape, attributes = WINDOWS[window]
    inputs = {"x": random(*shape)}
    check(make_model(node(op, "x", outputs, **attributes, **options), inputs), inputs)


@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize(
    ("op", "options"), [("MaxPool", {}), ("AveragePool", {}), ("AveragePool", {"count_include_pad": 1})]
)
def test_pools_of_wide_planes(op, options, window):
    shape, attributes = WINDOWS[window]
    inputs = {"x": random(*shape[:-1], shape[-1] + 300)}
    check(make_model(node(op, "x", **attributes, **options), inputs), inputs)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.float16, np.float64])
def test_max_pool_dtypes(dtype):
    x = random(1, 2, 6, dtype=dtype)
    model = make_model(node("MaxPool", "x", kernel_shape=[3], strides=[3]), {"x": x})
    check(model, {"x": x}, x.reshape(1, 2, 2, 3).max(-1))


def test_max_pool_keeps_nan_in_any_position():
    x = np.where(np.eye(4, dtype=bool), np.nan, random(4, 4))[None]
    check(make_model(node("MaxPool", "x", kernel_shape=[4]), {"x": x}), {"x": x}, np.full((1, 4, 1), np.nan, "f"))


def test_no_window_starts_past_the_input():
    x = random(1, 1, 12, 12)
    model = make_model(node("MaxPool", "x", kernel_shape=[1, 1], strides=[2, 2], ceil_mode=1), {"x": x})
    check(model, {"x": x}, x[..., ::2, ::2])


def test_an_average_does_not_count_what_overhangs_the_padding():
    x = np.ones((1, 1, 9), np.float32)
    pool = node("AveragePool", "x", kernel_shape=[7], strides=[3], pads=[3, 3], ceil_mode=1, count_include_pad=1)
    check(make_model(pool, {"x": x}), {"x": x}, np.float32([[[4 / 7, 1, 6 / 7, 3 / 6]]]))


def test_a_huge_window_of_padding_is_refused():
    inputs = {"x": random(1, 1, 2, 2)}
    pool = node("MaxPool", "x", kernel_shape=[2**15] * 2, strides=[2**15] * 2, pads=[2**14] * 4)
    assert "too large" in error(make_model(pool, inputs), inputs, status=5)
