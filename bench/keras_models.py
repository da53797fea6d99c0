"""Keras models with seeded random weights, and inputs for them."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import applications, layers
from numpy.typing import NDArray

# These rescale their input themselves.
TAKE_PIXELS = ("mobilenetv3", "efficientnet_b0", "convnext_tiny")


def transformer() -> Any:
    tokens = keras.Input((128, 256))
    x = layers.LayerNormalization()(tokens + layers.MultiHeadAttention(num_heads=4, key_dim=64)(tokens, tokens))
    return keras.Model(tokens, layers.LayerNormalization()(x + layers.Dense(256)(layers.Dense(1024, "gelu")(x))))


def bilstm() -> Any:
    steps = keras.Input((64, 64))
    x = layers.Bidirectional(layers.LSTM(128, return_sequences=True))(steps)
    return keras.Model(steps, layers.Dense(10)(layers.Bidirectional(layers.LSTM(128))(x)))


def unet() -> Any:
    def block(x: Any, width: int, dilation: int = 1) -> Any:
        x = layers.ReLU()(layers.BatchNormalization()(layers.Conv2D(width, 3, padding="same")(x)))
        return layers.Conv2D(width, 3, padding="same", dilation_rate=dilation, activation="relu")(x)

    x = image = keras.Input((128, 128, 3))
    skips = []
    for width in (16, 32, 64):
        skips.append(block(x, width))
        x = layers.MaxPooling2D()(skips[-1])
    x = block(x, 128, dilation=2)
    for upsample in (
        layers.Conv2DTranspose(64, 2, strides=2),
        layers.UpSampling2D(interpolation="bilinear"),
        layers.Conv2DTranspose(16, 3, strides=2, padding="same"),
    ):
        skip = skips.pop()
        x = block(layers.Concatenate()([upsample(x), skip]), skip.shape[-1])
    return keras.Model(image, layers.Conv2D(4, 1)(x))


def classifier(make: Callable[..., Any], size: int = 224) -> Callable[[], Any]:
    return lambda: make(weights=None, input_shape=(size, size, 3), classifier_activation=None)


BUILDERS: dict[str, Callable[[], Any]] = {
    "transformer": transformer,
    "bilstm": bilstm,
    "unet": unet,
    "mobilenetv2": classifier(applications.MobileNetV2),
    "mobilenetv3": classifier(applications.MobileNetV3Small),
    "efficientnet_b0": classifier(applications.EfficientNetB0),
    "resnet50": classifier(applications.ResNet50),
    "densenet121": classifier(applications.DenseNet121),
    "inceptionv3": classifier(applications.InceptionV3, 299),
    "convnext_tiny": classifier(applications.ConvNeXtTiny),
}


def samples(name: str, shape: tuple[int, ...], seed: int) -> NDArray[np.float32]:
    """Noise. Images also get coarse patches and a tint, or they would all look alike after a global pool."""
    random = np.random.default_rng(seed)
    x = random.normal(size=shape)
    if len(shape) == 4:
        batch, height, width, channels = shape
        patches = random.normal(size=(batch, 5, 5, channels)) + random.normal(size=(batch, 1, 1, channels))
        x = np.tanh(0.5 * (x + patches[:, np.arange(height) * 5 // height][:, :, np.arange(width) * 5 // width]))
    return (127.5 * (x + 1) if name in TAKE_PIXELS else x).astype(np.float32)


def build(name: str) -> Any:
    """Its batch norms hold the statistics of real activations, which therefore neither die nor explode."""
    keras.utils.set_random_seed(0)
    model = BUILDERS[name]()
    random = np.random.default_rng(0)
    # With shifts around zero, a deep random network is chaotic: it magnifies rounding as no trained one does.
    ranges = {"gamma": (0.5, 1.0), "beta": (0.3, 1.2), "bias": (-0.1, 0.1)}
    for weight in model.trainable_weights:
        if weight.name in ranges:
            weight.assign(random.uniform(*ranges[weight.name], weight.shape))
        elif "layer_scale" in weight.path:
            weight.assign(random.uniform(0.1, 0.5, weight.shape))
    norms = [layer for layer in model.layers if isinstance(layer, layers.BatchNormalization)]
    for norm in norms:
        norm.momentum = 0.0
    for layer in model.layers:
        if isinstance(layer, layers.Dropout):
            layer.rate = 0.0
    if norms:
        model(samples(name, (4, *model.input_shape[1:]), seed=0), training=True)
    return model
