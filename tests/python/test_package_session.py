"""`tinfer.InferenceSession`: values, errors, threads, fork and pickling."""

import copy
import gc
import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from types import MappingProxyType

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import tinfer
from conftest import assert_close, make_model, node, random


def identity(dtype, shape=("A", "B")):
    return tinfer.InferenceSession(make_model(node("Identity", "x"), {"x": (dtype, shape)}))


def typed(nodes, input_type, weights=None):
    model = make_model(nodes, {}, weights=weights)
    model.graph.input.append(helper.make_value_info("x", input_type))
    return tinfer.InferenceSession(model)


def product(size=64):
    return make_model(node("MatMul", "x w"), {"x": (np.float32, ["N", size])}, weights={"w": random(size, size)})


@pytest.mark.parametrize("onnx_type", sorted(set(helper.get_all_tensor_dtypes()) - {TensorProto.STRING}))
def test_every_dtype_comes_back(onnx_type):
    x = np.array([[1, 0, 1], [1, 1, 0]], np.float32).astype(helper.tensor_dtype_to_np_dtype(onnx_type))
    session = identity(x.dtype)
    (y,) = session.run(None, {"x": x[:, ::2]})
    assert (y.dtype, y.shape, y.tobytes()) == (x.dtype, (2, 2), x[:, ::2].tobytes())
    assert session.get_outputs()[0].type == f"tensor({TensorProto.DataType.Name(onnx_type).lower()})"


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.int4, ml_dtypes.int2])
def test_narrow_types_mean_what_ml_dtypes_means(dtype):
    x = np.array([-2, -1, 0, 1], np.float32)
    nodes = [node("Cast", "x", "wide", to=1), node("Cast", "wide", to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))]
    model = make_model(nodes, {"x": x.astype(dtype)}, ["wide", "y"], opset=25)
    wide, y = tinfer.InferenceSession(model).run(None, {"x": x.astype(dtype)})
    assert wide.tolist() == y.astype(np.float32).tolist() == x.tolist()


LAYOUTS = {
    "transposed": np.asfortranarray,
    "reversed": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    "swapped": lambda x: x.astype(">f4"),
    "misaligned": lambda x: np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(x.shape),
    "read-only": lambda x: np.frombuffer(x.tobytes(), np.float32).reshape(x.shape),
    "list": lambda x: x.tolist(),
    "rows": tuple,
    "buffer": memoryview,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_is_read_right(layout):
    x = random(3, 5)
    assert_close(identity(np.float32).run(None, MappingProxyType({"x": LAYOUTS[layout](x)}))[0], x, 0, 0)


def test_scalars_and_empty_arrays():
    for x in (3, np.int16(3), np.array(3, np.int16)):
        assert_close(identity(np.int16, []).run(None, {"x": x})[0], np.int16(3))
    assert identity(np.float32).run(None, {"x": random(0, 4)})[0].shape == (0, 4)


@pytest.mark.parametrize("dtype", [object, str, np.dtypes.StringDType()])
def test_strings(dtype):
    x = np.array([["a", "größe"], ["", "b\0c"]], dtype).T
    (y,) = identity(object).run(None, {"x": x})
    assert (y.dtype, y.tolist()) == (object, x.tolist())


def test_bytes_that_are_not_utf8_survive():
    (y,) = identity(object).run(None, {"x": [[b"\xff", b"a"]]})
    assert [text.encode(errors="surrogateescape") for text in y[0]] == [b"\xff", b"a"]


def test_sequences_and_optionals():
    sequence = helper.make_sequence_type_proto(helper.make_tensor_type_proto(TensorProto.FLOAT, None))
    session = typed(node("Identity", "x"), helper.make_optional_type_proto(sequence))
    assert session.get_inputs()[0].type == session.get_outputs()[0].type == "optional(seq(tensor(float)))"
    (y,) = session.run(None, {"x": [np.float32([1, 2]), [[3]]]})
    assert [item.tolist() for item in y] == [[1, 2], [[3]]]
    assert session.run(None, {"x": []}) == [[]]
    assert session.run(None, {"x": None}) == session.run(None, {}) == [None]


@pytest.mark.parametrize(
    ("key_type", "words"),
    [(TensorProto.STRING, {"string_vocabulary": ["a", "b"]}), (TensorProto.INT64, {"int64_vocabulary": [4, 7]})],
)
def test_a_dict_is_a_map(key_type, words):
    map_type = helper.make_map_type_proto(key_type, helper.make_tensor_type_proto(TensorProto.FLOAT, []))
    session = typed(node("DictVectorizer", "x", domain="ai.onnx.ml", **words), map_type)
    (vocabulary,) = words.values()
    assert session.run(None, {"x": {vocabulary[1]: 2.5}})[0].tolist() == [[0, 2.5]]
    assert session.run(None, {"x": {}})[0].tolist() == [[0, 0]]


def test_numpy_copies_nothing():
    x = random(1000, 1000)
    session = tinfer.InferenceSession(make_model(node("Neg", "x"), {"x": x}))
    tracemalloc.start()
    (y,) = session.run(None, {"x": x})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 10 and not y.flags.owndata


def test_outputs_belong_to_the_caller():
    x = random(4)
    nodes = [node("Identity", "x", "a"), node("Identity", "w", "b"), node("SequenceConstruct", "w x", "c")]
    model = make_model([*nodes, node("Neg", "x", "d")], {"x": x}, list("abcd"), {"w": np.ones(4, np.float32)})
    session = tinfer.InferenceSession(model)
    references = sys.getrefcount(x)
    a, b, c, d = session.run(None, {"x": x})
    a[:] = b[:] = c[0][:] = c[1][:] = 9
    _, b, c, _ = session.run(None, {"x": x + 1})
    del session
    gc.collect()
    assert b.tolist() == c[0].tolist() == [1] * 4
    assert (d == -x).all() and sys.getrefcount(x) == references


@pytest.mark.parametrize(
    ("names", "feed", "message"),
    [
        (None, {}, r"input 'x' \(float32\[N,64\]\) is missing"),
        (None, {"z": 1}, "no input named 'z'; the inputs are x"),
        (["z"], {"x": 1}, "no output named 'z'; the outputs are y"),
        (None, {"x": np.zeros((1, 64))}, "float64"),
        (None, {"x": np.zeros((1, 3), np.float32)}, "64"),
        (None, {"x": np.zeros(1, "M8[s]")}, "input 'x'.*datetime64"),
        (None, {"x": [[1], [1, 2]]}, "input 'x'"),
        (None, {"x": object()}, "input 'x': expected a string, got object"),
    ],
)
def test_a_bad_call_leaves_the_session_usable(names, feed, message):
    session = tinfer.InferenceSession(product())
    with pytest.raises(tinfer.InvalidError, match=message):
        session.run(names, feed)
    assert session.run(["y"], {"x": random(2, 64)})[0].shape == (2, 64)


@pytest.mark.parametrize(
    ("model", "options", "error", "code"),
    [
        ("missing.onnx", {}, tinfer.InvalidError, 3),
        (b"<html>", {}, tinfer.InvalidError, 3),
        (make_model(node("Mystery", "x", domain="acme"), {"x": random(1)}), {}, tinfer.UnsupportedError, 4),
        (product(), {"threads": -1}, tinfer.UsageError, 2),
        (product(), {"threads": 2**40}, tinfer.UsageError, 2),
        (product(), {"precision": "f7"}, tinfer.UsageError, 2),
    ],
    ids=["missing", "html", "operator", "threads", "too-many-threads", "precision"],
)
def test_errors_of_loading(model, options, error, code):
    with pytest.raises(error) as caught:
        tinfer.InferenceSession(model, **options)
    assert pickle.loads(pickle.dumps(caught.value)).code == code


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"<!DOCTYPE html>", "HTML page"),
        (b"Entry not found", "none of the formats that tinfer reads"),
    ],
)
def test_a_file_that_is_no_model_is_named_for_what_it_is(content, message):
    with pytest.raises(tinfer.InvalidError, match=message):
        tinfer.InferenceSession(content)


def test_the_memory_limit():
    session = tinfer.InferenceSession(product(), tinfer.SessionOptions(memory_limit=4 << 20), threads=1)
    with pytest.raises(tinfer.LimitError):
        session.run(None, {"x": np.zeros((1 << 15, 64), np.float32)})
    session.release_memory()
    assert session.run(None, {"x": random(1, 64)})[0].shape == (1, 64)


def test_an_intermediate_value():
    x = random(3)
    model = make_model([node("Neg", "x", "middle"), node("Exp", "middle")], {"x": x})
    assert_close(tinfer.InferenceSession(model, outputs=["middle"]).run(["middle"], {"x": x})[0], -x)


def test_another_thread_can_stop_a_run():
    """It can do so only if the run has released the GIL."""
    nodes = [node("Identity", "go", "again"), node("Sin", "a", "b")]
    body = make_model(nodes, {"i": np.int64(0), "go": np.True_, "a": random(9)}, ["again", "b"]).graph
    model = make_model(node("Loop", ["trips", "", "x"], body=body), {"trips": np.int64(0), "x": random(9)})
    session, options, x = tinfer.InferenceSession(model), tinfer.RunOptions(), random(9)
    threading.Timer(0.05, setattr, [options, "terminate", True]).start()
    with pytest.raises(tinfer.CancelledError):
        session.run(None, {"trips": 10**9, "x": x}, options)
    options.terminate = False
    assert_close(session.run(None, {"trips": 1, "x": x}, options)[0], np.sin(x))


def test_many_threads_get_the_same_bits():
    session = tinfer.InferenceSession(product(128), threads=2)
    feeds = [{"x": random(1 + index % 90, 128)} for index in range(400)]
    expected = [session.run(None, feed)[0].tobytes() for feed in feeds]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda feed: session.run(None, feed)[0].tobytes(), feeds)) == expected


def test_python_can_exit_while_daemon_threads_run(tmp_path):
    onnx.save(product(), tmp_path / "model.onnx")
    script = """import threading, time, tinfer
session = tinfer.InferenceSession("model.onnx")
def serve():
    while True:
        session.run(None, {"x": [[1] * 64]})
for _ in range(3):
    threading.Thread(target=serve, daemon=True).start()
time.sleep(0.05)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, timeout=60)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_while_another_thread_runs():
    session, feed = tinfer.InferenceSession(product(256), threads=2), {"x": random(256, 256)}
    (expected,) = session.run(None, feed)
    done = threading.Event()

    def keep_running():
        while not done.is_set():
            session.run(None, feed)

    def status_of_child():
        if child := os.fork():
            return os.waitpid(child, 0)[1]
        try:
            signal.alarm(60)
            same = np.array_equal(session.run(None, feed)[0], expected)
            session.release_memory()
            os._exit(not same)
        finally:
            os._exit(2)

    statuses = [status_of_child()]
    threading.Thread(target=keep_running, daemon=True).start()
    time.sleep(0.01)
    statuses += [status_of_child() for _ in range(4)]
    done.set()
    assert statuses == [0] * 5


@pytest.mark.parametrize("size", [64, 600], ids=["small", "large"])
@pytest.mark.parametrize("form", ["bytes", "file", "external"])
def test_a_pickle_needs_no_file(tmp_path, form, size):
    path = tmp_path / "folder/model.onnx"
    (path.parent / "data").mkdir(parents=True)
    onnx.save(product(size), path, save_as_external_data=form == "external", location="data/weights")
    session = tinfer.InferenceSession(path.read_bytes() if form == "bytes" else path, threads=3)
    session.label = "mine"
    shutil.rmtree(path.parent)
    twin = copy.deepcopy(pickle.loads(pickle.dumps(session)))
    feed = {"x": random(2, size)}
    assert_close(twin.run(None, feed)[0], session.run(None, feed)[0], 0, 0)
    assert (twin.label, twin.get_session_options().intra_op_num_threads) == ("mine", 3)


def test_a_pickle_with_only_the_first_fields_loads():
    session = tinfer.InferenceSession(product(8).SerializeToString())
    first = ("_inputs", "_outputs", "_metadata", "_held", "_options", "_chosen_outputs")
    twin = tinfer.InferenceSession.__new__(tinfer.InferenceSession)
    twin.__setstate__({name: session.__getstate__()[name] for name in first})
    feed = {"x": random(2, 8)}
    assert_close(twin.run(None, feed)[0], session.run(None, feed)[0], 0, 0)
    assert twin.precision == "f32"


def test_pickling_says_when_a_large_file_was_written_over(tmp_path):
    onnx.save(product(600), tmp_path / "model.onnx")
    session = tinfer.InferenceSession(tmp_path / "model.onnx")
    onnx.save(product(601), tmp_path / "model.onnx")
    with pytest.raises(pickle.PicklingError, match="written over"):
        pickle.dumps(session)
