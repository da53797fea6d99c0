"""The rewrites that light networks depend on: stems, lone depthwise layers, squeeze-and-excitation and shuffles."""

import numpy as np
import pytest

from conftest import assert_close, check, make_model, node, optimized_ops, random, run


def plan_of(nodes, x, weights, outputs=None):
    """Checks the answer, and that it has the same bits on more threads; gives the operators that run."""
    model = make_model(nodes, {"x": x}, outputs, weights)
    results = check(model, {"x": x}, atol=2e-4)
    for threads in (1, 3):
        for name, array in run(model, {"x": x}, "--threads", threads).items():
            np.testing.assert_array_equal(array, results[name])
    return optimized_ops(model)


@pytest.mark.parametrize(
    ("shape", "filters", "attributes", "activation"),
    [
        ((2, 3, 61, 75), (24, 3, 3), {"strides": [2, 2], "pads": [1, 1, 1, 1]}, "HardSwish"),
        ((1, 1, 9, 30), (70, 7, 5), {"strides": [3, 1], "dilations": [1, 2], "pads": [7, 0, 1, 9]}, "Tanh"),
        ((3, 4, 17, 19), (5, 4, 4), {"strides": [4, 4]}, "Relu"),
        ((2, 2, 301), (33, 5), {"strides": [2], "auto_pad": "SAME_LOWER"}, "Relu"),
    ],
)
def test_a_stem_reads_planes(shape, filters, attributes, activation):
    weights = {"w": random(filters[0], shape[1], *filters[1:]), "b": random(filters[0])}
    nodes = [node("Conv", "x w b", "c", **attributes), node(activation, "c", "a")]
    nodes.append(node("Transpose", "a", perm=[0, *range(2, len(shape)), 1]))
    assert plan_of(nodes, random(*shape), weights) == ["PackedConv"]


@pytest.mark.parametrize(
    ("shape", "kernel", "attributes", "planar"),
    [
        ((2, 19, 45, 150), (3, 3), {"pads": [1, 1, 1, 1]}, True),
        ((1, 3, 21, 13), (5, 2), {"strides": [2, 1], "dilations": [2, 3], "pads": [9, 0, 1, 4]}, True),
        ((2, 5, 300), (4,), {"pads": [3, 0]}, True),
        ((2, 5, 3, 40), (3, 3), {}, True),
        ((1, 5, 20, 20), (3, 3), {"strides": [2, 2]}, False),
    ],
)
def test_a_lone_depthwise_convolution_stays_channels_first(shape, kernel, attributes, planar):
    weights = {"w": random(shape[1], 1, *kernel), "b": random(shape[1])}
    nodes = [node("Conv", "x w b", "c", group=shape[1], **attributes), node("Relu", "c")]
    assert (plan_of(nodes, random(*shape), weights) == ["PackedConv"]) == planar


@pytest.mark.parametrize("groups", [1, 3])
def test_planar_kernels_put_nan_where_the_plain_one_does(groups):
    inputs = {"x": random(1, 3, 20, 33)}
    inputs["x"][0, 1, 7, [0, 16, 32]] = np.nan, np.inf, -np.inf
    w = random(3, 3 // groups, 3, 3)
    w[2, 0, 0, 0] = np.inf
    model = make_model(node("Conv", "x w", group=groups, pads=[1] * 4), inputs, weights={"w": w})
    assert_close(run(model, inputs)["y"], run(model, inputs, "--no-optimize")["y"])


@pytest.mark.parametrize("padding", [{"pads": [1, 0, 2, 1]}, {"auto_pad": "SAME_UPPER"}])
@pytest.mark.parametrize("shape", [(2, 3, 75, 400), (1, 3, 7, 6)])
def test_a_stem_joins_the_block_after_it(shape, padding):
    weights = {"u": random(35, 3, 3, 3) / 4, "w": random(35, 1, 3, 3), "v": random(16, 35, 1, 1) / 4}
    nodes = [node("Conv", "x u", "s", strides=[2, 2], **padding), node("Conv", "s w", "d", group=35, **padding)]
    assert plan_of([*nodes, node("Conv", "d v")], random(*shape), weights) == ["SeparableConv", "Transpose"]


@pytest.mark.parametrize(("kernel", "stride"), [(3, 1), (3, 2), (5, 1), (5, 2)])
@pytest.mark.parametrize(("size", "pads"), [((1, 1), [2] * 4), ((7, 9), [0] * 4), ((6, 4), [4, 3, 5, 6])])
def test_a_sliding_depthwise_window_at_any_edge(kernel, stride, size, pads):
    weights = {"u": random(19, 6, 1, 1), "w": random(19, 1, kernel, kernel), "b": random(19)}
    depthwise = node("Conv", "e w b", "d", group=19, strides=[stride] * 2, pads=pads)
    nodes = [node("Conv", "x u", "e"), depthwise, node("Sigmoid", "d", "s"), node("Mul", "d s")]
    assert plan_of(nodes, random(3, 6, *size), weights)[1] == "SeparableConv"


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize(
    ("shape", "pool"),
    [
        ((2, 3, 75, 300), {"strides": [2, 2], "pads": [1] * 4}),
        ((1, 3, 90, 200), {"strides": [4, 2], "ceil_mode": 1}),
        ((1, 3, 11, 17), {"strides": [1, 2], "dilations": [2, 1]}),
    ],
)
def test_a_stem_takes_in_the_maximum_after_it(shape, pool, shared):
    nodes = [node("Conv", "x w", "s", strides=[2, 2]), node("MaxPool", "s", kernel_shape=[3, 3], **pool)]
    ops = plan_of(nodes, random(*shape), {"w": random(70, 3, 3, 3)}, ["y", "s"] if shared else None)
    assert (ops == ["PooledStem", "Transpose"]) != shared


def squeeze_excite(shape, expands=True, average="GlobalAveragePool", gate="Sigmoid", outputs=None):
    channels, wide = shape[1], 70 if expands else shape[1]
    nodes = [node("Conv", "x u", "e")] * expands + [
        node("Conv", "e w" if expands else "x w", "d", group=wide, pads=[1] * 4),
        node("HardSwish", "d", "h"),
        node(average, "h" if average.startswith("Global") else "h axes", "a"),
        node("Conv", "a s", "t"),
        node(gate, "t", "g"),
        node("Mul", "g h", "m"),
        node("Conv", "m v", "p"),
        node("Add", "p x"),
    ]
    sizes = {"u": (wide, channels, 1, 1), "w": (wide, 1, 3, 3), "s": (wide, wide, 1, 1), "v": (channels, wide, 1, 1)}
    weights = {name: random(*size) / 4 for name, size in sizes.items()} | {"axes": np.int64([-1, -2])}
    return plan_of(nodes, random(*shape), weights, outputs)


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((2, 20, 23, 130), {}),
        ((3, 20, 4, 5), {"average": "ReduceMean"}),
        ((1, 72, 5, 300), {"expands": False}),
        ((2, 20, 9, 9), {"gate": "Relu"}),
    ],
)
def test_squeeze_and_excitation_makes_no_pass_of_its_own(shape, options):
    assert squeeze_excite(shape, **options) == ["Transpose", "SeparableConv", "PackedConv", "GatedConv", "Transpose"]


def test_other_pools_and_shared_products_stay():
    ops = squeeze_excite((2, 20, 9, 9), average="GlobalMaxPool", outputs=["y", "m"])
    assert {"GlobalMaxPool", "Mul"} <= set(ops)


def shuffle_units(cut, groups=2, outputs=None):
    """Three units, each of which convolves half of the channels and shuffles them with the rest."""
    weights = {
        "u": random(42, 42, 1, 1) / 6,
        "w": random(21, 21, 1, 1) / 4,
        "one": np.int64([1]),
        "zero": np.int64([0]),
    }
    weights |= {"half": np.int64([-21]), "end": np.int64([99]), "two": np.int64([2])}
    weights |= {"apart": np.int64([2, groups, -1, 5, 7]), "whole": np.int64([2, 42, 5, 7])}
    nodes = [node("Conv", "x u", "s0")]
    for i in range(3):
        if cut == "Split":
            nodes += [node("Split", f"s{i}", f"a{i} b{i}", axis=1, num_outputs=2)]
        else:
            first = "zero end one two" if cut == "strided Slice" else "zero half one"
            nodes += [node("Slice", f"s{i} {first}", f"a{i}"), node("Slice", f"s{i} half end one", f"b{i}")]
        nodes += [
            node("Conv", f"b{i} w", f"c{i}"),
            node("Concat", f"a{i} c{i}", f"j{i}", axis=1),
            node("Reshape", f"j{i} apart", f"g{i}"),
            node("Transpose", f"g{i}", f"t{i}", perm=[0, 2, 1, 3, 4]),
            node("Reshape", f"t{i} whole", f"s{i + 1}"),
        ]
    return plan_of(nodes, random(2, 42, 5, 7), weights, outputs)


@pytest.mark.parametrize(("cut", "groups"), [("Split", 2), ("Slice", 2), ("Slice", 7)])
def test_shuffled_channels_are_copied_once(cut, groups):
    ops = shuffle_units(cut, groups)
    assert ops[ops.index("SelectChannels") :] == ["SelectChannels", "PackedConv"] * 2 + ["SelectChannels", "Transpose"]


def test_shuffles_with_other_readers():
    assert "Concat" in shuffle_units("Split", outputs=["s3", "j1", "a2", "s1"])
    assert "Concat" not in shuffle_units("strided Slice")


@pytest.mark.parametrize(
    ("parts", "outputs", "left"),
    [
        ("a d", None, []),
        ("a r d p", None, ["MaxPool"]),
        ("d a", None, ["PackedConv"]),
        ("a d", ["y", "a"], ["PackedConv"]),
        ("r a a", None, ["PackedConv"]),
    ],
)
def test_convolutions_write_into_a_concatenation(parts, outputs, left):
    weights = {"u": random(12, 20, 1, 1), "w": random(12, 1, 3, 3), "v": random(20, 20, 3, 3) / 9}
    nodes = [
        node("Conv", "x u", "a"),
        node("Conv", "a w", "d", group=12, pads=[1] * 4),
        node("Conv", "x v", "c", pads=[1] * 4),
        node("Add", "c x", "r"),
        node("MaxPool", "x", "p", kernel_shape=[3, 3], pads=[1] * 4),
        node("Concat", parts, axis=1),
    ]
    ops = plan_of(nodes, random(2, 20, 13, 17), weights, outputs)
    assert [op for op in ops if op != "Transpose"] == [*left, "JoinedConv"]


@pytest.mark.parametrize(
    ("shape", "groups", "outputs", "attributes"),
    [
        ((2, 48, 9, 20), 3, 16, {"pads": [1] * 4}),
        ((1, 48, 12, 55), 2, 24, {"strides": [2, 2], "pads": [1] * 4}),
        ((3, 35, 7, 7), 5, 3, {"strides": [2, 1], "pads": [0, 2, 3, 0]}),
        ((2, 80, 5, 31), 2, 32, {"strides": [1, 2]}),
        ((1, 32, 1, 1), 2, 16, {"auto_pad": "SAME_UPPER"}),
    ],
)
def test_narrow_groups(shape, groups, outputs, attributes):
    weights = {"w": random(groups * outputs, shape[1] // groups, 3, 3), "b": random(groups * outputs)}
    plan_of([node("Conv", "x w b", "c", group=groups, **attributes), node("Relu", "c")], random(*shape), weights)


@pytest.mark.parametrize(("scale", "shared", "moves"), [(2.5, False, True), (2.5, True, False), (0.5, False, False)])
def test_a_last_resize_enlarges_planes(scale, shared, moves):
    weights = {"w": random(5, 17, 3, 3), "scales": np.float32([1, 1, scale, 2 * scale])}
    nodes = [node("Conv", "x w", "c"), node("Resize", ["c", "", "scales"], "r", mode="linear")]
    nodes += [node("GlobalAveragePool", "r", "a")] * shared
    ops = plan_of(nodes, random(2, 17, 10, 12), weights, ["r", "a"] if shared else None)
    assert (ops[-2:] == ["Transpose", "Resize"]) == moves


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize(("height", "width"), [(61, 130), (9, 8)])
def test_strided_groups_take_in_the_expansion_before_them(height, width, shared):
    nodes = [
        node("Conv", "x u", "e"),
        node("Conv", "e w", "d", group=9, strides=[2, 2], pads=[1] * 4),
        node("GlobalAveragePool", "d"),
    ]
    weights = {"u": random(144, 8, 1, 1) / 4, "w": random(144, 16, 3, 3) / 8}
    ops = plan_of(nodes, random(2, 8, height, width), weights, ["y", "d"] + ["e"] * shared)
    assert ("SeparableConv" in ops) != shared


@pytest.mark.parametrize(
    ("shape", "kernel", "dilation", "pads"),
    [
        ((2, 21, 31), 5, 2, [4] * 4),
        ((1, 70, 150), 3, 3, [1, 8, 2, 0]),
        ((3, 5, 41), 3, 4, [4, 1, 4, 3]),
        ((1, 9, 1), 3, 2, [2, 9, 2, 9]),
    ],
)
def test_dilated_depthwise(shape, kernel, dilation, pads):
    nodes = [
        node("Conv", "x u", "e"),
        node("Conv", "e w", "d", group=70, dilations=[dilation] * 2, pads=pads),
        node("GlobalAveragePool", "d"),
    ]
    weights = {"u": random(70, 8, 1, 1), "w": random(70, 1, kernel, kernel)}
    assert plan_of(nodes, random(shape[0], 8, *shape[1:]), weights, ["y", "d"]).count("SeparableConv") == 1
