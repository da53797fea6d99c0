"""Names from a model or a data set stay text, wherever they are shown or saved."""

import json
import os
import re
import shutil
import unicodedata
import zipfile
from pathlib import Path

import numpy as np
import pytest
from onnx import helper
from PIL import Image

import tinfer
from conftest import FIXTURES, cli, make_model, node, random

# ESC, the C1 form of CSI, an override and a mark of direction, a line break, a quote, DEL and a byte that is not UTF-8.
NASTY = b'\x1b\xc2\x9b\xe2\x80\xae\xe2\x80\x8f\n"\x7f\xff'
MARK = "M" * len(NASTY)  # Stands for it in a file that is being built, whose lengths then stay right.
FILE = os.fsdecode(NASTY)


def assert_text(text):
    """Decoding has shown it to be UTF-8."""
    assert not [c for c in text if c != "\n" and unicodedata.category(c) in ("Cc", "Cf", "Cs")], ascii(text)
    assert not re.search(r'^"(\x7f|\\x7f|\\u007f)', text, re.MULTILINE), "a name has started a line"


def write_onnx(path, *, extra=(), weight=(3, 3)):
    nodes = [
        node("ReduceMean", [f"x{MARK}", "axes"], [f"mean{MARK}"], name=f"first{MARK}", keepdims=0),
        node("MatMul", [f"mean{MARK}", f"w{MARK}"], [f"y{MARK}"], name=f"second{MARK}"),
        *extra,
    ]
    inputs = {f"x{MARK}": (np.float32, [f"N{MARK}", 3, 4, 4])}
    model = make_model(nodes, inputs, weights={"axes": [2, 3], f"w{MARK}": random(*weight)})
    model.producer_name = model.doc_string = model.graph.name = MARK
    helper.set_model_props(model, {MARK: MARK})
    Path(path).write_bytes(model.SerializeToString().replace(MARK.encode(), NASTY))


def rename(source, path, *names):
    """Copies a fixture with each name replaced by as much of `NASTY` as fits."""
    content = source.read_bytes()
    for name in names:
        assert name in content
        content = content.replace(name, NASTY.ljust(len(name), b"_")[: len(name)])
    Path(path).write_bytes(content)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    top = tmp_path_factory.mktemp("names") / FILE
    (top / "case/test_data_set_0").mkdir(parents=True)
    write_onnx(top / "onnx")
    write_onnx(top / "case/model.onnx")
    write_onnx(top / "conflict", weight=(4, 3))
    write_onnx(top / "unknown", extra=[node(f"Op{MARK}", [f"y{MARK}"], domain=MARK)])
    write_onnx(top / "strings", extra=[node("Constant", [], value_strings=[MARK])])
    rename(FIXTURES / "graph_v1.pb", top / "graph_def", b"Identity", b"is_training")
    rename(FIXTURES / "tflite_dynamic.tflite", top / "tflite", b"serving_default", b"Sigmoid", b"PartitionedCall")
    rename(FIXTURES / "tflite_unsupported.tflite", top / "tflite_unknown", b"FlexMatrixInverse")
    shutil.copytree(FIXTURES / "saved_module", top / "saved")
    rename(FIXTURES / "saved_module/saved_model.pb", top / "saved/saved_model.pb", b"serving_default", b"output_1")
    (top / "labels").write_bytes(b"".join(NASTY.replace(b"\n", b"") + b"%d\n" % index for index in range(3)))
    for index in range(3):
        (top / f"classes/{FILE}{index}").mkdir(parents=True)
        for path in (f"classes/{FILE}{index}/{FILE}.png", f"{index}.png"):
            Image.new("RGB", (4, 4)).save(top / path)
    np.savez(top / "stray.npz", **{NASTY[:-1].decode(): random(2)})
    return top


MODELS = ["onnx", "conflict", "unknown", "strings", "graph_def", "tflite", "tflite_unknown", "saved"]
COMMANDS = [
    "dump",
    "dump --optimized --constants",
    "dump --explain nothing",
    "dump --signature nothing",
    "run",
    "run --random -v -o out.npz",
    "bench --random --runs 1 --profile --trace trace.json",
    "compare --random",
]
CASES = [re.sub(r"^\w+", rf"\g<0> @{model}", command) for model in MODELS for command in COMMANDS] + [
    "dump @onnx --explain y%",
    "run @onnx @0.png @1.png --labels @labels",
    "run @onnx @stray.npz --random",
    "run @onnx @missing",
    "run @saved --signature %__ --random",
    "bench @saved --signature %__ --random --runs 1 --profile",
    "eval @onnx @classes -v",
    "eval @onnx @classes --labels @labels",
    "eval @onnx @stray.npz",
    "verify @case",
]


@pytest.mark.parametrize("case", CASES)
def test_commands(folder, tmp_path, case):
    words = case.split()
    arguments = [folder / word[1:] if word[0] == "@" else word.replace("%", FILE) for word in words]
    shown = ""
    for flags in [[], ["--json"], *[["--dot"]] * (words[0] == "dump" and "--explain" not in words)]:
        process = cli(*arguments, *flags, status=None, cwd=tmp_path)
        assert process.returncode in range(5)
        assert_text(process.stdout + process.stderr)
        shown += process.stdout + process.stderr
        if flags == ["--json"] and process.stdout:
            json.loads(process.stdout)
        if flags == ["--dot"]:
            unquoted = re.sub(r'"(\\.|[^"\\\n])*"', "", process.stdout)
            assert '"' not in unquoted and "\\" not in unquoted
    if words[0] == "dump":
        assert "\\x1b" in shown, "the name did not reach the output"
    if (tmp_path / "trace.json").exists():
        assert_text((tmp_path / "trace.json").read_text())
        json.loads((tmp_path / "trace.json").read_text())
    if (tmp_path / "out.npz").exists():
        assert_text("".join(zipfile.ZipFile(tmp_path / "out.npz").namelist()))


@pytest.mark.parametrize(
    "model", ["onnx", "conflict", "unknown", "graph_def", "tflite", "tflite_unknown", "saved", "0"]
)
def test_exceptions(folder, model):
    with pytest.raises(tinfer.Error) as caught:
        tinfer.InferenceSession(folder / model).run(None, {})
    assert_text(str(caught.value))


def save_outputs(path, names, status=0):
    model = make_model([node("Neg", "x", [name]) for name in names], {"x": random(2)}, outputs=names)
    path.with_suffix(".onnx").write_bytes(model.SerializeToString())
    return cli("run", path.with_suffix(".onnx"), "--random", "-o", path, status=status)


def test_members_of_an_archive_stay_in_their_folder(tmp_path):
    names = ["../a", "b/../../c", "..\\d", ".../e", "..\nf", "g\0h", "/i", ".."]
    save_outputs(tmp_path / "y.npz", names)
    with np.load(tmp_path / "y.npz") as arrays:
        assert list(arrays) == [".._a", "b/.._.._c", ".._d", "..._e", ".._nf", "g\\x00h", "/i", ".."]


def test_names_that_would_share_a_member_are_refused(tmp_path):
    assert "twice" in save_outputs(tmp_path / "y.npz", ["../a", ".._a"], status=3).stderr
    assert not (tmp_path / "y.npz").exists()


def test_a_nul_in_a_name_does_not_hide_the_cause():
    model = make_model(node("MatMul", "x w", name=MARK), {"x": random(2, 3)}, weights={"w": random(4, 3)})
    with pytest.raises(Exception, match=r"(\\x00)+' \(MatMul\)"):
        tinfer.InferenceSession(model.SerializeToString().replace(MARK.encode(), bytes(len(MARK))))
