"""Convolutions as TensorFlow's own operators spell them. Such a graph has no other pattern, and no peer."""

import numpy as np

from differential.builder import Builder


def _int32(values: object) -> np.typing.NDArray[np.int32]:
    return np.array(values, np.int32)


def _convolution(b: Builder, x: str, padding: str = "", stride: int = 0, height: int = 0) -> str:
    _, *sides, channels = b.shape(x)
    padding, stride = padding or b.pick("SAME", "SAME", "VALID"), stride or b.pick(1, 1, 2)
    size = b.pick(1, 3, 3, 5)
    kernel = [height or min(size, sides[0]), min(size, sides[1])]
    if b.chance(0.3):
        op, weights = "tf.DepthwiseConv2dNative", b.weight(*kernel, channels, b.pick(1, 1, 2), depth=size)
    else:
        inputs = channels // 2 if channels % 2 == 0 and b.chance(0.2) else channels
        op, weights = "tf.Conv2D", b.weight(*kernel, inputs, b.width() * channels // inputs, depth=inputs * size)
    return b.op(op, x, weights, strides=[1, stride, stride, 1], padding=padding)


def _dilated(b: Builder, x: str) -> str:
    rate, margin = b.pick(2, 3), b.pick(0, 2, 3)
    extra = [-(side + 2 * margin) % rate for side in b.shape(x)[1:3]]
    spread = b.op("tf.SpaceToBatchND", x, _int32([rate] * 2), _int32([[margin, margin + more] for more in extra]))
    y = _convolution(b, spread, b.pick("VALID", "VALID", "VALID", "SAME"), 1)
    return b.op("tf.BatchToSpaceND", y, _int32([rate] * 2), _int32([[0, more] for more in extra]))


def _over_one_axis(b: Builder, x: str) -> str:
    signal = b.op("tf.Max", x, _int32([1]))
    y = _convolution(b, b.op("tf.ExpandDims", signal, _int32(1)), height=1)
    return b.op("tf.ExpandDims", b.op("Relu", b.op("tf.Squeeze", y, squeeze_dims=[1])), _int32(1))


def _transposed(b: Builder, x: str) -> str:
    batch, height, width, channels = b.shape(x)
    outputs, size, stride = b.width(), b.pick(2, 3, 4), b.pick(1, 2)
    result = _int32([batch, height * stride - b.pick(0, stride - 1), width * stride, outputs])
    weights = b.weight(size, size, outputs, channels, depth=channels)
    return b.op("tf.Conv2DBackpropInput", result, weights, x, strides=[1, stride, stride, 1], padding="SAME")


def _pool(b: Builder, x: str) -> str:
    size, stride = b.pick(2, 3, 5), b.pick(1, 2)
    op = b.pick("tf.MaxPool", "tf.AvgPool")
    return b.op(op, x, ksize=[1, size, size, 1], strides=[1, stride, stride, 1], padding="SAME")


def _padded(b: Builder, x: str) -> str:
    pads = [[0, 0], *([b.pick(0, 1), b.pick(0, 1, 2)] for _ in range(2)), [0, 0]]
    return _convolution(b, b.op("tf.Pad", x, _int32(pads)), "VALID")


def keras_network(b: Builder) -> str:
    x = b.input([b.batch(), b.free(b.between(3, 14)), b.free(b.between(3, 14)), b.pick(3, b.width(), b.width())])
    for _ in range(b.between(1, 3)):
        x = b.pick(_convolution, _convolution, _dilated, _over_one_axis, _transposed, _pool, _padded)(b, x)
        channels = b.shape(x)[-1]
        if b.chance():
            x = b.op("tf.BiasAdd", x, b.weight(channels))
        if b.chance(0.3):
            x = b.add(b.mul(x, b.weight(channels)), b.weight(channels))
        if b.chance():
            x = b.op(b.pick("Relu", "tf.Relu6", "Sigmoid"), x)
    return x
