"""ImageDecoder against Pillow."""

import io

import numpy as np
import pytest
from PIL import Image

from conftest import check, make_model, node, random
from test_images import encode

MODES = {"PNG": "1 L LA P RGBA", "JPEG": "L RGB", "BMP": "1 P RGB", "TIFF": "L RGB", "PPM": "1 L", "WEBP": "RGB"}


def noise():
    return Image.fromarray(random(37, 21, 3, dtype=np.uint8) * 28)


def check_decoding(content, expected, **attributes):
    inputs = {"x": np.frombuffer(content, np.uint8)}
    check(make_model(node("ImageDecoder", "x", **attributes), inputs), inputs, expected)


@pytest.mark.parametrize(("file_format", "mode"), [(name, mode) for name in MODES for mode in MODES[name].split()])
def test_formats(file_format, mode):
    content = encode(noise().convert(mode), file_format)
    check_decoding(content, np.array(Image.open(io.BytesIO(content)).convert("RGB")))


def test_pixel_formats():
    image = noise()
    check_decoding(encode(image, "PNG"), np.array(image)[..., ::-1], pixel_format="BGR")
    check_decoding(encode(image, "PNG"), np.array(image.convert("L"))[..., None], pixel_format="Grayscale")


@pytest.mark.parametrize("file_format", [*MODES, "JPEG2000"])
@pytest.mark.parametrize("length", [0, 60])
def test_truncated_file_gives_an_empty_image(file_format, length):
    check_decoding(encode(noise(), file_format)[:length], np.zeros((0, 0, 3), np.uint8))
