"""Small ONNX models: those that the Python tests build, and the node cases of the installed onnx package."""

import contextlib
import io
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

TESTS = Path(__file__).resolve().parents[1] / "python"
LEFT_OUT = ("cli_*", "conformance", "package_*", "tensorflow_*", "tflite_*", "tf2onnx", "images", "large_graphs")
LARGEST_STORED_WEIGHT = 512


def seed_of(model: onnx.ModelProto, inputs: dict[str, Any]) -> bytes:
    seed = onnx.ModelProto.FromString(model.SerializeToString())
    graph = seed.graph
    # Fusions need weights of some size, and a mutation is wasted on their elements.
    for weight in [each for each in graph.initializer if len(each.raw_data) > LARGEST_STORED_WEIGHT]:
        first = numpy_helper.from_array(numpy_helper.to_array(weight).ravel()[:1])
        graph.node.insert(0, helper.make_node("ConstantOfShape", [f"{weight.name}/"], [weight.name], value=first))
        weight.CopyFrom(numpy_helper.from_array(np.array(weight.dims), f"{weight.name}/"))
    # A file cannot say what its inputs are, so shapes, axes, indices and encoded images become weights.
    decodes = any(node.op_type == "ImageDecoder" for node in graph.node)
    for declared in list(graph.input):
        array = inputs.get(declared.name)
        if not isinstance(array, np.ndarray | np.generic):
            continue
        if decodes or (array.dtype in (np.int32, np.int64) and len(graph.input) > 1):
            graph.initializer.append(numpy_helper.from_array(np.asarray(array), declared.name))
            graph.input.remove(declared)
    return bytes(seed.SerializeToString())


class ModelCollector:
    """A pytest plugin that keeps each model which a test would give to the command, and runs none."""

    def __init__(self) -> None:
        self.models: list[bytes] = []

    def pytest_collection(self) -> None:
        vars(sys.modules["conftest"]).update(
            check=self.keep,
            _write_files=self.keep_files,
            save=lambda model, *_: self.keep(model, None),
            cli=lambda *_, **__: pytest.skip(),
        )

    def keep(self, model: object, inputs: dict[str, Any] | None, *_: object, **__: object) -> None:
        if isinstance(model, onnx.ModelProto):
            self.models.append(seed_of(model, inputs or {}))

    def keep_files(self, _: object, model: object, inputs: dict[str, Any] | None = None) -> list[str]:
        self.keep(model, inputs)
        return []


def models_of_tests() -> list[bytes]:
    collector = ModelCollector()
    arguments = [str(TESTS), "--continue-on-collection-errors", "--tb=no", "--assert=plain", "-p", "no:cacheprovider"]
    with contextlib.redirect_stdout(io.StringIO()):
        pytest.main(arguments + [f"--ignore-glob=*/test_{name}.py" for name in LEFT_OUT], plugins=[collector])
    return collector.models


def node_cases() -> Iterator[bytes]:
    with warnings.catch_warnings(action="ignore"):  # The cases overflow and divide by zero on purpose.
        from onnx.backend.test import loader

        cases = loader.load_model_tests(kind="node")
    for case in cases:
        assert case.model and case.data_sets
        if "expanded" not in case.name:
            names = (declared.name for declared in case.model.graph.input)
            yield seed_of(case.model, dict(zip(names, case.data_sets[0][0], strict=False)))


def onnx_models() -> Iterator[bytes]:
    """The smallest of each kind: hundreds differ only in their sizes, and would take the time of rarer operators."""
    kinds = set()
    for model in sorted([*models_of_tests(), *node_cases()], key=len):
        nodes = onnx.ModelProto.FromString(model).graph.node
        kind: object = frozenset((n.op_type, len(n.input), *((a.name, a.s) for a in n.attribute)) for n in nodes)
        if any(n.op_type == "ImageDecoder" for n in nodes):
            kind = model  # Each has a format of its own.
        if kind not in kinds:
            kinds.add(kind)
            yield model
