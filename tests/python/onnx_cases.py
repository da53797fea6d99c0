"""Writes the test cases of the installed onnx package as folders for `tinfer verify`: `onnx_cases.py FOLDER`.

Beside the standard's own suites, there are two variants of its node suite: in `node-constant` the inputs are
initializers, and in `node-symbolic` their sizes are symbols.
"""

import fcntl
import json
import re
import shutil
import sys
import warnings
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import onnx
from onnx import numpy_helper

STORED_SUITES = ["simple", "pytorch-converted", "pytorch-operator"]
SUITES = ["node", "node-constant", "node-symbolic", *STORED_SUITES]
# docs/operators.md lists these.
_TRAINING = r"test_(adagrad|adam|momentum|nesterov_momentum|gradient_of_add)(_multiple|_and_mul)?"
_ONE_GENERATOR = r"test_bernoulli(_double|_seed)?(_expanded)?"
LEFT_OUT = re.compile(f"{_TRAINING}|{_ONE_GENERATOR}")


def _message(value: Any, info: onnx.ValueInfoProto) -> Any:
    if info.type.HasField("map_type"):
        return numpy_helper.from_dict(value, info.name)
    if info.type.HasField("sequence_type"):
        return numpy_helper.from_list(value, info.name)
    if info.type.HasField("optional_type"):
        return numpy_helper.from_optional(value, info.name)
    return value if isinstance(value, onnx.TensorProto) else numpy_helper.from_array(np.asarray(value), info.name)


def _write_case(folder: Path, case: Any, model: onnx.ModelProto, data_sets: Sequence[Any]) -> None:
    folder.mkdir(parents=True)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    (folder / "data.json").write_text(json.dumps({"rtol": case.rtol, "atol": case.atol}))
    for number, (inputs, outputs) in enumerate(data_sets):
        data = folder / f"test_data_set_{number}"
        data.mkdir()
        for role, values, infos in (("input", inputs, model.graph.input), ("output", outputs, model.graph.output)):
            for index, (value, info) in enumerate(zip(values, infos, strict=False)):
                (data / f"{role}_{index}.pb").write_bytes(_message(value, info).SerializeToString())


def _copy_without_output_shapes(model: onnx.ModelProto) -> onnx.ModelProto:
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    for output in copy.graph.output:
        if output.type.HasField("tensor_type"):
            output.type.tensor_type.ClearField("shape")
    return copy


def _with_constant_inputs(case: Any) -> tuple[onnx.ModelProto, list[Any]]:
    model = _copy_without_output_shapes(case.model)
    inputs, outputs = case.data_sets[0]
    left = []
    del model.graph.input[:]
    for value, info in zip(inputs, case.model.graph.input, strict=False):
        if info.type.HasField("tensor_type"):
            model.graph.initializer.append(_message(value, info))
            model.graph.initializer[-1].name = info.name
        else:
            model.graph.input.append(info)
            left.append(value)
    return model, [(left, outputs)]


def _with_symbolic_sizes(case: Any) -> onnx.ModelProto:
    model = _copy_without_output_shapes(case.model)
    for index, info in enumerate(model.graph.input):
        for axis, size in enumerate(info.type.tensor_type.shape.dim):
            size.dim_param = f"size_{index}_{axis}"
    return model


def _write_suites(folder: Path) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The cases overflow and divide by zero on purpose.
        from onnx.backend.test import loader

        cases = loader.load_model_tests(kind="node")
    for case in cases:
        assert case.model and case.data_sets
        _write_case(folder / "node" / case.name, case, case.model, case.data_sets)
        _write_case(folder / "node-constant" / case.name, case, *_with_constant_inputs(case))
        _write_case(folder / "node-symbolic" / case.name, case, _with_symbolic_sizes(case), case.data_sets)
    for suite in STORED_SUITES:
        shutil.copytree(Path(loader.DATA_DIR, suite), folder / suite)


def write_cases(folder: Path) -> Path:
    """Fills `folder` with one folder for each suite, unless this script and this onnx have done so already."""
    folder.mkdir(parents=True, exist_ok=True)
    version = f"{onnx.__version__} {ml_dtypes.__version__} {zlib.crc32(Path(__file__).read_bytes())}"
    with open(folder / "version", "a+") as stamp:
        fcntl.flock(stamp, fcntl.LOCK_EX)
        stamp.seek(0)
        if stamp.read() != version:
            stamp.truncate(0)
            for suite in SUITES:
                shutil.rmtree(folder / suite, ignore_errors=True)
            _write_suites(folder)
            stamp.write(version)
    return folder


if __name__ == "__main__":
    write_cases(Path(sys.argv[1]))
