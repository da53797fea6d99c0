"""Exports Keras models to each format, with inputs and the answers of TensorFlow and LiteRT."""

import argparse
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tf2onnx
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from keras_engines import LiteRt, read_graph
from keras_models import build, samples
from keras_suite import BATCHES, FILES, QUANTISED_FILES, KerasCase

CALIBRATION_SAMPLES = 4


def export_saved_model(case: KerasCase) -> None:
    model = build(case.name)
    case.folder.mkdir(parents=True, exist_ok=True)
    x = samples(case.name, (max(BATCHES), *model.input_shape[1:]), seed=1)
    y = model(x).numpy()
    for batch in BATCHES:
        np.save(replace(case, batch=batch).inputs, x[:batch])
        np.save(replace(case, batch=batch).original, y[:batch])
    model.export(str(case.model), verbose=False)


def export_frozen(case: KerasCase) -> None:
    saved = tf.saved_model.load(str(replace(case, form="savedmodel").model))
    spec = tf.TensorSpec((None, *np.load(case.inputs).shape[1:]), name="x")
    function = tf.function(lambda x: saved.serve(x)).get_concrete_function(spec)
    frozen = convert_variables_to_constants_v2(function, lower_control_flow=False, aggressive_inlining=True)
    case.model.write_bytes(frozen.graph.as_graph_def().SerializeToString())


def convert_erfc(graph: Any, node: Any, _name: str, _arguments: object) -> None:
    """Keras's GELU uses it, and tf2onnx does not know it."""
    one = graph.make_const(f"{node.name}/one", np.array(1, np.float32))
    erf = graph.make_node("Erf", node.input)
    node.type = "Sub"
    graph.replace_inputs(node, [one.output[0], erf.output[0]])


def export_onnx(case: KerasCase) -> None:
    tf2onnx.convert.from_graph_def(
        read_graph(replace(case, form="frozen")),
        input_names=["x:0"],
        output_names=["Identity:0"],
        opset=18,
        custom_op_handlers={"Erfc": (convert_erfc, [])},
        output_path=str(case.model),
    )


def export_tflite(case: KerasCase) -> None:
    source = replace(case, form="savedmodel").model
    shape = np.load(case.inputs).shape
    if case.fixed_batch and case.form == "int8":
        raise NotImplementedError("the converter crashes while it calibrates the loops")
    if case.fixed_batch:
        source = source.with_name("saved_model_of_one")
        build(case.name).export(str(source), input_signature=[tf.TensorSpec(shape)], verbose=False)
    converter = tf.lite.TFLiteConverter.from_saved_model(str(source))
    if case.form in QUANTISED_FILES:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if case.form == "float16":
        converter.target_spec.supported_types = [tf.float16]
    if case.form == "int8":
        converter.representative_dataset = lambda: ([samples(case.name, shape, n)] for n in range(CALIBRATION_SAMPLES))
    case.model.write_bytes(converter.convert())
    if case.form in QUANTISED_FILES:
        for sized in (replace(case, batch=batch) for batch in ((1,) if case.fixed_batch else BATCHES)):
            np.save(sized.expected, LiteRt(sized, threads=1).run())


EXPORTERS: dict[str, Callable[[KerasCase], None]] = {
    "savedmodel": export_saved_model,
    "frozen": export_frozen,
    "onnx": export_onnx,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cache", type=Path)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--forms", nargs="+", choices=FILES, default=list(FILES), help="each needs those before it")
    args = parser.parse_args()
    for case in (KerasCase(name, form, args.cache) for name in args.models for form in args.forms):
        if case.tried:
            continue
        print(f"Exporting {case.model}", flush=True)
        try:
            EXPORTERS.get(case.form, export_tflite)(case)
        except Exception as error:  # The converters raise anything.
            if case.form == "savedmodel":
                raise
            case.model.unlink(missing_ok=True)
            case.note.write_text(f"{type(error).__name__}: {error}")


if __name__ == "__main__":
    main()
