"""Saving results, and output that cannot be written."""

import os
import resource
import subprocess
from pathlib import Path

import numpy as np
import pytest

from conftest import (
    TINFER,
    assert_close,
    cli,
    make_model,
    node,
    random,
)
from test_cli_files import prepare
from test_limits import command_lines

pytestmark = pytest.mark.usefixtures("in_tmp_path")


@pytest.fixture
def commands(tmp_path):
    lines = command_lines(make_model(node("Identity", "x"), {"x": (np.float32, ["N", 3])}), tmp_path)
    return lines | {"dump": ["dump", tmp_path / "model.onnx"], "ops": ["ops"]}


def fill_the_disk():
    resource.setrlimit(resource.RLIMIT_FSIZE, (16, 16))


def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    return os.fdopen(writer, "w")


@pytest.mark.parametrize("open_sink", [lambda: open("/dev/full", "w"), closed_pipe], ids=["full", "closed"])  # noqa: SIM115
def test_stdout_that_cannot_be_written_is_an_error(commands, open_sink):
    lines = [[*line, *flags] for line in commands.values() for flags in ([], ["--json"])]
    for line in [
        *lines,
        [*commands["dump"], "--dot"],
        [*commands["dump"], "--explain", "y"],
        ["--help"],
        ["--version"],
    ]:
        with open_sink() as sink:
            process = subprocess.run([TINFER, *map(str, line)], stdout=sink, stderr=subprocess.PIPE, text=True)
        assert process.returncode == 3 and "cannot write" in process.stderr, (line, process.stderr)


@pytest.mark.parametrize(
    ("command", "flag", "name"),
    [
        ("run", "-o", "y.npy"),
        ("run", "-o", "y.npz"),
        ("eval", "-o", "y.npy"),
        ("eval", "-o", "y.npz"),
        ("dump", "--save", "copy.onnx"),
        ("bench", "--trace", "trace.json"),
    ],
)
def test_a_file_that_cannot_be_written_whole_is_an_error(tmp_path, commands, command, flag, name):
    path = tmp_path / "results" / name
    path.parent.mkdir()
    path.write_text("earlier")

    assert name in cli(*commands[command], flag, path, status=3, preexec_fn=fill_the_disk).stderr
    assert list(path.parent.iterdir()) == [path] and path.read_text() == "earlier"


SAVING = [
    ("run model.onnx x.npy -o", "out.npy"),
    ("run model.onnx x.npy -o", "out.npz"),
    ("dump model.onnx --save", "out.onnx"),
    ("bench model.onnx x.npy --runs 1 --trace", "out.json"),
]


@pytest.mark.parametrize(("command", "name"), SAVING)
def test_a_file_is_replaced_whole_or_not_at_all(command, name):
    prepare(random(50000))
    path = Path(name)
    path.write_bytes(b"old")
    path.chmod(0o640)
    assert f"cannot write {name}" in cli(*command.split(), name, status=3, preexec_fn=fill_the_disk).stderr
    assert path.read_bytes() == b"old"
    cli(*command.split(), name)
    assert path.read_bytes() != b"old" and path.stat().st_mode & 0o777 == 0o640
    assert set(os.listdir()) == {"model.onnx", "x.npy", name}


@pytest.mark.parametrize(("command", "name"), SAVING)
def test_a_bad_destination_is_reported_before_the_run(command, name):
    prepare(random(3), shape=[4])
    os.mkdir(name)
    for path in (f"absent/{name}", name):
        assert f"cannot write {path}" in cli(*command.split(), path, status=3).stderr


def test_an_archive_may_be_saved_to_a_pipe():
    array = random(50000)
    prepare(array)
    os.mkfifo("out.npz")
    with subprocess.Popen(["timeout", "60", "cp", "out.npz", "copy.npz"]):
        cli("run", "model.onnx", "x.npy", "-o", "out.npz")
    assert_close(*np.load("copy.npz").values(), array, 0, 0)
