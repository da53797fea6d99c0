"""Answers that must survive a change of layout or kernel: each goes through the whole optimizer."""

import numpy as np
import pytest

from conftest import check, make_model, node, random


@pytest.mark.parametrize(("shape", "channels"), [([2, 8], 8), ([16], 1)])
def test_batch_normalization_of_a_low_rank_after_a_channels_last_region(shape, channels):
    inputs = {"x": random(2, 3, 6, 6)}
    s, b, m, v = random(channels), random(channels), random(channels), random(channels) ** 2 + 1
    weights = {"w": random(8, 3, 3, 3), "shape": shape, "s": s, "b": b, "m": m, "v": v}
    nodes = [node("Conv", "x w", "c"), node("GlobalMaxPool", "c", "p"), node("Reshape", "p shape", "flat")]
    flat = check(make_model(nodes, inputs, weights=weights), inputs)["flat"]
    model = make_model([*nodes, node("BatchNormalization", "flat s b m v")], inputs, weights=weights)
    check(model, inputs, (flat - m) / np.sqrt(v + np.float32(1e-5)) * s + b)


def test_the_global_average_of_a_hundred_million_ones():
    inputs = {"x": np.ones(1, np.float32)}
    nodes = [node("Expand", "x shape", "ones"), node("GlobalAveragePool", "ones")]
    model = make_model(nodes, inputs, weights={"shape": [1, 1, 10_000, 10_000]})
    check(model, inputs, np.ones((1, 1, 1, 1), np.float32), rtol=0, atol=0)


@pytest.mark.parametrize("size", [2, 3, 9])
@pytest.mark.parametrize("channels", [1, 19])
@pytest.mark.parametrize("after_convolution", [False, True])
def test_a_maximum_keeps_nan_in_any_position(size, channels, after_convolution):
    x = random(size * size, channels, size, size)
    x = np.where(np.eye(size * size, dtype=bool).reshape(-1, 1, size, size), np.float32("nan"), x)
    nodes = [
        node("Conv", "x w", "c") if after_convolution else node("Identity", "x", "c"),
        node("MaxPool", "c", "window", kernel_shape=[size, size]),
        node("GlobalMaxPool", "c", "global"),
        node("ReduceMax", "c axes", "reduced"),
    ]
    weights = {"w": random(channels, channels, 1, 1), "axes": [2, 3]}
    model = make_model(nodes, {"x": x}, ["window", "global", "reduced"], weights)
    check(model, {"x": x}, [np.full((size * size, channels, 1, 1), np.nan, np.float32)] * 3)
