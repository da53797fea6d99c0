"""Seeded augmentations of NCHW batches."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tinfer import _core


@dataclass(frozen=True, kw_only=True)
class Augmentation:
    """What to do to each sample of a batch, in the order of the fields. The shape and dtype are kept."""

    flip: bool = False
    """Mirrors it left to right, half of the time."""
    crop: int = 0
    """Pads each side by reflecting this many pixels, and takes a window of the old size."""
    cutout: int = 0
    """Sets a square with this side to zero, in all channels. It lies wholly inside the image."""
    seed: int = 0

    def draws(self, shape: Sequence[int], first_index: int = 0) -> NDArray[np.int64]:
        """A row for each sample: flip (0 or 1), the top and left of the window, and those of the square.

        The samples are numbered from `first_index`, and a row depends only on the seed and that number.
        """
        sizes = np.array(shape, np.int64)
        return _core.draw_augmentations(sizes, bool(self.flip), self.crop, self.cutout, self.seed % 2**64, first_index)

    def __call__(self, batch: ArrayLike, first_index: int = 0, *, draws: ArrayLike | None = None) -> NDArray[Any]:
        """A changed copy of the batch, with the given draws or else the seed's."""
        array = np.asarray(batch)
        rows = self.draws(array.shape, first_index) if draws is None else np.asarray(draws, np.int64)
        return _core.augment(array, bool(self.flip), self.crop, self.cutout, rows)
