"""Scripts written for ONNX Runtime, run on it and on tinfer in one process."""

import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper

import tinfer
from conftest import ROOT, assert_close, make_model, node, random

SAMPLE = ROOT / "models/fashion_mnist.onnx"
IMAGE = ROOT / "models/ankle_boot.npy"


def described(session):
    meta = session.get_modelmeta()
    fields = "producer_name graph_name domain description graph_description version custom_metadata_map"
    values = session.get_inputs() + session.get_outputs()
    return [(value.name, value.type, value.shape) for value in values], [getattr(meta, f) for f in fields.split()]


def typical_script(ort, level):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 2
    options.inter_op_num_threads = 1
    options.log_severity_level = 3
    options.execution_mode = ort.ExecutionMode.ORT_SEQUENTIAL
    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, level)
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    assert ort.get_device() == "CPU" and "CPUExecutionProvider" in ort.get_available_providers()
    session = ort.InferenceSession(SAMPLE, sess_options=options, providers=[("CPUExecutionProvider", {})])
    name, output, x = session.get_inputs()[0].name, session.get_outputs()[0].name, np.load(IMAGE)

    results = session.run(None, {name: x}) + session.run([], {name: x.tolist()})
    results += session.run(output_names=[output], input_feed={name: x}, run_options=ort.RunOptions())
    value = ort.OrtValue.ortvalue_from_numpy(x)
    results += session.run((output,), {name: value})
    results.append(session.run_with_ort_values([output], {name: value})[0].numpy())
    binding = session.io_binding()
    binding.bind_cpu_input(name, x)
    binding.bind_output(output)
    session.run_with_iobinding(binding)
    results += binding.copy_outputs_to_cpu()
    results.append(np.zeros((1, 10), np.float32))
    binding.bind_ortvalue_output(output, ort.OrtValue.ortvalue_from_numpy(results[-1]))
    session.run_with_iobinding(binding)
    return (described(session), session.get_providers()), results


@pytest.mark.parametrize("level", ["ORT_DISABLE_ALL", "ORT_ENABLE_ALL"])
def test_a_typical_script(level):
    (ours, our_results), (theirs, their_results) = typical_script(tinfer, level), typical_script(onnxruntime, level)
    assert ours == theirs
    for actual, expected in zip(our_results, their_results, strict=True):
        assert_close(actual, expected)


def test_names_types_and_metadata():
    inputs = {"x": (np.float64, ["batch size", None, 3]), "s": (object, []), "u": (np.bool_, None)}
    nodes = [node("Neg", "x", "a"), node("Concat", "x x", "b", axis=0), node("Not", "u", "c")]
    nodes += [node("SequenceConstruct", "s", "d"), node("Abs", "x", "e")]
    model = make_model(nodes, inputs, list("abcd"))
    model.graph.output.append(helper.make_tensor_value_info("e", TensorProto.DOUBLE, ["rows", "columns", None]))
    model.producer_name, model.producer_version, model.domain, model.model_version = "a maker", "2", "org.example", 7
    model.doc_string, model.graph.doc_string = "of the model", "of the graph"
    helper.set_model_props(model, {"description": "mine", "names": "{0: 'cat'}"})
    ours, theirs = (described(ort.InferenceSession(model.SerializeToString())) for ort in (tinfer, onnxruntime))
    assert ours == theirs


def test_a_free_dimension_override():
    model = make_model(node("Neg", "x"), {"x": (np.float32, ["N", "M"])}).SerializeToString()
    for ort in (tinfer, onnxruntime):
        options = ort.SessionOptions()
        options.add_free_dimension_override_by_name("N", 4)
        options.add_free_dimension_override_by_name("absent", 1)
        assert ort.InferenceSession(model, options).get_outputs()[0].shape == [4, "M"]


def test_a_classifier_gives_dicts():
    x = random(2, 2)
    model = make_model(node("ZipMap", "x", domain="ai.onnx.ml", classlabels_strings=["no", "yes"]), {"x": x})
    scores = helper.make_map_type_proto(TensorProto.STRING, helper.make_tensor_type_proto(TensorProto.FLOAT, []))
    model.graph.output[0].type.CopyFrom(helper.make_sequence_type_proto(scores))
    ours, theirs = (ort.InferenceSession(model.SerializeToString()) for ort in (tinfer, onnxruntime))
    assert described(ours) == described(theirs)
    assert ours.run(None, {"x": x}) == theirs.run(None, {"x": x})


def test_another_provider_falls_back_with_a_warning():
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        session = tinfer.InferenceSession(SAMPLE, providers=["CUDAExecutionProvider", "CPUExecutionProvider"])
    assert session.get_providers() == ["CPUExecutionProvider"]


@pytest.mark.parametrize("modules", ["tinfer, onnx, onnxruntime", "onnxruntime, onnx, tinfer"])
def test_any_order_of_imports(modules):
    script = f"""import {modules}, numpy
onnx.checker.check_model("{SAMPLE}", full_check=True)
for ort in tinfer, onnxruntime:
    session = ort.InferenceSession("{SAMPLE}")
    print(session.run(None, {{session.get_inputs()[0].name: numpy.load("{IMAGE}")}})[0].argmax())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["9", "9"]
