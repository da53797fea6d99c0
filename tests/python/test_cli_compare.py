"""`tinfer compare`: it passes a sound model, and finds the node and the pass behind a real difference."""

import json

import numpy as np
import onnx
import pytest

from conftest import ROOT, cli, make_model, node


@pytest.fixture
def cancelling(tmp_path):
    """The difference of two large channels is exact as written, but not once the factor is folded into the weights."""
    x = np.full((1, 2, 4, 4), 1e7, np.float32)
    x[0, 0] += np.arange(16).reshape(4, 4)
    nodes = [
        node("Abs", "x", "a"),
        node("Neg", "x", "unharmed"),
        node("Conv", "a w", "difference"),
        node("Mul", "difference factor", "scaled", name="scale"),
        node("Sin", "scaled", "b"),
        node("Neg", "b", "y"),
    ]
    weights = {"w": np.float32([1, -1]).reshape(1, 2, 1, 1), "factor": np.float32(0.7)}
    onnx.save(make_model(nodes, {"x": x}, ["unharmed", "y"], weights), tmp_path / "model.onnx")
    np.save(tmp_path / "x.npy", x)
    return tmp_path / "model.onnx", tmp_path / "x.npy"


def test_a_sound_model_passes():
    result = json.loads(cli("compare", ROOT / "models/fashion_mnist.onnx", "--json").stdout)
    assert result["same"]
    assert result["outputs"][0]["relative_error"] < 1e-5
    assert "first_difference" not in result


def test_names_the_first_node_and_the_pass(cancelling):
    result = json.loads(cli("compare", *cancelling, "--json", status=1).stdout)
    assert [(output["name"], output["same"]) for output in result["outputs"]] == [("unharmed", True), ("y", False)]
    first = result["first_difference"]
    assert (first["node"], first["op"], first["tensor"]) == ("scale", "Mul", "scaled")
    assert first["pass"] == "fuse-convolution-epilogue"
    cli("compare", *cancelling, "--skip-pass", first["pass"])


def test_text_report_and_tolerance(cancelling):
    text = cli("compare", *cancelling, status=1).stdout
    for expected in ("unharmed: same", "y: differs", "'scale' (Mul)", "fuse-convolution-epilogue"):
        assert expected in text
    cli("compare", *cancelling, "--tolerance", 10)
