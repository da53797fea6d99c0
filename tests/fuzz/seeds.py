"""Writes the first inputs of a fuzz target, all from the project's own tests: `seeds.py TARGET FOLDER`."""

import contextlib
import hashlib
import io
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest

from array_seeds import idx_pairs, npy_files, npz_files
from tensorflow_seeds import bundles, graph_defs, tflite_models

TESTS = Path(__file__).resolve().parents[1]
LARGEST_SEED = 16384


class ModelCollector:
    """A pytest plugin that keeps each model which a test would give to the command, and runs none."""

    def __init__(self) -> None:
        self.models: list[bytes] = []

    def pytest_collection(self) -> None:
        vars(sys.modules["conftest"]).update(
            check=self.keep, _write_files=self.keep_files, cli=lambda *_, **__: pytest.skip()
        )

    def keep(self, model: object, inputs: dict[str, Any] | None, *_: object, **__: object) -> None:
        if not isinstance(model, onnx.ModelProto):
            return
        # A file cannot say what its inputs are, so shapes, axes and indices become weights.
        seed = onnx.ModelProto.FromString(model.SerializeToString())
        for declared in list(seed.graph.input):
            array = np.asarray((inputs or {}).get(declared.name))
            if array.dtype in (np.int32, np.int64) and len(seed.graph.input) > 1:
                seed.graph.initializer.append(onnx.numpy_helper.from_array(array, declared.name))
                seed.graph.input.remove(declared)
        self.models.append(seed.SerializeToString())

    def keep_files(self, _: object, model: object, inputs: dict[str, Any] | None = None) -> list[str]:
        self.keep(model, inputs)
        return []


def smallest_of_each_kind(models: list[bytes]) -> Iterator[bytes]:
    """Hundreds of tests differ only in their sizes, and would take the time that rarer operators need."""
    kinds = set()
    for model in sorted(models, key=len):
        nodes = onnx.ModelProto.FromString(model).graph.node
        kind = frozenset((n.op_type, len(n.input), *((a.name, a.s) for a in n.attribute)) for n in nodes)
        if kind not in kinds:
            kinds.add(kind)
            yield model


def onnx_models() -> Iterator[bytes]:
    collector = ModelCollector()
    others = ("cli_*", "conformance", "package_*", "tensorflow_*", "tf2onnx", "scikit_learn", "images", "differential")
    arguments = [
        str(TESTS / "python"),
        "--continue-on-collection-errors",
        "--tb=no",
        "--assert=plain",
        "-p",
        "no:cacheprovider",
    ]
    with contextlib.redirect_stdout(io.StringIO()):
        pytest.main(arguments + [f"--ignore-glob=*/test_{name}.py" for name in others], plugins=[collector])
    yield from smallest_of_each_kind(collector.models)


SEEDS: dict[str, Callable[[], Iterator[bytes]]] = {
    "onnx": onnx_models,
    "graph_def": graph_defs,
    "bundle": bundles,
    "tflite": tflite_models,
    "npy": npy_files,
    "npz": npz_files,
    "idx": idx_pairs,
}


def main(target: str, folder: Path) -> None:
    seeds = [seed for seed in SEEDS[target]() if len(seed) <= LARGEST_SEED]
    if not seeds:
        sys.exit(f"there are no seeds for {target}")
    folder.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        (folder / hashlib.sha1(seed).hexdigest()).write_bytes(seed)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
