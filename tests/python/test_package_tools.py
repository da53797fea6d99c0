"""The rest of the Python package: shape inference, `tinfer.backend`, the command and the example."""

import subprocess
import sys
import warnings
from types import MappingProxyType

import numpy as np
import onnx
import pytest
from onnx.backend.test.runner import Runner

import tinfer
import tinfer.backend
from conftest import ROOT, assert_close, dump, make_model, node, random
from onnx_cases import LEFT_OUT

SAMPLE = [ROOT / "models" / name for name in ("fashion_mnist.onnx", "ankle_boot.npy", "fashion_mnist_labels.txt")]


def pooling():
    pool = node("MaxPool", "x", kernel_shape=[3], strides=[2], pads=[1, 1])
    return make_model(pool, {"x": (np.float32, ["N", 3, "L"])})


def test_shapes_are_those_of_the_dump():
    values = tinfer.infer_shapes(SAMPLE[0])
    assert {name: {"dtype": v.dtype, "shape": v.shape} for name, v in values.items()} == dump(SAMPLE[0])["tensors"]


@pytest.mark.parametrize(
    ("options", "shape"),
    [
        ({}, ["N", 3, "(L+1)//2"]),
        ({"sizes": {"L": 9}}, ["N", 3, 5]),
        ({"shapes": {"x": [1, "C", 4]}}, [1, "C", 2]),
    ],
)
def test_symbols_and_sizes(options, shape):
    assert tinfer.infer_shapes(pooling(), **options)["y"].shape == shape


def test_an_inspection():
    model = make_model(node("Gemm", ["x", "w", ""]), {"x": (np.float32, ["N", 4])}, weights={"w": random(4, 5)})
    inspection = tinfer.inspect(model, sizes={"N": 2})
    (gemm,) = inspection.graph.nodes
    assert (gemm.op, gemm.outputs[0].shape, inspection.parameters, inspection.problems) == ("Gemm", [2, 5], 20, [])


def test_problems():
    contradiction = make_model(node("Add", "a b"), {"a": random(2), "b": random(3)})
    assert [type(problem) for problem in tinfer.inspect(contradiction).problems] == [tinfer.InvalidError]
    with pytest.raises(tinfer.InvalidError, match="Add"):
        tinfer.infer_shapes(contradiction)
    unknown = make_model(node("Mystery", "x", domain="acme"), {"x": random(1)})
    assert tinfer.infer_shapes(unknown)["y"].shape is None
    assert not tinfer.backend.is_compatible(unknown)


def test_the_backend_passes_the_standards_node_cases():
    with warnings.catch_warnings(action="ignore"):
        cases = onnx.backend.test.loader.load_model_tests(kind="node")

    def arrays(values):
        return [onnx.numpy_helper.to_array(v) if isinstance(v, onnx.TensorProto) else v for v in values]

    def compare(actual, expected, case):
        """onnx's own comparison cannot take a scalar in a sequence, so it gets one tensor at a time."""
        if isinstance(expected, list):
            for pair in zip(actual, expected, strict=True):
                compare(*pair, case)
        elif expected is None:
            assert actual is None
        else:
            Runner.assert_similar_outputs([expected], [actual], case.rtol, case.atol)

    failures = {}
    for case in cases:
        if LEFT_OUT.fullmatch(case.name):
            continue
        try:
            for inputs, expected in case.data_sets:
                outputs = tinfer.backend.prepare(case.model, threads=1).run(arrays(inputs))
                compare(outputs, arrays(expected), case)
        except (AssertionError, tinfer.Error) as error:
            failures[case.name] = str(error)
    assert len(cases) > 1000 and not failures


def test_the_backend_runs_a_node_and_a_model():
    x = random(1, 3, 4)
    assert_close(tinfer.backend.run_node(node("Clip", ["x", "", "top"]), [x, np.float32(0)])["y"], x.clip(None, 0))
    assert tinfer.backend.run_model(pooling(), x)[0].shape == (1, 3, 2)
    assert not tinfer.backend.supports_device("CUDA")


def test_the_command():
    command = [sys.executable, "-m", "tinfer", "run"]
    assert "float32[1,10]" in subprocess.check_output([*command, *SAMPLE[:2]], text=True)
    assert subprocess.run([*command, "missing.onnx"], capture_output=True).returncode == 3


def test_the_example():
    printed = subprocess.check_output([sys.executable, ROOT / "examples/python/classify.py", *SAMPLE], text=True)
    assert "ankle boot" in printed.lower()


def test_options_may_be_any_mapping_or_true_value():
    model = make_model([node("Identity", "x", "a"), node("Relu", "a")], {"x": (np.float32, ["N"])})
    values = tinfer.infer_shapes(model, shapes=MappingProxyType({"x": ["M", 3]}), sizes=MappingProxyType({"M": 2}))
    assert list(values["y"].shape) == [2, 3]
    assert [len(tinfer.inspect(model, optimize=flag).graph.nodes) for flag in (0, 1, np.True_)] == [2, 1, 1]
