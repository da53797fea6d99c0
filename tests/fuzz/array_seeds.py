"""Seeds for the readers of arrays and data sets, as NumPy writes them."""

import gzip
import io
import zipfile
from collections.abc import Iterator
from unittest import mock

import numpy as np
from numpy.typing import NDArray

from fuzz.wire import pack_files

DTYPES = ("?", "u1", "i2", ">i4", "i8", "f2", "f4", ">f8", "c8", ">c16", "U3", ">U2", "S3")
IMAGES = np.arange(40, dtype=np.uint8).reshape(5, 2, 4)
LABELS = np.arange(5, dtype=np.uint8)


def npy_files() -> Iterator[bytes]:
    for index, dtype in enumerate(DTYPES):
        for array in (IMAGES, np.asfortranarray(IMAGES), LABELS, IMAGES[:0], np.asarray(7)):
            file = io.BytesIO()
            np.lib.format.write_array(file, array.astype(dtype), version=(1 + index % 3, 0))
            yield file.getvalue()


def npz_files() -> Iterator[bytes]:
    contents: list[dict[str, NDArray[np.generic]]] = [
        {},
        {"x": IMAGES, "y": LABELS},
        {"x_train": np.asfortranarray(IMAGES.astype(">f4")), "y_train": np.eye(5, dtype=bool)},
        {"images": IMAGES.astype("U2"), "labels": LABELS[:, None].astype("f2"), "class_names": LABELS.astype("S1")},
    ]
    for arrays in contents:
        for save in (np.savez, np.savez_compressed):
            for zip64_limit in (zipfile.ZIP64_LIMIT, 0):
                file = io.BytesIO()
                with mock.patch.object(zipfile, "ZIP64_LIMIT", zip64_limit):
                    save(file, allow_pickle=False, **arrays)
                yield file.getvalue()


def idx_pairs() -> Iterator[bytes]:
    for code, dtype in ((8, "u1"), (9, "i1"), (11, ">i2"), (12, ">i4"), (13, ">f4"), (14, ">f8")):
        for pair in ((IMAGES, LABELS), (IMAGES[..., None], np.eye(5))):
            files = [
                bytes([0, 0, code, each.ndim]) + np.array(each.shape, ">u4").tobytes() + each.astype(dtype).tobytes()
                for each in pair
            ]
            yield pack_files(files)
            yield pack_files(gzip.compress(file[:9], mtime=0) + gzip.compress(file[9:], 0, mtime=0) for file in files)
