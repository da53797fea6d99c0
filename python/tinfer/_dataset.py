"""Labelled data, read in batches."""

import os
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tinfer import _core
from tinfer._images import Preprocessing

Split = Literal["train", "test"]
Layout = Literal["NHW", "NHWC", "NCHW", "other"]
Examples = tuple[ArrayLike, ArrayLike]


@dataclass(frozen=True, eq=False)
class Batch:
    """It unpacks as `images, labels`. Its arrays are its own, and may be changed."""

    images: NDArray[Any]
    labels: NDArray[np.int64]
    indices: NDArray[np.int64]
    """Where each sample is in its split."""
    layout: Layout

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return iter((self.images, self.labels))


class Batches(Iterator[Batch]):
    """One pass over a split. Threads may share it, and other threads run while it reads."""

    def __init__(self, batches: _core.Batches) -> None:
        self._batches = batches
        self._lock = threading.Lock()

    def __len__(self) -> int:
        """The number of batches in the whole pass."""
        return self._batches.size()

    def __next__(self) -> Batch:
        with self._lock:
            fields = self._batches.next()
        if fields is None:
            raise StopIteration
        return Batch(*fields)


class Dataset:
    """Train and test samples with their labels. A source that is not split in two is all "test"."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        class_count: int | None = None,
        preprocessing: Preprocessing | None = None,
    ) -> None:
        """Opens an .npz, IDX files, CIFAR-10's binary files, or a folder per class (with `preprocessing`)."""
        self._data = _core.Dataset.open(os.fsencode(path), class_count, preprocessing)

    @classmethod
    def from_arrays(
        cls, *, train: Examples | None = None, test: Examples | None = None, class_count: int | None = None
    ) -> Self:
        """A data set over `(images, labels)` pairs. Contiguous arrays are not copied."""
        arrays: list[NDArray[Any] | None] = []
        for split in (train, test):
            if split is None:
                arrays += [None, None]
            else:
                images, labels = split
                arrays += [np.asarray(images), np.asarray(labels)]
        dataset = cls.__new__(cls)
        dataset._data = _core.Dataset.of(arrays, class_count)
        return dataset

    @property
    def splits(self) -> list[Split]:
        both: list[Split] = ["train", "test"]
        return [split for split in both if self._data.has(split)]

    @property
    def class_count(self) -> int:
        """Where the source does not state it, the first use reads the labels of both splits."""
        return self._data.class_count()

    @property
    def class_names(self) -> list[str]:
        """Empty if the source has no names."""
        return self._data.class_names()

    @property
    def format(self) -> str:
        """One of "npz", "idx", "cifar-10", "folder" and "memory"."""
        return self._data.format()

    def size(self, split: Split = "test") -> int:
        """The number of samples, which is 0 for a split that is not there."""
        return self._data.size(split)

    def batches(self, split: Split = "test", batch_size: int = 64, *, seed: int | None = None) -> Batches:
        """In order, or shuffled by `seed`. The last batch is shorter if the samples run out."""
        return Batches(self._data.batches(split, batch_size, seed))

    def __repr__(self) -> str:
        return f"<tinfer.Dataset: {self.format}, {' and '.join(self.splits)}>"
