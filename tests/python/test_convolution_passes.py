"""What the optimizer folds into a convolution, and how far a channels-last region reaches."""

import numpy as np
import pytest

from conftest import check, make_model, node, optimized_ops, random, run

CHANNELS = 8


def around_conv(after=(), before=(), weights=None, outputs=None, channels=CHANNELS):
    """Checks a model in which `before` turns x into p, a convolution p into c, and `after` follows; gives its plan."""
    conv = node("Conv", "p w b" if before else "x w b", "c", pads=[1, 1, 1, 1])
    weights = {"w": random(channels, 3, 3, 3), "b": random(channels), **(weights or {})}
    model = make_model([*before, conv, *after], {"x": (np.float32, ["N", 3, "H", "W"])}, outputs, weights)
    check(model, {"x": random(2, 3, 6, 5)}, atol=1e-4)
    return optimized_ops(model)


def statistics(channels=CHANNELS):
    return {"s": random(channels), "t": random(channels), "m": random(channels), "v": random(channels) ** 2 + 0.1}


@pytest.mark.parametrize("channels", [CHANNELS, 300])
def test_normalisation_scale_shift_and_activation_fold(channels):
    after = [node("BatchNormalization", "c s t m v", "n"), node("Mul", "k n", "q"), node("Add", "q a", "r")]
    weights = {**statistics(channels), "k": random(channels, 1, 1), "a": random(1, channels, 1, 1)}
    assert around_conv([*after, node("Relu", "r")], weights=weights, channels=channels) == ["PackedConv"]


def test_an_infinite_scale_stays_out_of_the_weights():
    scale = np.full((CHANNELS, 1, 1), np.inf, np.float32)
    assert "Mul" in around_conv([node("Mul", "c k")], weights={"k": scale})


def test_a_factor_along_another_axis_is_not_a_scale():
    assert "Mul" in around_conv([node("Mul", "c k")], weights={"k": random(5)}, channels=5)


def test_residual_is_fused_and_what_scales_it_is_not():
    after = [node("Conv", "c u", "d"), node("Add", "c d", "e"), node("Mul", "e k")]
    weights = {"u": random(CHANNELS, CHANNELS, 1, 1), "k": random(CHANNELS, 1, 1)}
    assert around_conv(after, weights=weights) == ["PackedConv", "PackedConv", "Mul", "Transpose"]


def test_nothing_folds_past_an_activation_or_into_a_value_with_another_use():
    assert "Add" in around_conv([node("Relu", "c", "r"), node("Add", "r a")], weights={"a": random(CHANNELS, 1, 1)})
    assert "Relu" in around_conv([node("Relu", "c")], outputs=["c", "y"])


@pytest.mark.parametrize(
    ("pads", "value", "mode", "fused"),
    [
        ([0, 0, 1, 0, 0, 0, 2, 3], 0, "constant", True),
        ([0, 0, 1, 1, 0, 0, 1, 1], 2, "constant", False),
        ([0, 0, 1, 1, 0, 0, 1, 1], 0, "reflect", False),
        ([0, 0, -1, 1, 0, 0, 1, 1], 0, "constant", False),
        ([1, 0, 1, 1, 0, 0, 1, 1], 0, "constant", False),
    ],
)
def test_only_zeros_around_the_pixels_are_fused(pads, value, mode, fused):
    weights = {"pads": np.int64(pads), "value": np.float32(value)}
    assert ("Pad" not in around_conv(before=[node("Pad", "x pads value", "p", mode=mode)], weights=weights)) == fused


@pytest.mark.parametrize(
    ("op", "attributes", "fused"),
    [("MaxPool", {}, False), ("AveragePool", {}, True), ("AveragePool", {"pads": [1, 1, 1, 1]}, False)],
)
def test_padding_before_a_pool(op, attributes, fused):
    inputs = {"x": -np.abs(random(1, 2, 4, 4))}
    nodes = [node("Pad", "x pads", "p"), node(op, "p", kernel_shape=[2, 2], **attributes)]
    model = make_model(nodes, inputs, weights={"pads": np.int64([0, 0, 1, 1] * 2)})
    check(model, inputs)
    assert ("Pad" not in optimized_ops(model)) == fused


SHUFFLE = [
    node("Reshape", "c split", "g"),
    node("Transpose", "g", "h", perm=[0, 2, 1, 3, 4]),
    node("Reshape", "h i", "z"),
]
BETWEEN_CONVOLUTIONS = {
    "gate": ([node("GlobalAveragePool", "c", "g"), node("Sigmoid", "g", "h"), node("Mul", "c h", "z")], {}),
    "broadcast": ([node("Tanh", "c", "g"), node("PRelu", "g k", "z")], {"k": (CHANNELS, 1, 1)}),
    "where": ([node("Less", "c k", "g"), node("Where", "g c k", "z")], {"k": (1,)}),
    "split and concat": ([node("Split", "c", "g h", axis=1, num_outputs=2), node("Concat", "h g", "z", axis=-3)], {}),
    "concat of rows": ([node("Concat", "c c", "z", axis=2)], {}),
    "slice": ([node("Slice", "c i j", "z")], {"i": [0, 0, 1], "j": [9, 99, 4]}),
    "slice by axes": ([node("Slice", "c i j k", "z")], {"i": [1], "j": [3], "k": [-1]}),
    "pad": ([node("Pad", "c i", "z", mode="reflect")], {"i": [0, 0, 1, 2, 0, 0, 2, 0]}),
    "reduce": ([node("ReduceMax", "c i", "z")], {"i": [2]}),
    "softmax": ([node("Softmax", "c", "z", axis=1)], {}),
    "pool": ([node("MaxPool", "c", "z", kernel_shape=[2, 2])], {}),
    "instance norm": ([node("InstanceNormalization", "c k k", "z")], {"k": (CHANNELS,)}),
    "permutes": (
        [
            node("Transpose", "c", "g", perm=[0, 2, 3, 1]),
            node("LayerNormalization", "g k", "h"),
            node("Transpose", "h", "z", perm=[0, 3, 1, 2]),
        ],
        {"k": (CHANNELS,)},
    ),
}


@pytest.mark.parametrize("name", BETWEEN_CONVOLUTIONS)
def test_a_region_has_a_transpose_only_at_its_end(name):
    nodes, constants = BETWEEN_CONVOLUTIONS[name]
    weights = {key: random(*value) if isinstance(value, tuple) else np.int64(value) for key, value in constants.items()}
    ops = around_conv([*nodes, node("Conv", "z u")], weights={**weights, "u": random(4, CHANNELS, 1, 1)})
    assert ops.count("Transpose") == 1


def test_a_channel_shuffle_stays_channels_last():
    inputs = {"x": random(2, 6, 4, 5)}
    weights = {"w": random(6, 6, 1, 1), "split": np.int64([2, 2, 3, 4, 5]), "i": np.int64([2, 6, 4, 5])}
    model = make_model([node("Conv", "x w", "c"), *SHUFFLE, node("Conv", "z w")], inputs, weights=weights)
    check(model, inputs)
    assert optimized_ops(model) == ["Transpose", "PackedConv", "SelectChannels", "PackedConv", "Transpose"]


@pytest.mark.parametrize("axes", [[2, 3], [1], [2], [0, 3], [0, 1, 2, 3]])
def test_reductions_that_drop_axes(axes):
    around_conv([node("ReduceSum", "c i", keepdims=0)], weights={"i": np.int64(axes)})


def test_patches_become_a_sequence_without_a_copy():
    after = [node("Reshape", "c i", "g"), node("Transpose", "g", perm=[0, 2, 1])]
    assert "Transpose" not in around_conv(after, weights={"i": np.int64([0, 0, -1])})


@pytest.mark.parametrize("stages", ["expand project", "expand", "project"])
@pytest.mark.parametrize(
    ("shape", "kernel", "attributes"),
    [
        ((2, 20, 45, 150), 3, {"pads": [1, 1, 1, 1]}),
        ((3, 20, 37, 131), 5, {"strides": [2, 2], "auto_pad": "SAME_UPPER"}),
        ((1, 20, 41, 400), 3, {"dilations": [3, 1], "pads": [8, 0, 9, 2]}),
        ((1, 20, 61, 300), 1, {"strides": [3, 1]}),
        ((1, 20, 4, 5), 3, {"pads": [1, 1, 1, 1]}),
    ],
)
def test_a_separable_block_has_the_bits_of_its_stages(stages, shape, kernel, attributes):
    wide = 72 if "expand" in stages else 20
    weights = {"u": random(wide, 20, 1, 1), "w": random(wide, 1, kernel, kernel), "v": random(20, wide, 1, 1)}
    weights |= {"a": random(wide), "b": random(wide), "c": random(20)}
    nodes = [node("Conv", "x u a", "e"), node("Relu", "e", "r")] if "expand" in stages else []
    nodes += [node("Conv", "r w b" if nodes else "x w b", "d", group=wide, **attributes), node("HardSwish", "d", "h")]
    if "project" in stages:
        nodes += [node("Conv", "h v c", "p")] + [node("Add", "p x")] * (attributes == {"pads": [1, 1, 1, 1]})
    inputs = {"x": random(*shape)}
    model = make_model(nodes, inputs, weights=weights)
    assert optimized_ops(model) == ["Transpose", "SeparableConv", "Transpose"]
    (fused,) = check(model, inputs, atol=2e-3).values()
    for flags in (["--threads", 1], ["--threads", 3], ["--skip-pass", "fuse-separable-convolutions"]):
        np.testing.assert_array_equal(*run(model, inputs, *flags).values(), fused)


def test_a_channel_multiplier_becomes_depthwise():
    ops = around_conv([node("Conv", "c u", group=CHANNELS)], weights={"u": random(3 * CHANNELS, 1, 3, 3)})
    assert ops == ["PackedConv", "Gather", "PackedConv", "Transpose"]


@pytest.mark.parametrize("attributes", [{"pads": [2, 3, 1, 4]}, {"auto_pad": "SAME_LOWER"}])
def test_a_large_maximum_is_taken_an_axis_at_a_time(attributes):
    assert around_conv([node("MaxPool", "c", kernel_shape=[5, 6], **attributes)]).count("MaxPool") == 2


def dense_layer(activation="Relu", kernel=1, outputs=None, after=(), shape=(2, 3, 9, 7), widths=(8, 19)):
    """Checks a model that joins two convolutions of x into j, normalises that into n and r, and convolves r into c."""
    channels = sum(widths)
    nodes = [
        node("Conv", "x wa", "a"),
        node("Conv", "x wb", "b"),
        node("Concat", "a b", "j", axis=1),
        node("BatchNormalization", "j s t m v", "n"),
        node(activation, "n", "r"),
        node("Conv", "r w bias", "c"),
        *(after or [node("Identity", "c")]),
    ]
    ones = [1] * (len(shape) - 2)
    weights = {
        "wa": random(widths[0], 3, *ones),
        "wb": random(widths[1], 3, *ones),
        "w": random(widths[1], channels, *[kernel] * len(ones)) / channels,
        "bias": random(widths[1]),
        **statistics(channels),
    }
    model = make_model(nodes, {"x": (np.float32, ["N", 3, *"DHW"[: len(ones)]])}, outputs, weights)
    check(model, {"x": random(*shape)}, atol=1e-4)
    return optimized_ops(model)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"activation": "Sigmoid", "shape": (1, 3, 1)},
        {"after": [node("Add", "c b")], "shape": (1, 3, 5, 6, 7)},
        {"after": [node("AveragePool", "c", kernel_shape=[2, 2], strides=[2, 2])], "shape": (3, 3, 21, 15)},
        {"after": [node("AveragePool", "c", kernel_shape=[2, 3], strides=[2, 2], ceil_mode=1)], "shape": (2, 3, 9, 8)},
        {"widths": (300, 400), "shape": (1, 3, 15, 15)},
    ],
)
def test_a_pointwise_convolution_joins_and_normalises_its_input(options):
    ops = dense_layer(**options)
    assert "NormalizedConv" in ops
    assert not {"Concat", "BatchNormalization", "Add", "AveragePool"} & set(ops)


def test_a_normalisation_stays_if_it_has_another_use_or_a_wider_window_follows():
    assert "BatchNormalization" in dense_layer(outputs=["r", "y"])
    assert "BatchNormalization" in dense_layer(kernel=3)
    assert {"Concat", "NormalizedConv"} <= set(dense_layer(outputs=["j", "y"]))


@pytest.mark.parametrize(
    ("op", "attributes", "weight", "outputs", "moves"),
    [
        ("AveragePool", {}, 1, None, True),
        ("AveragePool", {"ceil_mode": 1, "count_include_pad": 1}, 1, None, True),
        ("AveragePool", {"pads": [1, 1, 1, 1], "count_include_pad": 1}, 1, None, False),
        ("AveragePool", {}, np.inf, None, False),
        ("AveragePool", {}, 1, ["d", "y"], False),
        ("MaxPool", {}, 1, None, False),
    ],
)
def test_an_average_moves_before_a_pointwise_convolution(op, attributes, weight, outputs, moves):
    after = [node("Conv", "c u a", "d"), node(op, "d", kernel_shape=[2, 2], strides=[2, 2], **attributes)]
    weights = {"u": random(4, CHANNELS, 1, 1), "a": random(4)}
    weights["u"][0, 0] = weight
    ops = around_conv(after, weights=weights, outputs=outputs)
    assert (ops[: ops.index(op)].count("PackedConv") == 1) == moves


@pytest.mark.parametrize(
    ("shape", "filters", "attributes", "planar"),
    [
        ((2, 70, 23, 29), (31, 70, 1, 1), {}, True),
        ((2, 1, 3001), (50, 1, 10), {"strides": [5], "pads": [7, 4]}, True),
        ((2, 9, 25, 27), (6, 3, 3, 3), {"group": 3, "pads": [1, 30, 2, 1], "dilations": [1, 2]}, True),
        ((1, 9, 25, 27), (6, 9, 3, 3), {}, False),
        ((1, 9, 5, 5), (6, 9, 1, 1), {}, False),
    ],
)
def test_a_lone_shallow_convolution_stays_channels_first(shape, filters, attributes, planar):
    nodes = [
        node("Conv", "x w", "c", **attributes),
        node("BatchNormalization", "c s t m v", "n"),
        node("Relu", "n"),
    ]
    inputs = {"x": random(*shape)}
    model = make_model(nodes, inputs, weights={"w": random(*filters), **statistics(filters[0])})
    check(model, inputs, atol=2e-4)
    assert (optimized_ops(model) == ["PackedConv"]) == planar


@pytest.mark.parametrize("normalised", [False, True])
@pytest.mark.parametrize(("channels", "kernel", "outputs"), [(260, 1, 128), (90, 3, 384)])
@pytest.mark.parametrize("extreme", [None, "weight", "input"])
def test_an_image_of_mostly_zeros(normalised, channels, kernel, outputs, extreme):
    x = random(2, 13, 11, channels) - 1
    weights = {"w": random(outputs, channels, kernel, kernel) / 8, "b": random(outputs)}
    weights |= {name: np.full(channels, value, np.float32) for name, value in zip("stmv", (1, 0, 0, 1), strict=True)}
    if extreme == "weight":
        weights["w"][5, 7] = np.inf
    if extreme == "input":
        x[0, 2, 2, 3] = np.inf
        x[1, 4] = -1
    nodes = [
        node("Transpose", "x", "p", perm=[0, 3, 1, 2]),
        node("BatchNormalization", "p s t m v", "n") if normalised else node("Identity", "p", "n"),
        node("Relu", "n", "r"),
        node("Conv", "r w b", "c", strides=[1 + kernel // 3] * 2, pads=[kernel // 2] * 4),
        node("Transpose", "c", perm=[0, 2, 3, 1]),
    ]
    model = make_model(nodes, {"x": x}, weights=weights)
    result = check(model, {"x": x}, atol=1e-4)["y"]
    for threads in (1, 3):
        np.testing.assert_array_equal(run(model, {"x": x}, "--threads", threads)["y"], result)
