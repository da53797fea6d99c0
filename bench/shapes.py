"""Checks inferred shapes against the real ones that ONNX Runtime computes, at several sizes.

A node's output is exact if its shape is made of the inputs' symbols and is right at every size that the model takes.
The exporter's own annotations are removed first. The exit status is 1 unless all of tinfer's shapes are exact.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

# ONNX Runtime would report its use over the network.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, RuntimeException

from suite import SUITE, Case

BENCH = Path(__file__).resolve().parent
HARD = ("unet", "unetpad", "shuffle", "detr", "gpt2", "whisper")
SIZES = (
    {"N": 1, "H": 224, "W": 224, "S": 1, "P": 0, "T": 1, "E": 3},
    {"N": 3, "H": 75, "W": 101, "S": 4, "P": 6, "T": 10, "E": 1},
    {"N": 2, "H": 40, "W": 72, "S": 37, "P": 1, "T": 38, "E": 11},
    {"N": 2, "H": 227, "W": 230, "S": 9, "P": 20, "T": 29, "E": 5},
)

Sizes = dict[str, int]
Inferred = dict[str, list[int | str | None] | None]
Real = list[tuple[Sizes, dict[str, list[int]]]]


def load_symbolic(case: Case) -> onnx.ModelProto:
    """The model without annotations. The suite's images, which are exported at one size, get a symbolic one."""
    model = onnx.load(case.model)
    del model.graph.value_info[:]
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    for value in model.graph.input if case.architecture in SUITE else ():
        dims = value.type.tensor_type.shape.dim
        for axis, dim in enumerate(dims):
            if dim.dim_param:
                dim.dim_param = "NS"[axis]
        if len(dims) == 4:
            dims[2].dim_param, dims[3].dim_param = "HW"
    return model


def tinfer_shapes(model: onnx.ModelProto, tinfer: Path) -> Inferred:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        onnx.save(model, path)
        report = subprocess.run([tinfer, "dump", path, "--json"], stdout=subprocess.PIPE, check=True).stdout
    return {name: tensor["shape"] for name, tensor in json.loads(report)["tensors"].items()}


def onnx_shapes(model: onnx.ModelProto) -> Inferred:
    graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    return {
        value.name: [dim.dim_value if dim.HasField("dim_value") else dim.dim_param or None for dim in tensor.shape.dim]
        for value in (*graph.value_info, *graph.output)
        if (tensor := value.type.tensor_type).HasField("shape")
    }


def ones(value: onnx.ValueInfoProto, sizes: Sizes) -> np.ndarray:
    tensor = value.type.tensor_type
    shape = [dim.dim_value or sizes[dim.dim_param] for dim in tensor.shape.dim]
    return np.ones(shape, onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type))


def real_shapes(model: onnx.ModelProto, names: list[str]) -> Real:
    """The shapes at each of the sizes that the model takes. It turns the model into one that returns them."""
    del model.graph.output[:]
    for name in names:
        model.graph.node.append(onnx.helper.make_node("Shape", [name], [f"shape of {name}"]))
        model.graph.output.append(onnx.helper.make_empty_tensor_value_info(f"shape of {name}"))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    real = []
    for sizes in SIZES:
        try:
            shapes = session.run(None, {value.name: ones(value, sizes) for value in model.graph.input})
        except (Fail, InvalidArgument, RuntimeException):
            continue
        real.append((sizes, {name: shape.tolist() for name, shape in zip(names, shapes, strict=True)}))
    return real


def is_exact(name: str, inferred: Inferred, real: Real) -> bool:
    shape = inferred.get(name)
    if shape is None or not real:
        return False
    functions = {"__builtins__": {"min": min, "max": max}}
    try:
        return all([eval(str(size), functions, sizes) for size in shape] == shapes[name] for sizes, shapes in real)
    except NameError:
        return False


def measure(case: Case, tinfer: Path) -> np.ndarray:
    """Prints a row, and returns the number of tensors and of those exact for tinfer and for onnx."""
    if not case.model.exists():
        exporter = "export.py" if case.architecture in SUITE else "export_shapes.py"
        subprocess.run([sys.executable, BENCH / exporter, case.cache, case.name], stdout=sys.stderr, check=True)
    model = load_symbolic(case)
    names = [name for node in model.graph.node if node.op_type != "Constant" for name in node.output if name]
    ours, theirs = tinfer_shapes(model, tinfer), onnx_shapes(model)
    real = real_shapes(model, names)
    misses = [name for name in names if not is_exact(name, ours, real)]
    for name in misses[:3]:
        print(f"{name}: {ours.get(name)} is not {[shapes[name] for _, shapes in real]}", file=sys.stderr)
    counts = np.array([len(names), len(names) - len(misses), sum(is_exact(name, theirs, real) for name in names)])
    longest = max((str(size) for name in names for size in ours.get(name) or ()), key=len)
    print_row(case.name, str(len(real)), counts, f"`{longest}`")
    return counts


def print_row(name: str, sizes: str, counts: np.ndarray, longest: str) -> None:
    total, ours, theirs = counts
    print(f"| {name} | {sizes} | {total} | {ours / total:.1%} | {theirs / total:.1%} | {longest} |", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    everything = [name + exporter for name in SUITE + HARD for exporter in ("", ".dynamo")]
    parser.add_argument("models", nargs="*", default=everything, help="default: all, from both of PyTorch's exporters")
    parser.add_argument("--cache", type=Path, default=BENCH.parent / ".cache/models", help="where exports are kept")
    parser.add_argument("--tinfer", type=Path, default=BENCH.parent / "build/tinfer")
    args = parser.parse_args()
    print("| model | sizes | tensors | tinfer | onnx.shape_inference | longest size |\n" + "| --- " * 6 + "|")
    counts = np.sum([measure(Case(name, args.cache), args.tinfer) for name in args.models], axis=0)
    print_row("all", "", counts, "")
    return int(counts[1] < counts[0])


if __name__ == "__main__":
    sys.exit(main())
