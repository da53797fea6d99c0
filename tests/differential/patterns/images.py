"""Convolutions, with all that is fused into them or follows them into the channels-last format."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from differential.builder import Builder
from differential.operators import Piece, any_operator, batch_norm
from differential.patterns.arithmetic import activation, spelled_norm

Layer = Callable[[Builder, str], str]


def image(b: Builder, channels: int = 0, axes: int = 0) -> str:
    axes = axes or b.pick(2, 2, 2, 2, 2, 1, 1, 3)
    sides = {1: (40, 67, 130), 2: (8, 12, 14, 17, 26), 3: (4, 6)}[axes] if b.is_large else (1, 3, 4, 5, 6, 7, 9, 13)

    def fresh() -> list[int]:
        return [
            b.batch(),
            channels or b.width(),
            *(b.free(b.pick(*sides[: 4 if axes == 3 else 8])) for _ in range(axes)),
        ]

    return b.input(fresh()) if channels else b.start([axes + 2], fresh)


def window(b: Builder, sides: tuple[int, ...], size: int = 0, dilates: bool = True) -> dict[str, Any]:
    """The attributes of a window that fits the image."""
    size = size or b.pick(1, 2, 3, 3, 3, 3, 5, 7 if len(sides) < 3 else 3)
    kernel = [size if b.chance(0.9) else b.pick(1, 3) for _ in sides]
    strides = [b.pick(1, 1, 1, 1, 2, 2, b.pick(3, 4))] * len(sides) if b.chance(0.9) else [b.pick(1, 2) for _ in sides]
    dilation = b.pick(2, 3) if dilates and b.chance(0.12) else 1
    attributes: dict[str, Any] = {"kernel_shape": kernel, "strides": strides}
    if dilation > 1:
        attributes["dilations"] = [dilation] * len(sides)
    elif b.chance(0.12):
        return attributes | {"auto_pad": b.pick("SAME_UPPER", "SAME_LOWER")}
    pads = [taps // 2 for taps in kernel * 2] if b.chance(0.6) else [b.between(0, taps - 1) for taps in kernel * 2]
    for axis, side in enumerate(sides):
        if (kernel[axis] - 1) * dilation + 1 > side + pads[axis] + pads[axis + len(sides)]:
            kernel[axis], pads[axis], pads[axis + len(sides)] = 1, 0, 0
    return attributes | {"pads": pads}


def filter_for(
    b: Builder, shape: tuple[int, ...], kind: str = "", outputs: int = 0
) -> tuple[list[int], dict[str, Any]]:
    """The shape of a convolution's weights, and its attributes."""
    channels, sides = shape[1], shape[2:]
    kind = kind or b.pick("dense", "dense", "pointwise", "pointwise", "depthwise", "grouped")
    groups = 1
    if kind == "depthwise":
        groups, outputs = max(channels, 1), channels * b.pick(1, 1, 1, 1, 1, 2, 3)
    elif kind == "grouped":
        groups = math.gcd(channels, b.pick(2, 4, 12))
        outputs = b.pick(channels, groups * b.pick(1, 2, 8))
    if kind == "same":
        attributes = {"kernel_shape": [3] * len(sides), "pads": [1, 1] * len(sides)}
    else:
        attributes = {"kernel_shape": [1] * len(sides)} if kind == "pointwise" else window(b, sides)
    return [outputs or b.width(), channels // groups, *attributes["kernel_shape"]], attributes | {"group": groups}


def epilogue(b: Builder, y: str, channels: int, axes: int) -> str:
    for step in b.pick("", "", "a", "a", "na", "na", "n", "ra", "nra", "mb", "mba", "b", "an", "rm", "rb", "aa"):
        if step == "a":
            y = activation(b, y)
        elif step == "n":
            y = batch_norm(b, y, channels)
        elif step == "r":
            y = b.add(y, b.input(b.shape(y)))
        else:
            y = (b.mul if step == "m" else b.add)(y, b.weight(*b.pick([channels] + [1] * axes, [])))
    return y


def convolution(b: Builder, x: str, kind: str = "", outputs: int = 0, is_bare: bool = False) -> str:
    shape, attributes = filter_for(b, b.shape(x), kind, outputs)
    bias = [b.weight(shape[0])] if b.chance(0.7) else []
    y = b.op("Conv", x, b.weight(*shape, depth=math.prod(shape[1:])), *bias, **attributes)
    return y if is_bare else epilogue(b, y, shape[0], len(shape) - 2)


def _transposed_convolution(b: Builder, x: str) -> str:
    _, channels, *sides = b.shape(x)
    groups, size, stride = b.pick(1, 1, max(channels, 1), math.gcd(channels, 2)), b.pick(2, 3, 4), b.pick(1, 2, 2, 3)
    outputs = b.pick(1, 3, 8, 16) if groups < 3 else 1
    y = b.op(
        "ConvTranspose",
        x,
        b.weight(channels, outputs, *[size] * len(sides), depth=channels),
        *([b.weight(outputs * groups)] if b.chance() else []),
        group=groups,
        strides=[stride] * len(sides),
        dilations=[b.pick(1, 1, 1, 2)] * len(sides),
        pads=[b.between(0, (size - 1) // 2) for _ in sides * 2],
        output_padding=[b.between(0, stride - 1) for _ in sides],
    )
    return epilogue(b, y, outputs * groups, len(sides))


def pool(b: Builder, x: str) -> str:
    op = b.pick("MaxPool", "MaxPool", "AveragePool", "AveragePool", b.pick("GlobalAveragePool", "GlobalMaxPool"))
    if op.startswith("Global"):
        return b.op(op, x)
    attributes = window(b, b.shape(x)[2:], dilates=False)
    if "pads" in attributes and b.chance(0.2):
        attributes["ceil_mode"] = 1
    return b.op(op, x, **attributes, count_include_pad=b.pick(0, 1) if op == "AveragePool" else None)


def padded(b: Builder, x: str) -> str:
    axes = len(b.shape(x)) - 2
    before, after = ([0, b.pick(*[0] * 9, 1)] + [b.pick(0, 1, 1, 2) for _ in range(axes)] for _ in range(2))
    fills: list[list[float]] = [[], [], [0], [0.5]]
    return b.op("Pad", x, before + after, *b.pick(*fills), mode=b.pick(*["constant"] * 7, "edge"))


def resized(b: Builder, x: str) -> str:
    shape = b.shape(x)
    scales = np.array([1, 1] + [b.pick(2, 2, 0.5, 1.5) if side < 20 else 0.5 for side in shape[2:]], np.float32)
    size = ["", [*shape[:2], *(b.between(2, 9) for _ in shape[2:])]] if b.chance(0.3) else [scales]
    transformation = b.pick("half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel")
    mode = b.pick("nearest", "nearest", "linear", "cubic" if len(shape) == 4 else "linear")
    return b.op("Resize", x, "", *size, mode=mode, coordinate_transformation_mode=transformation)


def shuffled(b: Builder, x: str) -> str:
    _, channels, *sides = b.shape(x)
    groups = math.gcd(channels, b.pick(2, 2, 4, 3))
    split = b.op("Reshape", x, [0, groups, channels // groups, *sides])
    y = b.op("Reshape", b.op("Transpose", split, perm=[0, 2, 1, *range(3, len(sides) + 3)]), [0, channels, *sides])
    if channels < 2 or b.chance(0.4):
        return y
    if b.chance():
        return b.pick(*b.ops("Split", 2, y, axis=1, num_outputs=2))
    return b.op("Slice", y, [b.pick(0, 1, -2, channels // 2)], [b.pick(channels, 99, -1)], [1])


def _joined(b: Builder, x: str) -> str:
    parts = [x] if b.chance() else []
    for _ in range(b.between(1, 3)):
        parts.append(convolution(b, b.pick(x, *parts), b.pick("same", "pointwise"), b.pick(3, 8, 16)))
    return b.op("Concat", *parts, axis=1)


def _excited(b: Builder, x: str) -> str:
    shape = b.shape(x := convolution(b, x, "depthwise"))
    mean = b.op("GlobalAveragePool", x) if b.chance() else b.op("ReduceMean", x, [*range(2, len(shape))], keepdims=1)
    gates = b.op(b.pick("Sigmoid", "HardSigmoid"), convolution(b, mean, "pointwise", shape[1], is_bare=True))
    return convolution(b, b.mul(x, gates), "pointwise")


def _separable(b: Builder, x: str) -> str:
    channels = b.shape(x)[1]
    y = convolution(b, x, "pointwise") if b.chance(0.7) else x
    y = convolution(b, convolution(b, y, b.pick("depthwise", "depthwise", "grouped")), "pointwise", channels, True)
    return b.add(y, x) if b.shape(y) == b.shape(x) else y


def _dense_transition(b: Builder, x: str) -> str:
    shape = b.shape(x := _joined(b, x))
    y = convolution(b, activation(b, batch_norm(b, x, shape[1])), "pointwise", is_bare=b.chance(0.8))
    size = [min(2, side) for side in shape[2:]]
    return b.op("AveragePool", y, kernel_shape=size, strides=size, ceil_mode=b.pick(0, 0, 1)) if b.chance() else y


def _channel_norm(b: Builder, x: str) -> str:
    shape = b.shape(x)
    return spelled_norm(b, x, [1], (shape[1],) + (1,) * (len(shape) - 2))


def _any_operator(b: Builder, x: str) -> str:
    b.last = x
    return any_operator(b)


_LAYERS: list[Layer] = [
    *[convolution] * 3,
    *[pool] * 2,
    *[_any_operator] * 3,
    lambda b, x: b.pick(convolution, pool)(b, padded(b, b.op("Relu", x) if b.chance() else x)),
    lambda b, x: shuffled(b, _joined(b, x) if b.chance() else x),
    _transposed_convolution,
    resized,
    _joined,
    _excited,
    _separable,
    _separable,
    _dense_transition,
    _channel_norm,
]


def _network(b: Builder) -> str:
    x = image(b)
    for layer in [convolution] * b.pick(0, 1) + [b.pick(*_LAYERS) for _ in range(b.pick(1, 1, 2))]:
        array = b.value(x)
        if array.dtype != b.dtype or not 3 <= array.ndim <= 5 or array.size > 40_000 or 0 in array.shape[1:]:
            break
        x = layer(b, x)
    return x


def _stem(b: Builder) -> str:
    x = convolution(b, image(b, b.pick(1, 3, 3, 4), b.pick(2, 2, 2, 1)), "dense")
    return pool(b, x) if b.chance(2 / 3) else convolution(b, x, "depthwise")


def _channels_last_model(b: Builder) -> str:
    """As tf2onnx writes a convolution: between transposes, and over one axis with a second of size 1."""
    if b.chance():
        y = convolution(b, b.op("Transpose", image(b, axes=2), perm=[0, 3, 1, 2]))
        return b.op("Transpose", y, perm=[0, 2, 3, 1])
    channels = b.shape(x := image(b, axes=1))[1]
    weights = b.weight(b.width(), channels, 1, 3, depth=3 * channels)
    y = b.op("Conv", b.op("Unsqueeze", x, [2]), weights, pads=[0, 1, 0, 1], strides=[b.pick(1, 2), b.pick(1, 2)])
    return b.op("Squeeze", y, [2])


PATTERNS: list[Piece] = [*[_network] * 7, _stem, _channels_last_model]
