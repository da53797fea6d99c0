"""`tinfer run`: input forms, what it prints and saves, and exit statuses."""

import json
import os
import pty
import subprocess

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from conftest import ROOT, TINFER, assert_close, cli, make_model, node, onnxruntime_outputs, random

A = np.array([[1, 5, 3]], np.float32)
B = np.array([[0.5, 1, 8]], np.float32)
ROW = (np.float32, ["N", 3])


@pytest.fixture(autouse=True)
def _files(in_tmp_path):
    """Works in a folder with `sub.onnx`, which computes y = Relu(d) from d = a - b, and with `a.npy` and `b.npy`."""
    onnx.save(make_model([node("Sub", "a b", "d"), node("Relu", "d")], {"a": ROW, "b": ROW}), "sub.onnx")
    np.save("a.npy", A)
    np.save("b.npy", B)


def outputs(*arguments, status=0):
    return json.loads(cli("run", *arguments, "--json", status=status).stdout)["outputs"]


def save_identity(array, name="x"):
    """The arguments of a run whose output is `array`."""
    onnx.save(make_model(node("Identity", [name], ["y"]), {name: array}), "identity.onnx")
    np.save("x.npy", array)
    return "identity.onnx", "x.npy"


def test_the_sample_is_classified():
    model, sample, labels = (
        ROOT / "models" / name for name in ("fashion_mnist.onnx", "ankle_boot.npy", "fashion_mnist_labels.txt")
    )
    lines = cli("run", model, sample, "--top", 3, "--labels", labels, "-o", "y.npy").stdout.splitlines()
    assert lines[0] == "probabilities: float32[1,10]"
    assert len(lines) == 4 and lines[1].endswith("Ankle boot")
    assert_close(np.load("y.npy"), onnxruntime_outputs(onnx.load(model), {"image": np.load(sample)})["probabilities"])


def test_results_go_to_stdout_and_logs_to_stderr():
    quiet = cli("run", "sub.onnx", "a.npy", "b.npy")
    assert (quiet.stdout, quiet.stderr) == ("y: float32[1,3]\n  0.5 4 0\n", "")
    verbose = cli("run", "sub.onnx", "a.npy", "b.npy", "-v")
    assert verbose.stdout == quiet.stdout and verbose.stderr.startswith("tinfer: info: ")


@pytest.mark.parametrize(
    "arguments",
    [
        "a.npy b.npy",
        "b=b.npy a=a.npy",
        "b.npy a=a.npy",
        "keyed.npz",
        "numbered.npz",
        "a=keyed.npz b.npy",
        "a.npy b.pb",
        "b=1.npy b.npy",  # A file that holds a.
        "a=b=1.npy b.npy",
    ],
)
def test_input_forms(arguments):
    np.savez("keyed.npz", b=B, a=A)
    np.savez("numbered.npz", A, B)
    np.save("b=1.npy", A)
    onnx.save_tensor(numpy_helper.from_array(B, "stale"), "b.pb")
    assert outputs("sub.onnx", *arguments.split()) == {
        "y": {"dtype": "float32", "shape": [1, 3], "values": [0.5, 4, 0]}
    }


def test_an_input_name_may_hold_an_equals_sign():
    model, path = save_identity(A, name="p=q")
    assert outputs(model, f"p=q={path}")["y"]["values"] == [1, 5, 3]


def test_an_unused_key_is_a_warning():
    np.savez("more.npz", a=A, b=B, target=A)
    assert "ignoring 'target'" in cli("run", "sub.onnx", "more.npz").stderr


def test_random_inputs_follow_the_seed_and_the_sizes():
    first, again, other = (outputs("sub.onnx", "--random", "--set", "N=4", "--seed", seed) for seed in (1, 1, 2))
    assert first["y"]["shape"] == [4, 3]
    assert first == again != other


def test_any_tensor_can_be_saved():
    cli("run", "sub.onnx", "--output", "d", "a.npy", "b.npy", "--output", "y", "-o", "out.npz")
    with np.load("out.npz") as saved:
        assert list(saved) == ["d", "y"]
        assert_close(saved["d"], A - B)


@pytest.mark.parametrize(
    ("array", "preview", "values"),
    [
        (np.array([np.nan, -np.inf, 0.25], np.float16), "nan -inf 0.25", ["nan", "-inf", 0.25]),
        (np.array([2**64 - 1], np.uint64), str(2**64 - 1), [2**64 - 1]),
        (np.array(1 - 2**63), str(1 - 2**63), [1 - 2**63]),
        (np.array([True, False]), "true false", [True, False]),
        (np.array([1 - 2j], np.complex64), "1-2j", [1, -2]),
        (np.array(["é", "a\nb"]), '"é" "a\\nb"', ["é", "a\nb"]),
        (np.arange(11, dtype=np.int8), "0 1 2 3 4 5 6 7 8 9 ...", list(range(11))),
    ],
)
def test_elements_of_each_kind_are_shown(array, preview, values):
    arguments = save_identity(array)
    assert cli("run", *arguments).stdout.splitlines()[1] == f"  {preview}"
    assert outputs(*arguments)["y"]["values"] == values


def test_top_ranks_each_sample_with_nan_last(tmp_path):
    (tmp_path / "labels.txt").write_bytes(b"cat\r\ndog\r\nhen\r\n")
    arguments = save_identity(np.array([[np.nan, -np.inf, 2], [7, 7, 0]], np.float32).reshape(2, 3, 1))
    top = outputs(*arguments, "--top", 9, "--labels", "labels.txt")["y"]["top"]
    assert [[entry["label"] for entry in sample] for sample in top] == [["hen", "dog", "cat"], ["cat", "dog", "hen"]]


@pytest.mark.parametrize(
    ("actual", "expected", "flags", "status", "message"),
    [
        ([1.0, np.nan, np.inf], [1.0001, np.nan, np.inf], "", 0, "matches"),
        ([1.0, 2.0], [1.0, 2.1], "", 1, "1 of 2 elements differ; at [1] expected 2.1, got 2"),
        ([1.0, 2.0], [1.0, 2.1], "--rtol 0.05", 0, "matches"),
        ([1.0, 2.0], [1.0, 2.1], "--atol 0.2", 0, "matches"),
        ([np.nan], [1.0], "--atol 1000", 1, "expected 1, got nan"),
        ([1.0], [np.inf], "--rtol 1", 1, "expected inf, got 1"),
        ([2**60], [2**60 + 1], "", 1, f"expected {2**60 + 1}, got {2**60}"),
        ([1.0], [[1.0]], "", 1, "expected float64[1,1], got float64[1]"),
    ],
)
def test_expect(actual, expected, flags, status, message):
    np.save("expected.npy", expected)
    arguments = save_identity(np.array(actual))
    assert message in cli("run", *arguments, "--expect", "expected.npy", *flags.split(), status=status).stdout


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("", 2, "Usage"),
        ("walk", 2, "walk"),
        ("run", 2, "model is required"),
        ("run sub.onnx --random --fast", 2, "--fast"),
        ("run sub.onnx --random --threads 0", 2, "--threads"),
        ("run sub.onnx --random --rtol nan", 2, "--rtol"),
        ("run sub.onnx --random --set N", 2, "SYMBOL=SIZE"),
        ("run sub.onnx --random --set N=-1", 2, "'-1'"),
        ("run sub.onnx --random --shape a=1,,3", 2, "expected a size"),
        ("run sub.onnx --random -o out.txt", 2, ".npy or .npz"),
        ("run sub.onnx --random --output d --output y -o out.npy", 2, "one tensor"),
        ("run sub.onnx a=a.npy a=b.npy", 2, "'a' is given twice"),
        ("run absent.onnx", 3, "absent.onnx"),
        ("run a.npy sub.onnx", 3, "a.npy"),
        ("run sub.onnx a.npy", 3, "missing input 'b' (float32[N,3])"),
        ("run sub.onnx a.npy absent.npy", 3, "absent.npy"),
        ("run sub.onnx a.npy c=b.npy", 3, "no input is named 'c'; the model has 'a' (float32[N,3]), 'b'"),
        ("run sub.onnx a.npy b.npy a.npy", 3, "one input too many"),
        ("run sub.onnx a.npy wide.npy", 3, "[1,4]"),
        ("run sub.onnx a.npy complex.npy", 3, "complex64"),
        ("run sub.onnx --random --labels absent.txt", 3, "absent.txt"),
        ("run sub.onnx --random --labels short.txt", 3, "expected 3 labels, got 1"),
        ("run sub.onnx --random --expect other.npz", 3, "none of the model's outputs"),
        ("run sub.onnx --random -o absent/out.npy", 3, "absent/out.npy"),
        ("run sub.onnx --random --precision f8", 2, "expected f32"),
        ("run sub.onnx --random --precision f32 --device cuda", 4, "--device cuda is not supported"),
        ("run sub.onnx --random --set N=99999999999999", 5, "limit"),
        ("run unknown.onnx a.npy", 4, "Teleport"),
    ],
)
def test_failures(tmp_path, arguments, status, message):
    np.save("wide.npy", random(1, 4))
    np.save("complex.npy", B.astype(np.complex64))
    np.savez("other.npz", z=A)
    (tmp_path / "short.txt").write_text("cat\n")
    onnx.save(make_model(node("Teleport", "x", domain="example"), {"x": A}), "unknown.onnx")
    process = cli(*arguments.split(), status=status)
    assert message in process.stderr and process.stdout == ""


@pytest.mark.parametrize(
    ("arguments", "status"),
    [("run --random", 0), ("run --random --json", 0), ("run", 3), ("dump", 0), ("bench --runs 1 --profile", 0)],
)
def test_text_from_a_model_stays_text(arguments, status):
    name = "red\x1b[31m{}\r\u202e"
    onnx.save(make_model(node("Relu", [name], [name + "y"], name=name), {name: A}), "names.onnx")
    process = cli(*arguments.split(), "names.onnx", status=status)
    printed = process.stdout + process.stderr
    assert "[31m{}\\r\\u202e" in printed
    assert not {"\x1b", "\u202e"} & set(printed)


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_colour_on_a_terminal(no_color, coloured):
    reader, writer = pty.openpty()
    environment = os.environ | {"NO_COLOR": no_color, "TERM": "xterm"}
    subprocess.run([TINFER, "run", "sub.onnx", "--random"], stdout=writer, env=environment, check=True)
    assert (b"\x1b[" in os.read(reader, 4096)) == coloured
    os.close(reader)
    os.close(writer)


@pytest.mark.parametrize("arguments", [["model.onnx"], ["runn", "model.onnx"]])
def test_a_missing_or_misspelt_command_lists_the_commands(arguments):
    assert f"'{arguments[0]}' is not a command; the commands are run, dump" in cli(*arguments, status=2).stderr
