"""The augmentations, against NumPy's statement of each."""

import itertools

import numpy as np
import pytest

import tinfer
from conftest import random
from test_package_datasets import mix


def in_numpy(batch, draws, crop, cutout):
    height, width = batch.shape[2:]
    result = []
    for image, (flip, top, left, y, x) in zip(batch, draws, strict=True):
        padded = np.pad(image[:, :, ::-1] if flip else image, [(0, 0), (crop, crop), (crop, crop)], "reflect")
        result.append(padded[:, top : top + height, left : left + width])
        result[-1][:, y : y + cutout, x : x + cutout] = 0
    return np.stack(result)


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32, np.int64, np.complex128, bool])
@pytest.mark.parametrize(("flip", "crop", "cutout"), list(itertools.product([False, True], [0, 1, 4], [0, 2, 5])))
def test_matches_numpy(dtype, flip, crop, cutout):
    batch = random(20, 3, 5, 7, dtype=dtype)
    original = batch.copy()
    augmentation = tinfer.Augmentation(flip=flip, crop=crop, cutout=cutout, seed=3)
    expected = in_numpy(batch, augmentation.draws(batch.shape), crop, cutout)
    np.testing.assert_array_equal(augmentation(batch), expected, strict=True)
    np.testing.assert_array_equal(batch, original)


def test_takes_given_draws():
    draws = list(itertools.product(range(2), range(5), range(5), range(3), range(4)))
    batch = random(len(draws), 2, 5, 4).transpose(0, 1, 3, 2)
    actual = tinfer.Augmentation(flip=True, crop=2, cutout=2)(batch, draws=draws)
    np.testing.assert_array_equal(actual, in_numpy(batch, draws, 2, 2))


def test_covers_every_combination_of_offsets_evenly():
    draws = tinfer.Augmentation(flip=True, crop=1, cutout=3).draws((36_000, 1, 6, 7))
    rows, counts = np.unique(draws, axis=0, return_counts=True)
    assert list(map(tuple, rows)) == list(itertools.product(range(2), range(3), range(3), range(4), range(5)))
    assert 55 < counts.min() <= counts.max() < 145


def test_draws_depend_on_the_seed_and_the_index_alone():
    batch = random(30, 1, 8, 8)
    augmentation = tinfer.Augmentation(flip=True, crop=2, cutout=3, seed=7)
    parts = [augmentation(batch[first : first + 7], first) for first in range(0, 30, 7)]
    np.testing.assert_array_equal(np.concatenate(parts), augmentation(batch))
    crops = augmentation.draws(batch.shape)[:, 1:3]
    assert np.array_equal(tinfer.Augmentation(crop=2, seed=7).draws(batch.shape)[:, 1:3], crops)
    assert not np.array_equal(tinfer.Augmentation(crop=2, seed=8).draws(batch.shape)[:, 1:3], crops)


def test_draws_are_those_of_splitmix64():
    step = 0x9E3779B97F4A7C15
    expected = [mix(mix(mix(5 + step) + 9) + i * step) % size for i, size in enumerate([2, 9, 9, 21, 23], 1)]
    assert tinfer.Augmentation(flip=True, crop=4, cutout=8, seed=5).draws((1, 1, 28, 30), 9).tolist() == [expected]


@pytest.mark.parametrize(
    ("shape", "options", "draws", "message"),
    [
        ((2, 4, 4), {"flip": True}, None, r"rank 4, as \[N,C,H,W\], got \[2,4,4\]"),
        ((1, 1, 4, 6), {"cutout": 5}, None, "square from 0 to 4 for images of 4x6, got 5"),
        ((1, 1, 4, 6), {"cutout": -1}, None, "got -1"),
        ((1, 1, 6, 4), {"crop": 4}, None, "padding from 0 to 3 for images of 6x4, got 4"),
        ((1, 1, 4, 4), {"crop": 1}, [[0, 3, 0, 0, 0]], "crop_top from 0 to 2, got 3"),
        ((2, 1, 4, 4), {"crop": 1}, [[0, 0, 0, 0, 0]], "each of 2 samples, got 1"),
        ((1, 1, 4, 4), {"crop": 1}, [[0, 0]], r"shape \[N,5\]"),
    ],
)
def test_errors(shape, options, draws, message):
    with pytest.raises(tinfer.InvalidError, match=message):
        tinfer.Augmentation(**options)(random(*shape), draws=draws)
