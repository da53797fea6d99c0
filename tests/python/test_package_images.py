"""The Python package's images, against Pillow."""

import numpy as np
import pytest
from PIL import Image

import tinfer
from test_images import encode, imagenet, noise


def test_load_image(tmp_path):
    noise().save(tmp_path / "a.png")
    for source in [tmp_path / "a.png", str(tmp_path / "a.png"), encode(noise())]:
        np.testing.assert_array_equal(tinfer.load_image(source), noise(), strict=True)
    assert tinfer.load_image(encode(noise().convert("L"))).shape == (37, 21, 1)


def test_imagenet():
    image = noise(301, 417)
    for source in [encode(image), image, np.asfortranarray(image)]:
        np.testing.assert_array_equal(tinfer.Preprocessing.imagenet()(source), imagenet(image), strict=True)


def test_exact_size_in_grey():
    steps = tinfer.Preprocessing(channels=1, resize=(9, 50), channels_last=True, dtype=np.uint8)
    expected = np.atleast_3d(noise().convert("L").resize((50, 9), Image.Resampling.BILINEAR))
    np.testing.assert_array_equal(steps(noise()), expected, strict=True)


def test_errors(tmp_path):
    with pytest.raises(tinfer.InvalidError, match="absent"):
        tinfer.load_image(tmp_path / "absent")
    with pytest.raises(tinfer.InvalidError, match="PNG or JPEG"):
        tinfer.load_image(b"text")
    with pytest.raises(tinfer.InvalidError, match="uint8"):
        tinfer.Preprocessing()(np.zeros((4, 4, 3)))
    with pytest.raises(tinfer.UsageError, match="positive size"):
        tinfer.Preprocessing(crop=0)(noise())


@pytest.mark.parametrize("flag", ["bgr", "channels_last"])
@pytest.mark.parametrize("true", [1, np.True_])
def test_a_flag_may_be_any_true_value(flag, true):
    image = np.asarray(noise())
    expected = tinfer.Preprocessing(**{flag: True})(image)
    assert not np.array_equal(expected, tinfer.Preprocessing()(image))
    np.testing.assert_array_equal(tinfer.Preprocessing(**{flag: true})(image), expected)
