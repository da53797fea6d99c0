"""`tinfer ops` and docs/operators.md are complete, current and true."""

import json
import re

import numpy as np
import onnx
import pytest
from onnx import TensorProto, defs, helper, numpy_helper

import operator_list
from conftest import TINFER, cli
from onnx_cases import write_cases


def test_every_schema_is_supported():
    listed = {(op["domain"], op["name"]): op["opsets"] for op in json.loads(cli("ops", "--json").stdout)["operators"]}
    schemas = operator_list.inference_schemas()
    standard = {key: opsets for key, opsets in listed.items() if key[0] != "com.microsoft"}
    assert standard == {key: [schema.since_version for schema in versions] for key, versions in schemas.items()}


def test_the_lists_are_current():
    assert operator_list.SCHEMAS.read_text() == operator_list.schemas_source()
    assert operator_list.DOCS.read_text() == operator_list.docs_source(TINFER)
    assert re.search(r"^Relu +ai.onnx +1 6 13 14 +float32 ", cli("ops").stdout, re.MULTILINE)


def retyped(case, dtype):
    """The case's one node, with constant inputs whose data has another dtype."""
    model = onnx.load(case / "model.onnx")
    node = model.graph.node[0]
    schema = defs.get_schema(node.op_type, node.domain)
    constraint = operator_list.data_constraint(schema)[0]
    files = {info.name: case / f"test_data_set_0/input_{index}.pb" for index, info in enumerate(model.graph.input)}
    for index, name in enumerate(node.input):
        if name not in files:
            continue
        array = numpy_helper.to_array(onnx.load_tensor(files.pop(name)))
        if schema.inputs[min(index, len(schema.inputs) - 1)].type_str == constraint:
            # Ones are in the domain of every operator, and of every dtype.
            ones = np.full(array.shape, "1" if dtype == TensorProto.STRING else 1)
            array = ones.astype(helper.tensor_dtype_to_np_dtype(dtype))
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    del model.graph.input[:]
    if node.op_type == "BitCast":
        node.attribute[0].i = dtype
    return model


@pytest.fixture(scope="module")
def examples():
    """For each operator, its first case that is one node on tensors."""
    found = {}
    for case in sorted((write_cases(TINFER.parent / "onnx-cases") / "node").iterdir()):
        # Only nearest-neighbour sampling has a meaning for every dtype.
        if "expanded" in case.name or (re.search("resize|gridsample", case.name) and "nearest" not in case.name):
            continue
        graph = onnx.load(case / "model.onnx").graph
        node = graph.node[0]
        simple = len(graph.node) == 1 and not any(attribute.HasField("g") for attribute in node.attribute)
        # The attributes of these two decide the dtype of their input.
        simple = simple and node.op_type not in ("LabelEncoder", "TfIdfVectorizer")
        if simple and all(info.type.HasField("tensor_type") for info in graph.input):
            found.setdefault((node.domain or "ai.onnx", node.op_type), case)
    return found


def test_every_listed_dtype_runs(examples, tmp_path):
    """The inputs are constants, so loading computes the node. All that a case then lacks is its expected output."""
    for key, versions in operator_list.inference_schemas().items():
        for dtype in operator_list.data_constraint(versions[-1])[1] if key in examples else []:
            folder = tmp_path / f"{key[1]}_{TensorProto.DataType.Name(dtype)}"
            (folder / "test_data_set_0").mkdir(parents=True)
            onnx.save(retyped(examples[key], dtype), folder / "model.onnx")
    report = json.loads(cli("verify", ".", "--json", cwd=tmp_path, status=None).stdout)
    assert report["failed"] > 1500
    assert {name: text for name, text in report["failures"].items() if "output_0.pb" not in text} == {}
