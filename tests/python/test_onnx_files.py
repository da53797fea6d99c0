"""Reading model files: the encodings of tensors, external data, and files that are not models."""

import io
import os
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from conftest import assert_close, check, cli, dump, error, make_model, node, random, run

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def model_of(tensor):
    """A model whose output is the initializer `w`."""
    model = make_model(node("Identity", "w"), {})
    model.graph.initializer.append(tensor)
    return model


NAMES = ["float32", "float64", "float16", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
NARROW = ["bfloat16", "float8_e4m3fn", "float8_e5m2", "float4_e2m1fn", "int4", "uint4", "int2", "uint2"]


# The larger size is stepped over and read later; both are odd, so that packed types end within a byte.
@pytest.mark.parametrize("count", [7, 5001])
@pytest.mark.parametrize("raw", [True, False])
@pytest.mark.parametrize("dtype", [*NAMES, "bool", "complex64", *(getattr(ml_dtypes, name) for name in NARROW)])
def test_encodings(dtype, raw, count):
    array = random(count, dtype=np.int8).astype(dtype)
    tensor = numpy_helper.from_array(array, "w")
    if not raw:
        tensor = helper.make_tensor("w", tensor.data_type, array.shape, array)
    assert_close(run(model_of(tensor), {})["y"], array, 0, 0)


@pytest.mark.parametrize(
    ("attribute", "expected"),
    [
        ({"value_float": 1.5}, np.float32(1.5)),
        ({"value_floats": [1.5, 2.0]}, np.float32([1.5, 2])),
        ({"value_int": -3}, np.int64(-3)),
        ({"value_ints": [1, 2]}, np.int64([1, 2])),
        ({"value_string": "né"}, np.array("né")),
        ({"value_strings": ["a", "bc"]}, np.array(["a", "bc"])),
        ({"value": numpy_helper.from_array(np.array([["a"], [""]], object))}, np.array([["a"], [""]])),
        ({"value": numpy_helper.from_array(np.arange(999))}, np.arange(999)),
    ],
)
def test_forms_of_constant(attribute, expected):
    check(make_model(node("Constant", "", **attribute), {}), {}, expected)


def sparse(indices):
    values = numpy_helper.from_array(np.float32([5, 7]), "w")
    return helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64(indices)), [2, 3])


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_tensors(indices):
    expected = np.float32([[0, 5, 0], [0, 0, 7]])
    model = make_model(node("Identity", "w"), {})
    model.graph.sparse_initializer.append(sparse(indices))
    check(model, {}, expected)
    check(make_model(node("Constant", "", sparse_value=sparse(indices)), {}), {}, expected)


@pytest.mark.parametrize("indices", [[1, 6], [-1, 2], [[0, 3], [1, 2]], [1]])
def test_bad_sparse_indices(indices):
    assert "sparse" in error(make_model(node("Constant", "", sparse_value=sparse(indices)), {}), {})


@pytest.mark.parametrize(
    ("fields", "status", "message"),
    [
        ({"dims": [3], "raw_data": bytes(8)}, 3, "float32[3] takes 12 bytes, but 8 are stored"),
        ({"dims": [3000], "raw_data": bytes(8000)}, 3, "takes 12000 bytes, but 8000 are stored"),
        ({"dims": [3], "float_data": [1]}, 3, "takes 12 bytes"),
        ({"dims": [2**30], "data_type": TensorProto.INT32}, 3, "but 0 are stored"),
        ({"dims": [500], "data_type": TensorProto.INT32, "float_data": [1] * 500}, 3, "stored as floats"),
        ({"dims": [1], "data_type": TensorProto.STRING, "raw_data": bytes(32)}, 3, "strings"),
        ({"dims": [-1]}, 3, "negative"),
        ({"dims": [2**40, 2**40]}, 5, "too large"),
        ({"data_type": 99}, 4, "element type 99"),
    ],
)
def test_payloads_are_checked(fields, status, message):
    text = error(model_of(TensorProto(**{"name": "w", "data_type": TensorProto.FLOAT, **fields})), {}, status=status)
    assert "tensor 'w'" in text and message in text


WEIGHT = np.arange(1000, dtype=np.float32)


def save_external(path, location, **entries):
    tensor = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=WEIGHT.shape, data_location=TensorProto.EXTERNAL)
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(model_of(tensor).SerializeToString())
    return Path(path)


@pytest.mark.parametrize("one_file", [True, False])
def test_external_data_as_onnx_saves_it(one_file):
    x, w = random(20, 30), random(30, 20)
    model = make_model([node("Reshape", "x s", "r"), node("Add", "r w")], {"x": x}, weights={"w": w, "s": [30, 20]})
    onnx.save(model, "m.onnx", save_as_external_data=True, all_tensors_to_one_file=one_file, size_threshold=0)
    check("m.onnx", {"x": x}, {"y": x.reshape(30, 20) + w})
    assert dump("m.onnx")["tensors"]["r"]["shape"] == [30, 20]


def test_external_data_in_a_hugging_face_cache():
    save_external("blobs/1f", "data/weights")
    WEIGHT.tofile("blobs/2e")
    os.makedirs("snapshots/main/data")
    os.symlink("../../blobs/1f", "snapshots/main/model.onnx")
    os.symlink("../../../blobs/2e", "snapshots/main/data/weights")
    assert_close(run("snapshots/main/model.onnx", {})["y"], WEIGHT)


def test_external_data_past_4_gb():
    """The table is over 2 GB, and it and the weight after it lie past 4 GB in a file that is nearly all holes."""
    rows, start = 540_000, 2**32 + 12
    end = start + rows * WEIGHT.nbytes
    with open("weights", "wb") as file:
        file.seek(end)
        file.write(WEIGHT.tobytes())
    inputs = {"i": np.array([0])}
    model = make_model([node("Gather", "table i", "found"), node("Add", "found w")], inputs)
    for name, dims, offset in [("table", [rows, 1000], start), ("w", [1000], end)]:
        tensor = model.graph.initializer.add(
            name=name, data_type=TensorProto.FLOAT, dims=dims, data_location="EXTERNAL"
        )
        for key, value in {"location": "weights", "offset": offset, "length": 4 * np.prod(dims)}.items():
            tensor.external_data.add(key=key, value=str(value))
    Path("m.onnx").write_bytes(model.SerializeToString())
    assert dump("m.onnx")["tensors"]["table"]["shape"] == [rows, 1000]
    assert_close(run("m.onnx", inputs, "--output", "w")["w"], WEIGHT)


def test_a_dump_does_without_the_external_data():
    model = save_external("m.onnx", "weights")
    assert dump(model)["tensors"]["y"]["shape"] == [1000]
    assert "weights: No such file" in error(model, {})


@pytest.mark.parametrize(
    ("location", "entries", "message"),
    [
        ("{}/model/weights", {}, "absolute path"),
        ("../model_other/weights", {}, "outside"),
        ("link", {}, "outside"),
        ("missing/../link", {}, "outside"),
        ("pipe", {}, "not a regular file"),
        ("", {}, "no valid location"),
        ("weights", {"offset": 4}, "truncated"),
        ("weights", {"offset": -4}, "not a number of bytes"),
        ("weights", {"length": 8}, "takes 4000 bytes"),
    ],
)
def test_external_data_that_is_refused(tmp_path, location, entries, message):
    model = save_external("model/m.onnx", location.format(tmp_path), **entries)
    os.mkdir("model_other")
    WEIGHT.tofile("model/weights")
    WEIGHT.tofile("model_other/weights")
    os.symlink("../model_other/weights", "model/link")
    os.mkfifo("model/pipe")
    assert message in error(model, {})
    assert message in cli("dump", model, "--save", "copy.onnx", status=3).stderr
    assert not list(Path().glob("copy*"))


def test_saved_external_data_does_not_follow_a_link():
    model = save_external("model/m.onnx", "weights")
    WEIGHT.tofile("model/weights")
    Path("other").write_text("kept")
    os.mkdir("saved")
    os.symlink("../other", "saved/m.onnx.data")
    assert "is a link" in cli("dump", model, "--save", "saved/m.onnx", status=3).stderr
    assert Path("other").read_text() == "kept"


def saved(save):
    stream = io.BytesIO()
    save(stream, WEIGHT)
    return stream.getvalue()


WHOLE = model_of(numpy_helper.from_array(WEIGHT, "w")).SerializeToString()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "git lfs pull"),
        (b"\n\n<!DOCTYPE html>\n<html></html>", "HTML page"),
        (saved(np.save), "NumPy array, not a model that tinfer reads; the model comes first"),
        (saved(np.savez), "zip archive"),
        (
            numpy_helper.from_array(WEIGHT, "x").SerializeToString(),
            "ONNX tensor, not a model that tinfer reads; the model comes first",
        ),
        (b"Entry not found", "none of the formats that tinfer reads: ONNX, TFLite"),
        (bytes(range(256)), "none of the formats"),
        (b"\x12\x01a", "none of the formats"),  # A valid message, with no graph.
        (WHOLE[:2], "truncated"),
        (WHOLE[:2000], "truncated"),
        (WHOLE[:-1], "truncated"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_that_are_not_models(content, message):
    text = error(content, {})
    assert message in text and "model.onnx" in text


def test_a_model_may_be_a_pipe():
    cli("run", "/dev/stdin", "-o", "y.npy", input=WHOLE.decode("latin1"), encoding="latin1")
    assert_close(np.load("y.npy"), WEIGHT)


def test_newer_stamps_and_unknown_fields_load():
    x = random(3)
    model = make_model(node("Relu", "x"), {"x": x}, opset=99)
    model.ir_version = 99
    unknown_field = b"\xda\x06\x03new"
    check(model.SerializeToString() + unknown_field, {"x": x}, {"y": np.maximum(x, 0)})


@pytest.mark.parametrize(("dtype", "shape"), [(TensorProto.INT64, ["N", 3]), (1, [7, 3]), (1, [3]), (1, ["M", "N"])])
def test_wrong_annotations_are_only_hints(dtype, shape):
    x = random(2, 3)
    model = make_model([node("Relu", "x", "r"), node("Neg", "r")], {"x": (np.float32, ["N", 3])})
    model.graph.value_info.append(helper.make_tensor_value_info("r", dtype, shape))
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", dtype, shape))
    tensors = dump(model)["tensors"]
    assert tensors["r"] == tensors["y"] == {"dtype": "float32", "shape": ["N", 3]}
    check(model, {"x": x}, -np.maximum(x, 0))
