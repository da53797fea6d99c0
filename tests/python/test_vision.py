"""Resizing, transposed and deformable convolution, sampling, regions and detections."""

import numpy as np
import pytest

from conftest import check, dump, error, make_model, node, optimized_ops, random, reference_outputs, run


def f32(*values):
    return np.array(values, np.float32)


def single(op, inputs, constants=None, opset=21, **attributes):
    """A model of one node. A constant of None is an absent input."""
    constants = constants or {}
    names = [*inputs, *(name if value is not None else "" for name, value in constants.items())]
    weights = {name: value for name, value in constants.items() if value is not None}
    return make_model(node(op, names, **attributes), inputs, weights=weights, opset=opset)


def resize(x, target, roi=None, opset=19, **attributes):
    """`target` holds scales if it is of floats, else sizes."""
    scales, sizes = (f32(*target), None) if isinstance(target[-1], float) else (None, np.array(target))
    return single("Resize", {"x": x}, {"roi": roi, "scales": scales, "sizes": sizes}, opset, **attributes)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize(
    "mapping", ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
)
def test_resize(mode, mapping):
    inputs = {"x": random(2, 3, 10, 19)}
    for target in ([1.0, 1.0, 0.5, 2.0], [2, 3, 23, 8]):
        check(resize(inputs["x"], target, mode=mode, coordinate_transformation_mode=mapping), inputs)


@pytest.mark.parametrize(
    "shape, dtype, target, attributes",
    [
        ((2, 9, 8, 70), np.float32, [4, 13], {"mode": "linear", "antialias": 1, "axes": [1, 2]}),
        ((2, 30, 41), np.float32, [0.3, 0.2], {"mode": "cubic", "antialias": 1, "exclude_outside": 1, "axes": [2, 1]}),
        ((3, 4, 5, 2, 3), np.float64, [5, 2, 7, 3, 4], {"mode": "linear"}),
        ((7,), np.float16, [3.0], {"mode": "cubic"}),
        ((2, 5, 4), np.int64, [2.0, 1.0, 1.5], {"nearest_mode": "ceil"}),
        ((5, 4), np.uint8, [7, 9], {"mode": "cubic"}),
        ((6, 10), np.float32, [9, 9], {"mode": "linear", "keep_aspect_ratio_policy": "not_smaller"}),
    ],
)
def test_resize_on_any_axes_and_types(shape, dtype, target, attributes):
    inputs = {"x": random(*shape, dtype=dtype)}
    model = resize(inputs["x"], target, **attributes)
    check(model, inputs, reference_outputs(model, inputs), rtol=2e-3 if dtype == np.float16 else 1e-4)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_crops(mode):
    inputs = {"x": random(1, 2, 6, 7)}
    attributes = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0, "mode": mode}
    check(resize(inputs["x"], [1, 2, 5, 9], f32(0, 0, -0.3, 0.2, 1, 1, 0.8, 1.4), **attributes), inputs)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_old_resizes(mode):
    inputs = {"x": random(1, 2, 5, 7)}
    scales = f32(1, 1, 2, 1.5)
    check(single("Upsample", inputs, opset=7, mode=mode, scales=scales.tolist()), inputs)
    check(single("Upsample", inputs, {"scales": scales}, 9, mode=mode), inputs)
    check(single("Resize", inputs, {"scales": f32(1, 1, 0.6, 2)}, 10, mode=mode), inputs)
    constants = {"roi": f32(), "scales": f32(), "sizes": np.array([1, 2, 8, 3])}
    check(
        single("Resize", inputs, constants, 11, mode=mode, coordinate_transformation_mode="tf_half_pixel_for_nn"),
        inputs,
    )


def test_resize_has_symbolic_sizes():
    image = (np.float32, ["N", 3, "H", "W"])
    shape = dump(resize(image, [1.0, 1.0, 2.0, 0.5]))["tensors"]["y"]["shape"]
    assert [str(size).replace(" ", "") for size in shape] == ["N", "3", "2*H", "W//2"]
    nodes = [node("Shape", "like", "sizes"), node("Resize", ["x", "", "", "sizes"])]
    model = make_model(nodes, {"x": image, "like": (np.float32, ["N", 3, "P", "Q"])})
    assert dump(model)["tensors"]["y"]["shape"] == ["N", 3, "P", "Q"]
    check(resize(image, [1.0, 1.0, 0.7, 1.3], mode="linear"), {"x": random(1, 3, 10, 11)})


@pytest.mark.parametrize(
    "image, filter, attributes",
    [
        ((2, 20, 5, 6), (20, 17, 2, 2), {"strides": [2, 2]}),
        ((1, 3, 19, 18), (3, 5, 3, 3), {"strides": [2, 2], "pads": [1, 1, 1, 1], "output_padding": [1, 1]}),
        ((1, 32, 20, 20), (32, 32, 3, 3), {"pads": [1, 0, 3, 1]}),
        ((1, 6, 7, 5), (6, 1, 4, 4), {"strides": [2, 2], "pads": [1, 1, 1, 1], "group": 6}),
        ((2, 6, 4, 5), (6, 2, 3, 2), {"strides": [4, 3], "dilations": [2, 2], "group": 2}),
        ((2, 4, 21, 25), (4, 2, 2, 2), {"strides": [2, 2], "group": 2}),
        ((1, 4, 33, 26), (4, 3, 4, 3), {"strides": [3, 2], "dilations": [2, 1], "pads": [2, 1, 3, 0]}),
        ((1, 4, 9), (4, 3, 5), {"strides": [2], "pads": [7, 5]}),
        ((1, 4, 5, 5), (4, 3, 1, 2), {"strides": [2, 3]}),
        ((1, 2, 3, 4, 3), (2, 3, 2, 3, 3), {"strides": [2, 1, 3]}),
        ((1, 3, 4, 5), (3, 2, 3, 5), {"strides": [2, 2], "auto_pad": "SAME_LOWER"}),
        ((1, 3, 4, 5), (3, 2, 3, 4), {"strides": [2, 2], "output_shape": [8, 9]}),
    ],
)
@pytest.mark.parametrize("more_outputs", [0, 9])
def test_conv_transpose(image, filter, attributes, more_outputs):
    filter = (filter[0], filter[1] + more_outputs, *filter[2:])
    inputs = {"x": random(*image)}
    weights = {"w": random(*filter), "b": random(filter[1] * attributes.get("group", 1))}
    check(single("ConvTranspose", inputs, weights, **attributes), inputs, atol=3e-4)


@pytest.mark.parametrize("dtype, tolerance", [(np.float64, 1e-12), (np.float16, 2e-2)])
def test_conv_transpose_types(dtype, tolerance):
    x, w = random(1, 3, 4, dtype=dtype), random(3, 2, 2, dtype=dtype)
    expected = np.einsum("nci,cmk->nmik", x, w).reshape(1, 2, 8)
    check(single("ConvTranspose", {"x": x, "w": w}, strides=[2]), {"x": x, "w": w}, expected, atol=tolerance)


@pytest.mark.parametrize("c", [8, 20])
def test_a_unet_stays_channels_last(c):
    nodes = [
        node("Conv", "x w1", "skip", pads=[1, 1, 1, 1]),
        node("MaxPool", "skip", "small", kernel_shape=[2, 2], strides=[2, 2]),
        node("ConvTranspose", "small w2 b", "up", strides=[2, 2]),
        node("BatchNormalization", "up scale b b variance", "normal"),
        node("Relu", "normal", "active"),
        node("ConvTranspose", "small w2", "other", strides=[2, 2]),
        node("Resize", ["small", "", "scales"], "smooth", mode="linear"),
        node("Add", "other smooth", "sum"),
        node("Resize", ["small", "", "scales"], "blocky"),
        node("Concat", "active sum blocky", "all", axis=1),
        node("Conv", "all w3"),
    ]
    weights = {"w1": random(c, 3, 3, 3) / 4, "w2": random(c, c, 2, 2) / c, "w3": random(2, 3 * c, 1, 1) / c}
    weights |= {"b": random(c), "scale": random(c), "variance": random(c) ** 2 + 1, "scales": f32(1, 1, 2, 2)}
    model = make_model(nodes, {"x": (np.float32, ["N", 3, "H", "W"])}, weights=weights)
    check(model, {"x": random(2, 3, 12, 10)})
    ops = optimized_ops(model)
    assert ops.count("Transpose") == 1 and ops.count("PackedConvTranspose") == 2
    assert not {"Relu", "BatchNormalization"} & set(ops)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("align", [0, 1])
def test_grid_sample(mode, padding, align):
    inputs = {"x": random(2, 3, 5, 7), "grid": random(2, 30, 20, 2) * 1.5}
    name = mode if mode == "nearest" else f"bi{mode}"
    check(single("GridSample", inputs, opset=16, mode=name, padding_mode=padding, align_corners=align), inputs)


@pytest.mark.parametrize(
    "shape, dtype, mode",
    [((1, 2, 6), np.float64, "cubic"), ((1, 2, 3, 4, 5), np.float32, "linear"), ((2, 1, 3, 4), np.int16, "nearest")],
)
def test_grid_sample_ranks_and_types(shape, dtype, mode):
    inputs = {"x": random(*shape, dtype=dtype), "grid": random(shape[0], *shape[2:], len(shape) - 2)}
    model = single("GridSample", inputs, mode=mode)
    check(model, inputs, reference_outputs(model, inputs))


def test_grid_sample_survives_wild_points():
    inputs = {"x": random(1, 1, 2, 2), "grid": f32(np.nan, 0, np.inf, 0, 0, -1e30).reshape(1, 1, 3, 2)}
    assert not run(single("GridSample", inputs), inputs)["y"].any()


@pytest.mark.parametrize("size", [(2, 3, 4, 5), (2, 1, 3, 2, 4)])
@pytest.mark.parametrize("align", [0, 1])
def test_affine_grid(size, align):
    inputs = {"theta": random(2, len(size) - 2, len(size) - 1)}
    check(single("AffineGrid", inputs, {"size": np.array(size)}, align_corners=align), inputs)


def boxes(count, size):
    corner = random(count, 2) * size / 3 + size / 3
    return np.hstack([corner, corner + abs(random(count, 2)) * size / 2])


@pytest.mark.parametrize("channels, opset", [(3, 10), (70, 16)])
@pytest.mark.parametrize(
    "attributes", [{}, {"sampling_ratio": 2, "spatial_scale": 0.5}, {"mode": "max", "sampling_ratio": 1}]
)
def test_roi_align(channels, opset, attributes):
    inputs = {"x": random(2, channels, 12, 14), "rois": boxes(9, 14), "images": np.arange(9) % 2}
    check(single("RoiAlign", inputs, opset=opset, output_height=3, output_width=4, **attributes), inputs)


def test_max_roi_pool():
    inputs = {"x": random(2, 3, 12, 14), "rois": np.hstack([f32(0, 1, 1, 0, 1)[:, None], boxes(5, 28)])}
    check(single("MaxRoiPool", inputs, pooled_shape=[3, 2], spatial_scale=0.5), inputs)


def test_max_unpool_undoes_max_pool():
    inputs = {"x": random(2, 3, 6, 8)}
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    check(make_model([node("MaxPool", "x", "p i", **window), node("MaxUnpool", "p i", **window)], inputs), inputs)


@pytest.mark.parametrize("shape", [(2, 3, 7, 9), (1, 1, 5, 5), (1, 2, 4, 7)])
def test_max_unpool_restores_an_odd_size(shape):
    x = random(*shape)
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    nodes = [node("MaxPool", "x", "p i", **window), node("Shape", "x", "s"), node("MaxUnpool", "p i s", **window)]
    model = make_model(nodes, {"x": x}, ["y", "p"])
    check(model, {"x": x}, {"y": np.where(np.isin(x, run(model, {"x": x})["p"]), x, np.float32(0))})


def test_col2im_joins_strings():
    inputs = {"x": np.array([[["a", "b"], ["c", "d"]]], object)}
    model = single("Col2Im", inputs, {"image": np.array([1, 3]), "block": np.array([1, 2])})
    check(model, inputs, np.array([[[["a", "bc", "d"]]]]))


@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.complex64, np.complex128])
def test_col2im(dtype):
    x = random(2, 18, 12, dtype=dtype)
    inputs = {"x": np.round(x * (9 + 4j)) if np.iscomplexobj(x) else x}
    constants = {"image": np.array([7, 6]), "block": np.array([3, 2])}
    model = single("Col2Im", inputs, constants, strides=[2, 1], pads=[1, 0, 1, 0], dilations=[1, 3])
    check(model, inputs, reference_outputs(model, inputs))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_deform_conv(dtype):
    shapes = {"x": (2, 4, 9, 17), "w": (6, 2, 3, 2), "offsets": (2, 24, 9, 8), "b": (6,), "mask": (2, 12, 9, 8)}
    inputs = {name: random(*shape, dtype=dtype) for name, shape in shapes.items()}
    check(single("DeformConv", inputs, group=2, offset_group=2, strides=[1, 2], pads=[1, 0, 1, 0]), inputs)


@pytest.mark.parametrize("centred, most, score", [(0, 20, 0.1), (1, 2**62, None), (0, 0, None), (0, 5, 99)])
def test_non_max_suppression(centred, most, score):
    inputs = {"boxes": abs(boxes(200, 30)).reshape(2, 100, 4), "scores": random(2, 3, 100).round(1)}
    constants = {"most": np.array([most]), "overlap": f32(0.3), "score": score and f32(score)}
    check(single("NonMaxSuppression", inputs, constants, center_point_box=centred), inputs)


def test_center_crop_pad():
    x = random(5, 2, 4, dtype=np.int8)
    model = single("CenterCropPad", {"x": x}, {"sizes": np.array([7, 2], np.int32)}, axes=[-1, 0])
    check(model, {"x": x}, np.pad(x[1:3], [(0, 0), (0, 0), (1, 2)]))


IMAGE = np.ones((1, 1, 2, 2), np.float32)


@pytest.mark.parametrize(
    "op, constants, attributes, message",
    [
        ("Resize", {"roi": None, "scales": f32(2, 2)}, {}, "expected 4 scales"),
        ("Resize", {"roi": None, "scales": f32(1, 1, np.nan, 1)}, {}, "positive"),
        ("Resize", {"roi": None, "scales": f32(2, 2)}, {"axes": [3, -1]}, "twice"),
        ("ConvTranspose", {"w": IMAGE}, {"pads": [3, 0, 3, 0]}, "size of -3"),
        ("ConvTranspose", {"w": IMAGE}, {"output_padding": [1]}, "for 2 axes"),
        ("RoiAlign", {"rois": f32(0, 0, 1, 1)[None], "images": np.array([1])}, {}, "in image 1"),
        ("MaxUnpool", {"indices": np.full((1, 1, 2, 2), 9)}, {"kernel_shape": [2, 2]}, "index 9"),
    ],
)
def test_bad_arguments(op, constants, attributes, message):
    assert message in error(single(op, {"x": IMAGE}, constants, **attributes), {"x": IMAGE})
