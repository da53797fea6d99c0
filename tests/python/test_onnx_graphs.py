"""Importing graphs: order, names, declarations, functions, and what is refused."""

import numpy as np
import pytest
from onnx import AttributeProto, helper

from conftest import check, dump, error, make_model, node

X = np.float32([[-1, 2, -3], [4, -5, 6]])


def test_nodes_may_come_in_any_order():
    nodes = [node("Add", "a b"), node("Neg", "a", "b"), node("Relu", "x", "a")]
    check(make_model(nodes, {"x": X}, ["y", "b"]), {"x": X}, [0 * X, -np.maximum(X, 0)])


def test_a_long_chain_written_backwards():
    nodes = [node("Neg", f"v{index}", f"v{index + 1}") for index in reversed(range(50_001))]
    check(make_model(nodes, {"v0": X}, ["v50001"]), {"v0": X}, -X)


@pytest.mark.parametrize(
    ("nodes", "status", "message"),
    [
        ([node("Add", "x y", "a"), node("Relu", "a")], 3, "cycle through node 'a'"),
        ([node("Add", "x typo", name="sum")], 3, "node 'sum' (Add): the value 'typo' is not"),
        ([node("Relu", "x"), node("Neg", "x")], 3, "'y' is defined twice"),
        ([node("Relu", "x", "a")], 3, "the value 'y' is not"),
        ([node("Relu", "x", colour=1)], 4, "(Relu): unknown attribute 'colour'"),
        ([node("Gemm", "x x", transB=1, gamma=1.0)], 4, "(Gemm): unknown attribute 'gamma'"),
        ([node("Softmax", "x", axis=1.0)], 3, "'axis' is a float"),
        ([node("Gemm", "x")], 3, "input 1 is missing"),
        ([node("Sum", "x x", "y z")], 3, "at most 1 outputs"),
    ],
)
def test_bad_graphs(nodes, status, message):
    assert message in error(make_model(nodes, {"x": X}, ["y"]), {"x": X}, status=status)


def test_unsupported_operators_are_listed_at_once():
    nodes = [node("Foo", "x", "a"), node("Relu", "a", "b", domain="com.example"), node("Foo", "b")]
    text = error(make_model(nodes, {"x": X}), {"x": X}, status=4)
    assert text.count("Foo (ai.onnx, opset 21)") == 1 and "Relu (com.example, opset 1)" in text


def test_an_initializer_that_is_also_an_input_is_a_weight():
    check(make_model(node("Add", "w x"), {"w": X, "x": X}, weights={"w": X}), {"x": X}, 2 * X)


def test_outputs_that_are_inputs_or_weights():
    model = make_model(node("Sum", "x"), {"x": X}, ["y", "x", "w"], weights={"w": -X})
    check(model, {"x": X}, [X, X, -X])


def test_sizes_get_distinct_identifiers():
    names = ["batch size", "batch-size", "batch size", "2d", "lambda", "max", "?", "?", "None", "", -1, None]
    shape = dump(make_model(node("Relu", "x"), {"x": (np.float32, names)}))["tensors"]["y"]["shape"]
    assert shape[0] == shape[2] == "batch_size" and len(set(shape)) == len(names) - 1
    assert eval("+".join(shape), dict.fromkeys(shape, 1)) == len(names)


def with_functions(nodes, *functions):
    model = make_model(nodes, {"x": X})
    model.functions.extend(functions)
    return model


def function(name, inputs, outputs, nodes, opset=21, **options):
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("local", 1)]
    return helper.make_function("local", name, inputs.split(), outputs.split(), nodes, opsets, **options)


def call(name, inputs, outputs="y", **attributes):
    return node(name, inputs, outputs, domain="local", **attributes)


def referring(proto, name, reference):
    proto.attribute.add(name=name, ref_attr_name=reference, type=AttributeProto.FLOAT)
    return proto


@pytest.mark.parametrize(
    ("given", "default", "slope"), [({"outer": 0.5}, [0.25], 0.5), ({}, [0.25], 0.25), ({}, [], 0.01)]
)
def test_attributes_pass_through_nested_functions(given, default, slope):
    defaults = [helper.make_attribute("inner", value) for value in default]
    inner = function(
        "Inner", "x", "y", [referring(node("LeakyRelu", "x"), "alpha", "inner")], attribute_protos=defaults
    )
    outer = function("Outer", "x", "y", [referring(call("Inner", "x"), "inner", "outer")], attributes=["outer"])
    model = with_functions(call("Outer", "x", **given), outer, inner)
    check(model, {"x": X}, np.where(X < 0, X * np.float32(slope), X))


def test_overloads():
    functions = [function("F", "a", "b", [node(op, "a", "b")], overload=op) for op in ("Neg", "Relu")]
    nodes = [call("F", "x", "a", overload="Neg"), call("F", "a", overload="Relu")]
    check(with_functions(nodes, *functions), {"x": X}, np.maximum(-X, 0))


def test_a_function_has_its_own_opset_and_optional_inputs():
    clip = function("Limit", "x low high", "y x", [node("Clip", "x low high")])
    widen = function("Widen", "x", "y", [node("Unsqueeze", "x", axes=[0])], opset=11)
    nodes = [node("Constant", "", "one", value_float=1.0), call("Limit", "x one", "a same"), call("Widen", "a")]
    model = with_functions(nodes, clip, widen)
    model.graph.output.append(helper.make_empty_tensor_value_info("same"))
    check(model, {"x": X}, [np.maximum(X, 1)[None], X])


def test_recursion_is_refused():
    model = with_functions(call("F", "x"), function("F", "x", "y", [call("F", "x")]))
    assert "over the limit nesting=64" in error(model, {"x": X}, status=5)


def test_exponential_expansion_is_refused():
    doubling = [function(f"F{n + 1}", "x", "y", [call(f"F{n}", "x", "a"), call(f"F{n}", "a")]) for n in range(40)]
    model = with_functions(call("F40", "x"), function("F0", "x", "y", [node("Neg", "x")]), *doubling)
    assert "over the limit expanded_nodes=500000" in error(model, {"x": X}, status=5)
