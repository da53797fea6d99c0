"""tinfer.Dataset, on files that NumPy and Pillow write."""

import gzip
import struct
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

import tinfer
from tinfer import Dataset, Preprocessing


def examples(count, *shape, seed=0):
    generator = np.random.default_rng(seed)
    return generator.integers(0, 256, (count, *shape), np.uint8), generator.permutation(count) % 10


def expect(data, images, labels, split="test", layout=None):
    """In order and shuffled, the batches hold these samples."""
    assert data.size(split) == len(images)
    for seed in (None, 5):
        batches = list(data.batches(split, 4, seed=seed))
        assert [len(batch.labels) for batch in batches] == [min(4, len(images) - i) for i in range(0, len(images), 4)]
        order = np.concatenate([batch.indices for batch in batches]).tolist()
        assert order == (list(range(len(images))) if seed is None else shuffled(len(images), seed))
        for batch in batches:
            np.testing.assert_array_equal(batch.images, images[batch.indices], strict=True)
            np.testing.assert_array_equal(batch.labels, np.asarray(labels, np.int64)[batch.indices], strict=True)
            assert layout in (None, batch.layout)


def mix(bits):
    """SplitMix64's."""
    bits %= 2**64
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
    return bits ^ bits >> 31


def shuffled(count, seed):
    """The order that docs/datasets.md promises."""

    step = 0x9E3779B97F4A7C15
    state, order = mix(mix(seed + step)), list(range(count))
    for last in range(count - 1, 0, -1):
        state += step
        other = mix(state) % (last + 1)
        order[last], order[other] = order[other], order[last]
    return order


def refused(path, *words, **options):
    with pytest.raises(tinfer.InvalidError) as error:
        list(Dataset(path, **options).batches())
    for word in (path.name, *words):
        assert word in str(error.value)


def write_idx(path, array):
    code = {"uint8": 8, "int8": 9, "int16": 11, "int32": 12, "float32": 13, "float64": 14}[array.dtype.name]
    content = struct.pack(f">HBB{array.ndim}I", 0, code, array.ndim, *array.shape)
    content += array.astype(array.dtype.newbyteorder(">")).tobytes()
    path.write_bytes(gzip.compress(content, 1) if path.suffix == ".gz" else content)
    return path


def write_mnist(folder, images, labels, prefix="t10k", suffix=""):
    write_idx(folder / f"{prefix}-labels-idx1-ubyte{suffix}", labels.astype(np.uint8))
    return write_idx(folder / f"{prefix}-images-idx3-ubyte{suffix}", images)


def write_cifar(path, images, labels):
    np.column_stack([labels.astype(np.uint8), images.reshape(len(images), -1)]).tofile(path)
    return path


def write_image(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("keys", ["x y", "X y", "arr_0 arr_1", "x_test y_test", "images labels"])
def test_npz_keys(tmp_path, save, keys):
    x, y = examples(11, 5, 6)
    save(tmp_path / "data.npz", **dict(zip(keys.split(), (x, y), strict=True)))
    data = Dataset((tmp_path / "data.npz").rename(tmp_path / "no extension"))
    assert (data.format, data.splits, data.class_count, data.class_names) == ("npz", ["test"], 10, [])
    expect(data, x, y, layout="NHW")
    assert data.size("train") == 0
    with pytest.raises(tinfer.InvalidError, match="no train split"):
        data.batches("train")


def test_npz_with_both_splits_and_names(tmp_path):
    (x, y), (u, v) = examples(13, 5, 6), examples(6, 5, 6, seed=1)
    np.savez(tmp_path / "a.npz", x_train=x, y_train=y, x_test=u, y_test=v, class_names=list("abcdefghijké"))
    data = Dataset(tmp_path / "a.npz")
    assert (data.class_count, data.class_names[-1]) == (12, "é")
    expect(data, x, y, "train")
    expect(data, u, v)


@pytest.mark.parametrize(
    "encode",
    [
        lambda y: y[:, None].astype(np.uint8),
        lambda y: y.astype(">i2"),
        lambda y: y.astype(np.float32),
        lambda y: np.eye(10, dtype=np.float32)[y],
        lambda y: np.asfortranarray(np.eye(10, dtype=bool)[y]),
    ],
)
def test_forms_of_labels(tmp_path, encode):
    x, y = examples(11, 3)
    np.savez(tmp_path / "a.npz", x=x, y=encode(y))
    for data in (Dataset(tmp_path / "a.npz"), Dataset.from_arrays(test=(x, encode(y)))):
        assert data.class_count == 10
        expect(data, x, y)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    ("shape", "dtype", "layout"),
    [
        ((6, 5, 3), "u1", "NHWC"),
        ((4, 4, 1), "u1", "NHWC"),
        ((3, 6, 5), "f4", "NCHW"),
        ((1, 4, 4), "f2", "NCHW"),
        ((7,), "i8", "other"),
        ((), "f8", "other"),
        ((2, 2, 2, 2), "?", "other"),
    ],
)
def test_shapes_and_dtypes(tmp_path, shape, dtype, layout, order):
    x, y = examples(9, *shape)
    x = x.astype(dtype, order=order)
    np.savez(tmp_path / "a.npz", x=x, y=y)
    expect(Dataset(tmp_path / "a.npz"), x, y, layout=layout)
    expect(Dataset.from_arrays(train=(x, y)), x, y, "train", layout)


def test_strings_as_samples(tmp_path):
    x = np.array(["a", "bé", "", "long text", "e"])
    np.savez(tmp_path / "a.npz", x=x, y=np.arange(5))
    for data in (Dataset(tmp_path / "a.npz"), Dataset.from_arrays(test=(x, range(5)))):
        expect(data, x.astype(object), range(5))


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"x": np.zeros((3, 2)), "y": [0, 1]}, "3 samples, but"),
        ({"x": np.zeros((0, 2)), "y": []}, "no samples"),
        ({"x": 1, "y": 1}, "no samples"),
        ({"x": [1, 2], "y": [0, -1]}, "sample 1 is -1"),
        ({"x": [1, 2], "y": [0, 5]}, "from 0 to 4"),
        ({"x": [1, 2], "y": [0.5, 1]}, "whole number"),
        ({"x": [1, 2], "y": [np.nan, 1]}, "whole number"),
        ({"x": [1, 2], "y": [[0, 1], [1, 1]]}, "sample 1 is not one-hot"),
        ({"x": [1, 2], "y": np.zeros((2, 2, 2))}, "[2,2,2]"),
        ({"x": [1, 2], "y": ["a", "b"]}, "got string"),
        ({"x": [1], "z": [1]}, "found [x,z]"),
        ({f"arr_{i}": [1] for i in range(4)}, "only arr_0 and arr_1"),
    ],
)
def test_bad_npz(tmp_path, arrays, words):
    np.savez(tmp_path / "bad.npz", **arrays)
    refused(tmp_path / "bad.npz", words, class_count=5)


def test_other_files(tmp_path):
    refused(tmp_path / "missing", "No such file")
    refused(tmp_path, "a folder for each class")
    np.save(tmp_path / "x.npy", np.zeros(3))
    refused(tmp_path / "x.npy", "no labels")
    for content, words in ((b"", "empty"), (b"a,b\n1,2\n", "expected a data set")):
        (tmp_path / "a.csv").write_bytes(content)
        refused(tmp_path / "a.csv", words)


@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8"])
def test_idx(tmp_path, suffix, dtype):
    (x, y), (u, v) = examples(13, 70, 80), examples(6, 70, 80, seed=1)
    x, u = x.astype(dtype), u.astype(dtype)
    train = write_mnist(tmp_path, x, y, "train", suffix)
    write_mnist(tmp_path, u, v, "t10k", suffix)
    write_mnist(tmp_path, u, v, "t10k", ".gz")
    data = Dataset(tmp_path)
    assert (data.format, data.splits, data.class_count) == ("idx", ["train", "test"], 10)
    expect(data, x, y, "train", "NHW")
    expect(data, u, v)
    expect(Dataset(train), x, y)
    # The other split is not read.
    train.write_bytes(train.read_bytes()[:9])
    expect(Dataset(tmp_path), u, v)


def test_idx_files_with_other_names(tmp_path):
    x, y = examples(9, 4, 4)
    images = write_idx(tmp_path / "x.idx", x)
    write_idx(tmp_path / "fewer.idx", y[:5].astype(np.uint8))
    refused(images, "one IDX file of 9 labels")
    labels = write_idx(tmp_path / "y.gz", y.astype(np.int32))
    expect(Dataset(images), x, y)
    refused(labels, "a file of labels")


def test_gzip_members_and_checksum(tmp_path):
    x, y = examples(9, 4, 4)
    path = write_mnist(tmp_path, x, y)
    content = path.read_bytes()
    packed = gzip.compress(content[:50]) + gzip.compress(content[50:])
    path.write_bytes(packed)
    expect(Dataset(path), x, y)
    path.write_bytes(packed[:-8] + bytes([packed[-8] ^ 1]) + packed[-7:])
    refused(path, "damaged")


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_bad_idx(tmp_path, suffix):
    x, y = examples(9, 4, 4)
    refused(write_mnist(tmp_path, x, y[:8], suffix=suffix), "9 samples", "8 labels")
    refused(write_mnist(tmp_path, x[:0], y[:0], suffix=suffix), "no samples")
    path = write_mnist(tmp_path, x, y, suffix=suffix)
    content = path.read_bytes()
    for length in range(4, len(content)):
        path.write_bytes(content[:length])
        refused(path, "truncated")
    huge = struct.pack(">HBB3I", 0, 8, 3, 9, 2**15, 2**15)
    path.write_bytes(gzip.compress(huge) if suffix else huge)
    refused(path, "truncated")
    refused(write_idx(tmp_path / "lone-images-idx3-ubyte", x), "lone-labels-idx1-ubyte")


def test_cifar(tmp_path):
    x, y = examples(17, 3, 32, 32)
    # This record starts as an IDX file does.
    y[11], x[11, 0, 0, :3] = 0, (0, 8, 3)
    write_cifar(tmp_path / "data_batch_1.bin", x[:5], y[:5])
    write_cifar(tmp_path / "data_batch_2.bin", x[5:11], y[5:11])
    test = write_cifar(tmp_path / "test_batch.bin", x[11:], y[11:])
    assert (Dataset(test).class_count, Dataset(test).class_names) == (10, [])
    (tmp_path / "batches.meta.txt").write_bytes(b"a\r\nb\nc\nd\ne\nf\ng\nh\ni\nfire truck\n\n")
    data = Dataset(tmp_path)
    assert (data.format, data.class_names) == ("cifar-10", [*"abcdefghi", "fire truck"])
    expect(data, x[:11], y[:11], "train", "NCHW")
    expect(data, x[11:], y[11:])
    expect(Dataset(test), x[11:], y[11:])

    refused(write_cifar(test, x[:2], np.array([1, 10])), "sample 1 is 10", "from 0 to 9")
    test.write_bytes(test.read_bytes()[:-1])
    refused(test, "truncated")
    expect(Dataset(tmp_path), x[:11], y[:11], "train")


def test_class_folders(tmp_path):
    names = ["10/a.png", "9/B.PNG", "9/a.png", "9/z.png", "9/more/a.png", "Zebra/a.png", "train/a.png", "été/a.png"]
    x, _ = examples(len(names), 5, 6, 3)
    for name, pixels in zip(names, x, strict=True):
        write_image(tmp_path / name, pixels)
    write_image(tmp_path / ".ipynb_checkpoints/a.png", x[0])
    for name in (".DS_Store", "9/.DS_Store", "9/._a.png", "9/notes.txt", "README"):
        (tmp_path / name).write_text("no image")
    (tmp_path / "9/more/again").symlink_to(tmp_path / "9")
    data = Dataset(tmp_path)
    assert (data.format, data.splits, data.class_names) == ("folder", ["test"], ["10", "9", "Zebra", "train", "été"])
    expect(data, x, [0, 1, 1, 1, 1, 2, 3, 4], layout="NHWC")
    (tmp_path / "9/broken.png").write_text("no image")
    refused(tmp_path, "broken.png")


@pytest.mark.parametrize("test", ["test", "val"])
def test_split_folders(tmp_path, test):
    x, _ = examples(3, 5, 6)
    for name, pixels in zip(["train/a/0.png", "train/b/0.png", f"{test}/b/0.png"], x, strict=True):
        write_image(tmp_path / name, pixels)
    data = Dataset(tmp_path)
    expect(data, x[:2, ..., None], [0, 1], "train")
    expect(data, x[2:, ..., None], [1])
    (tmp_path / test / "b/0.png").unlink()
    refused(tmp_path, "no samples")


def test_images_of_different_sizes(tmp_path):
    paths = [tmp_path / name for name in ("a/0.png", "a/1.JPEG", "b/0.png")]
    for path, shape in zip(paths, [(20, 30, 3), (17, 12, 3), (9, 9)], strict=True):
        write_image(path, examples(1, *shape)[0][0])
    refused(tmp_path, "1.JPEG", "one size")
    steps = Preprocessing(resize=(8, 6), scale=1 / 255, mean=0.5, std=(1, 2, 4))
    (batch,) = Dataset(tmp_path, preprocessing=steps).batches()
    pixels = np.stack([Image.open(path).convert("RGB").resize((6, 8), Image.Resampling.BILINEAR) for path in paths])
    assert (batch.layout, batch.images.dtype) == ("NCHW", np.float32)
    np.testing.assert_allclose(batch.images, ((pixels / 255 - 0.5) / (1, 2, 4)).transpose(0, 3, 1, 2), atol=1e-6)
    assert next(Dataset(tmp_path, preprocessing=Preprocessing.imagenet()).batches()).images.shape == (3, 3, 224, 224)


def test_batches_are_independent_of_their_source():
    x, y = examples(10, 3)
    batches = Dataset.from_arrays(test=(x.copy(), y.tolist())).batches(batch_size=6)
    assert len(batches) == 2
    (first, _), (last, labels) = batches
    np.testing.assert_array_equal(np.concatenate([first, last]), x)
    np.testing.assert_array_equal(labels, y[6:])
    data = Dataset.from_arrays(test=(x, y))
    next(data.batches()).images[:] = 0
    assert x.any()


def test_bad_arguments():
    data = Dataset.from_arrays(test=examples(3, 2))
    for arguments in ({"split": "val"}, {"batch_size": 0}, {"seed": -1}):
        with pytest.raises(tinfer.UsageError):
            data.batches(**arguments)
    assert len(next(data.batches(batch_size=2**62)).labels) == 3
    with pytest.raises(tinfer.InvalidError, match="no samples"):
        Dataset.from_arrays()
    with pytest.raises(tinfer.InvalidError, match="2 samples, but the array of train labels has 1"):
        Dataset.from_arrays(train=([1, 2], [0]))


def test_threads_share_a_pass(tmp_path):
    x, y = examples(500, 8, 8)
    batches = Dataset(write_mnist(tmp_path, x, y, suffix=".gz")).batches(batch_size=3)
    with ThreadPoolExecutor(4) as pool:
        read = [batch for some in pool.map(list, [batches] * 4) for batch in some]
    assert sorted(np.concatenate([batch.indices for batch in read])) == list(range(500))
    assert all((batch.images == x[batch.indices]).all() for batch in read)


def test_reading_releases_the_gil(tmp_path):
    np.savez_compressed(tmp_path / "a.npz", x=np.zeros((2000, 1024), np.uint8), y=np.zeros(2000))
    batches = [Dataset(tmp_path / "a.npz").batches(batch_size=2000) for _ in range(200)]
    ran, go = [], threading.Event()
    thread = threading.Thread(target=lambda: ran.append(go.wait()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # So the thread runs only when this one gives up the GIL.
    try:
        thread.start()
        go.set()
        assert any(next(one) and ran for one in batches)
    finally:
        sys.setswitchinterval(interval)
        thread.join()


READ_ALL = r"""
import ast, re, sys, tinfer
batches = tinfer.Dataset(sys.argv[1]).batches(batch_size=8, seed=ast.literal_eval(sys.argv[2]))
print(sum(batch.images.nbytes for batch in batches))
print(int(re.search(r"VmHWM:\s*(\d+)", open("/proc/self/status").read())[1]) * 1024)
"""


@pytest.mark.parametrize(
    ("kind", "seed"), [("npz", 1), ("deflated", None), ("idx", 1), ("gzip", None), ("cifar", 1), ("folder", 1)]
)
def test_memory_stays_flat(tmp_path, monkeypatch, kind, seed):
    monkeypatch.setenv("ASAN_OPTIONS", "quarantine_size_mb=0")  # A sanitized build would hold freed blocks back.

    def peak(count):
        folder = tmp_path / str(count)
        folder.mkdir()
        x, y = np.zeros((count, 384, 256), np.uint8), np.zeros(count)
        path = folder
        if kind in ("npz", "deflated"):
            path = folder / "a.npz"
            (np.savez if kind == "npz" else np.savez_compressed)(path, x=x, y=y)
        elif kind == "cifar":
            write_cifar(folder / "test_batch.bin", x.reshape(-1, 3072), np.zeros(count * 32))
        elif kind == "folder":
            write_image(folder / "a/first.png", x[0])
            for index in range(1, count):
                (folder / f"a/{index}.png").symlink_to("first.png")
        else:
            write_mnist(folder, x, y, suffix=".gz" if kind == "gzip" else "")
        total, most = map(int, subprocess.check_output([sys.executable, "-c", READ_ALL, path, str(seed)]).split())
        assert total == x.nbytes
        return most

    # The larger set has 47 MB more.
    assert peak(512) - peak(32) < 8e6
