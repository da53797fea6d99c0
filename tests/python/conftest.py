"""What the Python tests share: building small ONNX models, running them through the tinfer command, and oracles.

from conftest import check, make_model, node, random

def test_add():
    inputs = {"x": random(2, 3)}
    check(make_model(node("Add", "x b", "y"), inputs, weights={"b": random(3)}), inputs)
"""

import json
import os
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

# ONNX Runtime would report its use over the network.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

ROOT = Path(__file__).resolve().parents[2]
TINFER = Path(os.environ.get("TINFER", ROOT / "build/tinfer")).resolve()
# The build's own Python package, for these tests and the processes that they start.
os.environ["PYTHONPATH"] = str(TINFER.parent / "python")
sys.path.insert(0, os.environ["PYTHONPATH"])
# The sanitizers make the command many times slower, and add their own memory to it.
SANITIZED = "TINFER_SANITIZED" in os.environ
PATIENCE = 1800 if SANITIZED else 120

_generator = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def _seed(request):
    """Gives a test the same random numbers whichever tests ran before it."""
    _generator.bit_generator.state = np.random.PCG64(zlib.crc32(request.node.name.encode())).state


@pytest.fixture
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def random(*shape, dtype=np.float32):
    """Standard normal values; for an integer dtype small ones, and for bool both."""
    dtype = np.dtype(dtype)
    if dtype.kind in "biu":
        low, high = {"b": (0, 2), "i": (-9, 10), "u": (0, 10)}[dtype.kind]
        return np.asarray(_generator.integers(low, high, shape)).astype(dtype)
    return np.asarray(_generator.standard_normal(shape)).astype(dtype)


def random_codes(*shape, dtype=np.uint8):
    """Over the whole range of an integer dtype."""
    info = ml_dtypes.iinfo(dtype)
    return np.asarray((random(*shape) * 1e5).astype(np.int64) % (info.max - info.min + 1) + info.min).astype(dtype)


def ints(*values):
    return np.int64(values)


def node(op, inputs, outputs="y", **attributes):
    """`inputs` and `outputs` are lists of names, or strings of names with spaces between them."""
    inputs, outputs = (names.split() if isinstance(names, str) else names for names in (inputs, outputs))
    return helper.make_node(op, inputs, outputs, **attributes)


def _declare(name, example):
    dtype, shape = example if isinstance(example, tuple) else (example.dtype, example.shape)
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def make_model(nodes, inputs, outputs=None, weights=None, opset=21):
    """A model of one node or a list of them.

    `inputs` maps each name to an example array, or to a pair such as `(np.float32, ["N", 3])`. `outputs` lists names,
    by default the last node's outputs; they are declared without a type, so that tinfer has to infer it.
    """
    nodes = [nodes] if isinstance(nodes, onnx.NodeProto) else nodes
    graph = helper.make_graph(
        nodes,
        "test",
        [_declare(name, example) for name, example in inputs.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs or nodes[-1].output if name],
        [numpy_helper.from_array(np.asarray(array), name) for name, array in (weights or {}).items()],
    )
    opsets = [helper.make_opsetid("", opset)]
    opsets += [helper.make_opsetid(domain, 1) for domain in sorted({n.domain for n in nodes} - {""})]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def one_node(op, operands, outputs="y", opset=21, **attributes):
    """A model whose operands are all inputs, and those inputs. None is an absent operand."""
    names = ["" if operand is None else f"x{index}" for index, operand in enumerate(operands)]
    inputs = {name: np.asarray(operand) for name, operand in zip(names, operands, strict=True) if name}
    return make_model(node(op, names, outputs, **attributes), inputs, opset=opset), inputs


def subgraph(nodes, inputs="", outputs=""):
    """A branch or a body that declares no types. Names have spaces between them; `outputs` defaults as for a model."""
    names = inputs.split(), outputs.split() or nodes[-1].output
    return helper.make_graph(nodes, "inner", *([*map(helper.make_empty_tensor_value_info, each)] for each in names))


def save(model, folder, name="model.onnx"):
    """Writes a proto or bytes, and returns the file."""
    path = Path(folder, name)
    path.write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
    return path


def cli(*arguments, status=0, **options):
    """Runs the command, checks its exit status (unless None), and returns the process with its output."""
    # Under the sanitizers Python may run with no leak check, but the command always has one.
    options.setdefault("env", {name: value for name, value in os.environ.items() if name != "LSAN_OPTIONS"})
    process = subprocess.run(
        [TINFER, *map(str, arguments)], capture_output=True, text=True, timeout=PATIENCE, **options
    )
    assert "Sanitizer:" not in process.stderr, process.stderr
    assert status in (None, process.returncode), f"exit status {process.returncode}, not {status}: {process.stderr}"
    return process


def _write_files(folder, model, inputs=None):
    """The command's arguments for a model (a proto, bytes or a path) and its inputs."""
    arguments = [model if isinstance(model, str | Path) else save(model, folder)]
    for index, (name, array) in enumerate((inputs or {}).items()):
        # Unlike .npy, a TensorProto can hold every dtype.
        path = Path(folder, f"{index}.pb")
        onnx.save_tensor(numpy_helper.from_array(np.asarray(array)), path)
        arguments.append(f"{name}={path}")
    return arguments


def run(model, inputs, *flags):
    """tinfer's outputs by name. The items of a sequence `y` are `y/0`, `y/1` and so on."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "outputs.npz")
        report = cli("run", *_write_files(folder, model, inputs), "-o", path, *flags).stdout
        with np.load(path) as arrays:
            return {name: _restore_dtype(array, name, report) for name, array in arrays.items()}


def _restore_dtype(array, name, report):
    """The types of ml_dtypes are saved as nameless bytes, so their names come from the printed report."""
    if array.dtype.kind != "V":
        return array
    line = next(line for line in report.splitlines() if line.startswith(f"{name}: "))
    return array.view(line.removeprefix(f"{name}: ").partition("[")[0])


def error(model, inputs, *flags, status=3):
    """The message of a run that must fail."""
    with tempfile.TemporaryDirectory() as folder:
        return cli("run", *_write_files(folder, model, inputs), *flags, status=status).stderr


def dump(model, *flags, status=0):
    """The result of `dump --json`: `dump(model)["tensors"]["y"]` is `{"dtype": "float32", "shape": ["N", 3]}`."""
    with tempfile.TemporaryDirectory() as folder:
        return json.loads(cli("dump", *_write_files(folder, model), "--json", *flags, status=status).stdout)


def optimized_ops(model, *flags):
    """The operators that are left to run after the optimizer, in order."""
    return [entry["op"] for entry in dump(model, "--optimized", *flags)["nodes"] if not entry["constant"]]


def _by_name(model, values):
    return dict(zip((output.name for output in model.graph.output), values, strict=True))


def onnxruntime_outputs(model, inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    return _by_name(model, session.run(None, {name: np.asarray(array) for name, array in inputs.items()}))


def reference_outputs(model, inputs):
    """The outputs of ONNX's reference evaluator, which has the dtypes that ONNX Runtime lacks."""
    return _by_name(model, ReferenceEvaluator(model).run(None, inputs))


def assert_close(actual, expected, rtol=1e-4, atol=1e-5, what=""):
    """The same dtype and shape; floating-point elements within the tolerances, and any others equal."""
    expected = np.asarray(expected)
    assert actual.shape == expected.shape, f"{what}: shape {actual.shape}, not {expected.shape}"
    if expected.dtype.kind in "OU":
        assert actual.tolist() == expected.tolist(), what
        return
    assert actual.dtype == expected.dtype, f"{what}: dtype {actual.dtype}, not {expected.dtype}"
    if "float" in expected.dtype.name:
        np.testing.assert_allclose(actual.astype(np.float64), expected.astype(np.float64), rtol, atol, err_msg=what)
    else:
        np.testing.assert_array_equal(actual, expected, err_msg=what)


def check(model, inputs, expected=None, rtol=1e-4, atol=1e-5):
    """Runs the model optimised and plain, and compares each with `expected`, or else with ONNX Runtime.

    `expected` is an array, a list with one for each output, or a dict by name. Returns the optimised outputs.
    """
    if expected is None:
        expected = onnxruntime_outputs(model, inputs)
    elif not isinstance(expected, dict):
        expected = _by_name(model, expected if isinstance(expected, list | tuple) else [expected])
    for label, flags in (("plain", ["--no-optimize"]), ("optimised", [])):
        outputs = run(model, inputs, *flags)
        for name, array in expected.items():
            assert_close(outputs[name], array, rtol, atol, f"{name} ({label})")
    return outputs


FIXTURES = ROOT / "tests/fixtures/tensorflow"


def fixture_arrays(model):
    """The inputs and TensorFlow's answers, each by name, of a fixture such as `"arrays.pb"`."""
    with np.load((FIXTURES / model).with_suffix(".npz")) as arrays:
        return [
            {key.removeprefix(prefix): array for key, array in arrays.items() if key.startswith(prefix)}
            for prefix in ("in/", "out/")
        ]


def check_fixture(model, rtol=1e-4, atol=1e-5):
    """Runs a fixture of tests/fixtures/tensorflow optimised and plain, against TensorFlow's answers."""
    return check(FIXTURES / model, *fixture_arrays(model), rtol, atol)
