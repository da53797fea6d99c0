"""How the command fits arrays to a model's inputs, and reads label files."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

from conftest import assert_close, cli, make_model, node, random

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def prepare(array, dtype="f4", shape=None):
    onnx.save(make_model(node("Identity", "x"), {"x": (np.dtype(dtype), shape)}), "model.onnx")
    np.save("x.npy", array)


def fit(array, dtype, shape=None, *flags, status=0):
    """What the model receives, or None if the run must fail, and stderr."""
    prepare(array, dtype, shape)
    process = cli("run", "model.onnx", "x.npy", "-o", "y.npy", *flags, status=status)
    return None if status else np.load("y.npy"), process.stderr


@pytest.mark.parametrize(
    ("values", "given", "wanted"),
    [
        ([0.1, -3e38, 1e-60, np.nan, np.inf], "f8", "f4"),
        ([0.1, 65504], "f4", "f2"),
        ([0.1, -np.inf], "f2", "f8"),
        ([0.1, 300], ml_dtypes.bfloat16, "f4"),
        ([-(2**31), 5], "i4", "i8"),
        ([-(2**31), 2**31 - 1], "i8", "i4"),
        ([0, 255], "i8", "u1"),
        ([0, 255], "u1", "i8"),
        ([-3, 2**24], "i8", "f4"),
        ([-3, 7], "f8", "i8"),
        ([0, 1], "i8", "?"),
        ([True, False], "?", "f4"),
        ([], "f8", "f4"),
    ],
)
def test_a_dtype_is_converted_if_the_values_survive(values, given, wanted):
    array = np.array(values, given)
    received, log = fit(array, wanted)
    assert_close(received, array.astype(wanted), 0, 0)
    assert f"input 'x': converted {array.dtype} to {np.dtype(wanted)}" in log


@pytest.mark.parametrize(
    ("value", "given", "wanted"),
    [
        (1e39, "f8", "f4"),
        (70000, "f4", "f2"),
        (2**31, "i8", "i4"),
        (-1, "i8", "u8"),
        (2**63, "u8", "i8"),
        (2**24 + 1, "i4", "f4"),
        (2**53 + 1, "i8", "f8"),
        (2.0**63, "f8", "i8"),
        (0.5, "f4", "i8"),
        (np.nan, "f4", "i4"),
        (2, "i8", "?"),
    ],
)
def test_losing_a_value_needs_a_flag(value, given, wanted):
    array = np.array([1, value], given)
    _, log = fit(array, wanted, status=3)
    assert "values would be lost" in log and "at [1]" in log and "--cast" in log
    received, _ = fit(array, wanted, None, "--cast")
    assert received.dtype == wanted and received[0] == 1


def test_pixels_are_not_scaled_by_guessing():
    pixels = np.array([0, 128, 255], np.uint8)
    _, log = fit(pixels, "f4", status=3)
    assert "0 to 255" in log and "--cast" in log
    assert fit(pixels, "f4", None, "--cast")[0].tolist() == [0, 128, 255]


@pytest.mark.parametrize(
    ("given", "declared", "axis"),
    [((3, 8, 9), ["N", 3, 8, 9], 0), ((7,), [1, "S"], 0), ((7, 5), ["S", "batch", 5], 1)],
)
def test_a_missing_batch_axis_is_added(given, declared, axis):
    array = random(*given)
    received, log = fit(array, "f4", declared)
    assert_close(received, np.expand_dims(array, axis), 0, 0)
    assert "added a batch axis" in log


@pytest.mark.parametrize(("given", "declared"), [((5,), [2, 5]), ((5,), ["N", 1]), ((8, 9), ["N", 1, 8, 9])])
def test_other_shapes_are_refused(given, declared):
    assert "expected float32[" in fit(random(*given), "f4", declared, status=3)[1]


@pytest.mark.parametrize(
    ("given", "declared", "order", "hint"),
    [
        ((2, 8, 9, 3), ["N", 3, 8, 9], (0, 3, 1, 2), "HWC for CHW"),
        ((8, 9, 3), ["N", 3, "H", "W"], (0, 3, 1, 2), "HWC for CHW"),
        ((2, 3, 8, 9), ["N", "H", "W", 3], (0, 2, 3, 1), "CHW for HWC"),
    ],
)
def test_a_swapped_layout_needs_a_flag(given, declared, order, hint):
    array = random(*given)
    _, log = fit(array, "f4", declared, status=3)
    assert hint in log and "--transpose" in log
    received, _ = fit(array, "f4", declared, "--transpose")
    assert_close(received, array.reshape(-1, *given[-3:]).transpose(order), 0, 0)


def test_one_channel_has_one_reading():
    array = random(8, 9, 1)
    assert_close(fit(array, "f4", ["N", 1, 8, 9])[0], array.reshape(1, 1, 8, 9), 0, 0)


def test_an_array_that_fits_is_not_mentioned():
    assert fit(random(2, 3), "f4", ["N", 3])[1] == ""


def with_labels(content, status=0):
    prepare(np.array([3, 2, 1], np.float32))
    Path("labels.txt").write_bytes(content)
    return cli("run", "model.onnx", "x.npy", "--labels", "labels.txt", "--json", status=status)


@pytest.mark.parametrize(
    "text", ["cat\nsea lion\nné", "\ufeffcat\r\nsea lion\r\nné\r\n", "cat \n sea lion\t\nné\n\n \r\n"]
)
def test_label_files(text):
    (output,) = json.loads(with_labels(text.encode()).stdout)["outputs"].values()
    assert [entry["label"] for entry in np.ravel(output["top"])] == ["cat", "sea lion", "né"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"name\na\nb\nc\n", "expected 3 labels, got 4"),
        (b"", "got 0"),
        (b"a\rb\rc", "CR alone"),
        ("a\nb\nc".encode("utf-16"), "UTF-16"),
    ],
)
def test_bad_label_files(content, message):
    assert message in with_labels(content, status=3).stderr
