"""Each limit refuses what is past it, and accepts it once raised. A timeout stops what has no end."""

import gzip
import itertools
import re
import struct

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from PIL import Image

from conftest import FIXTURES, ROOT, cli, dump, error, make_model, node, run, save, subgraph
from tensorflow_files import (
    function_def,
    function_value,
    graph_def,
    node_def,
    placeholder,
    tflite_file,
    tflite_operator,
    tflite_subgraph,
    tflite_tensor,
)
from test_onnx_graphs import X, call, function, with_functions


def check_limit(arguments, name, low, high):
    message = cli(*arguments, "--max", f"{name}={low}", status=5).stderr
    assert f"over the limit {name}={low}; raise it with --max {name}=N" in message
    cli(*arguments, "--max", f"{name}={high}")


def chained_functions(depth, calls=1):
    def level(n):
        return [call(f"F{n}", "x", f"a{index}") for index in range(calls - 1)] + [call(f"F{n}", "x")]

    levels = [function(f"F{n + 1}", "x", "y", level(n)) for n in range(depth)]
    return with_functions(call(f"F{depth}", "x"), function("F0", "x", "y", [node("Neg", "x")]), *levels)


def filled(shape, *nodes):
    """A tiny model whose constant "c" has this shape."""
    return make_model([node("ConstantOfShape", "shape", "c"), *nodes], {}, weights={"shape": np.int64(shape)})


def expanded(count):
    nodes = [node("Expand", "x shape", "wide"), node("Sin", "wide", "sines"), node("ReduceSum", "sines")]
    return make_model(nodes, {"x": np.float32([1])}, weights={"shape": np.int64([count])})


def doubled_text(times, start="w"):
    names = [start, *(f"text{index}" for index in range(times))]
    nodes = [node("StringConcat", [old, old], [new]) for old, new in itertools.pairwise(names)]
    text = np.array(["a"], object)
    return make_model([*nodes, node("Equal", [names[-1], "x"])], {"x": text}, weights={"w": text})


MODELS = {
    "folded text": ("folded_bytes", doubled_text(20), 1 << 19, "1M"),
    "text": ("tensor_bytes", doubled_text(20, "x"), 1 << 19, "1M"),
    "rank": ("rank", make_model(node("Relu", "x"), {"x": (np.float32, [1] * 5)}), 4, 5),
    "intermediate": ("tensor_bytes", expanded(1 << 18), (1 << 20) - 1, "1M"),
    "constant": ("tensor_bytes", filled([1 << 18]), (1 << 20) - 1, "1M"),
    "run": ("memory_bytes", expanded(1 << 22), 8 << 20, "64M"),
    "load": ("memory_bytes", filled([1 << 22]), 8 << 20, "64M"),
    "nesting": ("nesting", chained_functions(70), 64, 80),
    "expansion": ("expanded_nodes", chained_functions(8, calls=2), 500, "1K"),
    "folded bytes": ("folded_bytes", filled([1 << 20], node("ReduceSum", "c")), 1 << 20, "8M"),
    "folded work": ("folded_work", filled([256, 256], node("MatMul", "c c")), 1 << 24, "1G"),
}


@pytest.mark.parametrize(("name", "model", "low", "high"), MODELS.values(), ids=MODELS)
def test_limits_on_models(tmp_path, name, model, low, high):
    check_limit(["run", save(model, tmp_path), "--random"], name, low, high)


@pytest.mark.parametrize(
    ("model", "name"),
    [
        ("graph_functional.pb", "nesting"),
        ("graph_functional.pb", "expanded_nodes"),
        ("tflite_control_flow.tflite", "nesting"),
    ],
)
def test_limits_on_tensorflow_models(model, name):
    check_limit(["dump", FIXTURES / model], name, 0, 256 if name == "nesting" else "1M")


def tflite_calls(folder, depth):
    """Each subgraph calls the next twice, so the file stands for 2**depth operators."""
    tensors = [tflite_tensor(name, X) for name in "xhy"]

    def twice(callee):
        options = {"more_options_type": "Composite", "more_options": {"decomposition": callee}}
        calls = (tflite_operator("STABLEHLO_COMPOSITE", [index], [index + 1]) | options for index in (0, 1))
        return tflite_subgraph(tensors, *calls)

    last = tflite_subgraph(tensors, tflite_operator("NEG", [0], [2]))
    return tflite_file(folder, *(twice(index + 1) for index in range(depth)), last)


def test_a_tflite_file_that_expands(tmp_path):
    check_limit(["run", tflite_calls(tmp_path, 8), "--random"], "expanded_nodes", 500, "4K")
    assert "over the limit expanded_nodes=500000" in cli("dump", tflite_calls(tmp_path, 40), status=5).stderr


def test_limits_on_files(tmp_path):
    model = save(make_model(node("Flatten", "x"), {"x": (np.float32, ["N", 1, 32, 32])}), tmp_path)
    np.savez_compressed(tmp_path / "x.npz", x=np.zeros((4, 1, 32, 32), np.float32))
    check_limit(["run", model, tmp_path / "x.npz"], "decompressed_bytes", 16384, "17K")
    Image.new("L", (32, 32)).save(tmp_path / "x.png")
    check_limit(["run", model, tmp_path / "x.png", "--scale", "1"], "image_pixels", 1023, 1024)
    for name, shape in (("images-idx3", (4, 32, 32)), ("labels-idx1", (4,))):
        content = struct.pack(f">4B{len(shape)}I", 0, 0, 8, len(shape), *shape) + bytes(int(np.prod(shape)))
        (tmp_path / f"t10k-{name}-ubyte.gz").write_bytes(gzip.compress(content))
    check_limit(["eval", model, tmp_path, "--scale", "1"], "decompressed_bytes", 4096, "5K")


def test_a_dump_does_not_compute_long_text():
    assert dump(doubled_text(60), "--optimized")["tensors"]["y"]["shape"] == [1]


def test_a_size_with_a_longer_expression_is_left_to_the_run():
    model = make_model(node("Concat", "a b c", axis=0), {name: (np.float32, [name.upper()]) for name in "abc"})
    assert dump(model)["tensors"]["y"]["shape"] == ["A+B+C"]
    assert dump(model, "--max", "expression_size=2")["tensors"]["y"]["shape"] != ["A+B+C"]
    assert run(model, dict.fromkeys("abc", X[0]), "--max", "expression_size=2")["y"].shape == (9,)


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (filled([1 << 30], node("ReduceSum", "c")), "folded_bytes"),
        (filled([8192, 8192], node("MatMul", "c c")), "folded_work"),
        (expanded(1 << 40), "tensor_bytes"),
    ],
    ids=["bytes", "work", "tensor"],
)
def test_the_defaults_refuse_a_tiny_file_that_asks_for_much(model, name):
    assert f"over the limit {name}=" in error(model, {}, "--random", status=5)
    dump(model, "--optimized", "--max", "memory_bytes=1M")


@pytest.mark.parametrize(
    ("inputs", "weights", "place"),
    [
        ({"x": (np.float32, ["N", 1])}, {}, "node 'wide' (Expand)"),
        ({}, {"x": np.float32([[1]])}, "node 'wide' (Expand)"),
        ({"x": (np.float32, [1, 1 << 20])}, {}, "input 'x'"),
    ],
    ids=["planned", "constant", "made up"],
)
def test_a_tensor_over_the_limit_is_named(inputs, weights, place):
    nodes = [node("Expand", "x shape", "wide"), node("Softmax", "wide")]
    model = make_model(nodes, inputs, weights=weights | {"shape": np.int64([1, 1 << 20])})
    message = error(model, {}, "--random", "--max", "tensor_bytes=1M", status=5)
    assert place in message and "over the limit tensor_bytes=" in message


@pytest.mark.parametrize("setting", ["rank", "rank=", "rank=-1", "rank=17", "rank=1X", "nesting=99999999999T", "a=1"])
def test_bad_settings(setting):
    error(expanded(1), {}, "--max", setting, status=2)


def test_the_docs_list_each_limit():
    names = cli("dump", "model", "--max", "a=1", status=2).stderr.partition("the limits are ")[2].strip().split(", ")
    section = (ROOT / "docs/limits.md").read_text().partition("\n## Limits\n")[2].partition("\n## ")[0]
    assert re.findall(r"^\| `(\w+)` \|", section, re.MULTILINE) == names


def endless_loop(start="x"):
    """With `start="w"`, all that the loop reads is constant."""
    body = subgraph([node("Sin", "old", "new")], "trip go old", "go new")
    nodes = [node("Loop", ["", "yes", start], "last", body=body), node("Add", "last x")]
    return make_model(nodes, {"x": (np.float32, ["N", 3])}, weights={"yes": np.array(True), "w": X})


def command_lines(model, folder):
    """Each subcommand that runs a model, on this one."""
    path = save(model, folder)
    np.savez(folder / "data.npz", x=X, y=np.arange(2))
    (folder / "test_data_set_0").mkdir()
    for name in ("input_0.pb", "output_0.pb"):
        onnx.save_tensor(numpy_helper.from_array(X), folder / "test_data_set_0" / name)
    return {
        "run": ["run", path, "--random"],
        "bench": ["bench", path, "--random", "--runs", 1],
        "compare": ["compare", path, "--random"],
        "eval": ["eval", path, folder / "data.npz"],
        "verify": ["verify", folder],
    }


@pytest.mark.parametrize("start", ["x", "w"])
def test_a_timeout_stops_an_endless_loop(tmp_path, start):
    for arguments in command_lines(endless_loop(start), tmp_path).values():
        assert "timeout of 0.1 seconds" in cli(*arguments, "--timeout", 0.1, status=5).stderr
    cli("dump", tmp_path / "model.onnx", "--optimized", "--timeout", 100)


def endless_graph_def(folder, start):
    condition = function_def("C", node_def("yes", "Const", value=np.True_), result="yes:output:0")
    body = function_def("B", node_def("new", "Sin", "a"), result="new:y:0")
    loop = node_def("last", "While", start, cond=function_value("C"), body=function_value("B"))
    inputs = [placeholder("x", X), node_def("w", "Const", value=X)]
    model = graph_def(loop, node_def("y", "AddV2", "last", "x"), inputs=inputs, functions=[condition, body])
    return save(model, folder, "model.pb")


def endless_tflite(folder, start):
    x, last, y = (tflite_tensor(name, X) for name in ("x", "last", "y"))
    loop = tflite_operator("WHILE", ["xw".index(start)], [2], While={"first": 1, "second": 2})
    tensors = [x, tflite_tensor("w", X, data=X.tobytes()), last, y]
    main = tflite_subgraph(tensors, loop, tflite_operator("ADD", [2, 0], [3]))
    condition = tflite_subgraph([x, tflite_tensor("yes", np.True_, data=[1])])
    return tflite_file(folder, main, condition, tflite_subgraph([x, y], tflite_operator("SIN", [0], [1])))


@pytest.mark.parametrize("start", ["x", "w"])
@pytest.mark.parametrize("write", [endless_graph_def, endless_tflite])
def test_a_timeout_stops_an_endless_while(tmp_path, write, start):
    model = write(tmp_path, start)
    assert "timeout of 0.5 seconds" in error(model, {}, "--random", "--timeout", 0.5, status=5)
    cli("dump", model, "--optimized", "--timeout", 100)


def test_a_timeout_stops_a_scan_over_nothing():
    body = subgraph([node("Sin", "old", "new")], "old row")
    inputs = {"x": X, "rows": (np.float32, [2**31 - 1, 0])}
    model = make_model(node("Scan", "x rows", body=body, num_scan_inputs=1), inputs)
    assert "timeout" in error(model, {}, "--random", "--timeout", 0.1, status=5)
