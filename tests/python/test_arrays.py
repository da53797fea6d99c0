"""Array files, in every form that NumPy and ONNX write, through a model that changes nothing."""

import io
import pickle
import zipfile

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from conftest import assert_close, cli, make_model, node, random

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def npy(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, np.asanyarray(array), version)
    return stream.getvalue()


def npz(*arrays, save=np.savez, **named):
    stream = io.BytesIO()
    save(stream, *arrays, **named)
    return stream.getvalue()


def pass_through(content, dtype=np.float32, status=0):
    """The output for an input file with this content, or the message of a run that must fail."""
    onnx.save(make_model(node("Identity", "x"), {"x": (dtype, None)}), "model.onnx")
    with open("input", "wb") as file:
        file.write(content)
    process = cli("run", "model.onnx", "input", "-o", "y.npy", status=status)
    return process.stderr if status else np.load("y.npy")


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("code", ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "b1", "c8", "c16"])
def test_dtypes_in_both_byte_orders(code, order):
    array = random(2, 3, dtype=code) + (2j if code[0] == "c" else False)
    assert_close(pass_through(npy(array.astype(order + code)), code), array, 0, 0)


@pytest.mark.parametrize("shape", [(), (0,), (5,), (2, 0, 3), (2, 3), (2, 1, 3, 4)])
@pytest.mark.parametrize("order", "CF")
def test_shapes_in_both_memory_orders(shape, order):
    array = np.array(random(*shape), order=order)
    assert_close(pass_through(npy(array)), array, 0, 0)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_versions(version):
    array = random(4)
    assert_close(pass_through(npy(array, version)), array, 0, 0)


@pytest.mark.parametrize("code", ["<U4", ">U4"])
def test_unicode_strings(code):
    array = np.array([["", "né", "a b"], ["猫", "🙂x", "four"]], code, order="F")
    assert pass_through(npy(array), object).tolist() == array.tolist()


def test_byte_strings_are_saved_as_text_if_they_are_text():
    assert pass_through(npy(np.array([b"a", "né".encode()])), object).tolist() == ["a", "né"]
    assert pass_through(npy(np.array([b"a", b"\xff\xfe"])), object).tolist() == [b"a", b"\xff\xfe"]


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2", "float4_e2m1fn", "int4", "uint2"])
def test_the_types_of_ml_dtypes(name):
    array = np.array([0, 1, 3, -2]).astype(getattr(ml_dtypes, name))
    assert_close(pass_through(npy(array), array.dtype).view(array.dtype), array, 0, 0)


def zip64(array):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive, archive.open("x.npy", "w", force_zip64=True) as member:
        member.write(npy(array))
    return stream.getvalue()


@pytest.mark.parametrize(
    "encode",
    [
        lambda x: npz(x=x),
        lambda x: npz(x=x, save=np.savez_compressed),
        npz,
        zip64,
        lambda x: numpy_helper.from_array(x).SerializeToString(),
        lambda x: helper.make_tensor("x", TensorProto.FLOAT, x.shape, x.flatten()).SerializeToString(),
    ],
)
def test_containers_are_recognised_by_content(encode):
    array = random(30, 40)
    assert_close(pass_through(encode(array)), array, 0, 0)


@pytest.mark.parametrize("encode", [npy, npz, lambda x: npz(x, save=np.savez_compressed)])
def test_large_big_endian_arrays_in_fortran_order(encode):
    array = random(70, 3, 41, 29)
    assert_close(pass_through(encode(np.asfortranarray(array.astype(">f4")))), array, 0, 0)


def test_an_archive_with_zip64_records_throughout(monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    array = random(30, 40)
    content = npz(other=array + 1, x=array, save=np.savez_compressed)
    assert b"PK\x06\x06" in content
    assert_close(pass_through(content), array, 0, 0)


def test_each_member_of_nameless_bytes_takes_its_own_input_s_dtype():
    inputs = {"a": random(3), "b": np.array([0.5, -2]).astype(ml_dtypes.float8_e4m3fn)}
    onnx.save(make_model(node("Cast", "b", to=TensorProto.FLOAT), inputs), "model.onnx")
    np.savez("inputs.npz", **inputs)
    cli("run", "model.onnx", "inputs.npz", "-o", "y.npy")
    assert np.load("y.npy").tolist() == [0.5, -2]


@pytest.mark.parametrize("path", ["x=1.npy", "my input.npy", "lr=0.1 best.npy"])
@pytest.mark.parametrize("prefix", ["", "x="])
def test_a_path_that_exists_is_a_path(path, prefix):
    array = random(3)
    onnx.save(make_model(node("Identity", "x"), {"x": array}), "model.onnx")
    np.save(path, array)
    np.save("1.npy", array + 1)
    cli("run", "model.onnx", prefix + path, "-o", "y.npy")
    assert_close(np.load("y.npy"), array, 0, 0)


def test_an_input_may_be_a_pipe():
    onnx.save(make_model(node("Identity", "x"), {"x": (np.float32, None)}), "model.onnx")
    array = random(200, 200)
    cli("run", "model.onnx", "/dev/stdin", "-o", "y.npy", input=npz(x=array).decode("latin1"), encoding="latin1")
    assert_close(np.load("y.npy"), array, 0, 0)


def test_sequences_and_optionals():
    items = [random(2), random(3)]
    sequence = helper.make_sequence_type_proto(helper.make_tensor_type_proto(TensorProto.FLOAT, None))
    for declared, message in [
        (sequence, numpy_helper.from_list(items)),
        (helper.make_optional_type_proto(sequence), numpy_helper.from_optional(items)),
    ]:
        port = helper.make_value_info("x", declared)
        onnx.save(helper.make_model(helper.make_graph([], "test", [port], [port])), "model.onnx")
        with open("x.pb", "wb") as file:
            file.write(message.SerializeToString())
        cli("run", "model.onnx", "x.pb", "-o", "y.npz")
        assert [array.tolist() for array in np.load("y.npz").values()] == [item.tolist() for item in items]


def test_member_names_stay_within_the_archive():
    names = ["/layer/out", "../../up", "line\nbreak"]
    onnx.save(make_model([node("Identity", "x", [name]) for name in names], {"x": random(1)}, names), "model.onnx")
    cli("run", "model.onnx", "--random", "-o", "y.npz")
    assert list(np.load("y.npz")) == ["/layer/out", ".._.._up", "line\\nbreak"]


ONES = np.ones(100, np.float32)


def npz_of_shared_bytes():
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("x.npy", npy(ONES))
        archive.filelist *= 2
    return stream.getvalue()


@pytest.mark.parametrize(
    ("content", "status", "message"),
    [
        (b"", 3, "is empty"),
        (b"1,2,3\n", 3, "not an array"),
        (pickle.dumps(ONES), 3, "pickle"),
        (npy(np.array([{}], object)), 3, "pickled"),
        (npz(x=np.array([{}], object)), 3, "array 'x': the array holds pickled"),
        (npy(np.zeros(2, [("a", "f4")])), 4, "named fields"),
        (npy(np.zeros(2, "M8[s]")), 4, "'M8'"),
        (npy(ONES)[:20], 3, "truncated"),
        (npy(ONES)[:-1], 3, "truncated"),
        (npy(ONES).replace(b"(100,)", b"(-10,)"), 3, "damaged"),
        (npy(ONES).replace(b"(100,), }" + b" " * 18, b"(9999999999, 9999999999), }"), 5, "too large"),
        (npz(x=ONES)[:-30], 3, "truncated or damaged"),
        (npz_of_shared_bytes(), 3, "truncated or damaged"),
        (npz(x=ONES).replace(b"\x80\x3f", b"\x80\x40", 1), 3, "CRC"),
        (make_model(node("Relu", "x"), {"x": ONES}).SerializeToString(), 3, "is an ONNX model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files(content, status, message):
    text = pass_through(content, status=status)
    assert message in text and "input: " in text
