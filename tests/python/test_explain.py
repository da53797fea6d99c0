"""Why a shape is what it is: `dump --explain`, conflicts and backward inference."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from conftest import check, cli, dump, error, ints, make_model, node, random


def floats(**shapes):
    return {name: (np.float32, shape) for name, shape in shapes.items()}


def reasons(model, tensor, status=0):
    return {reason["subject"]: reason for reason in dump(model, "--explain", tensor, status=status)["reasons"]}


def kinds(reason):
    return [step["kind"] for step in reason["chain"]]


def story(reason):
    return "\n".join(step["text"] for step in reason["chain"])


def small_cnn(channels=3):
    nodes = [
        node("Conv", "x w", "a", name="conv", strides=[2, 2], pads=[1] * 4),
        node("Relu", "a", "b", name="relu"),
        node("Neg", "b", "y", name="neg"),
    ]
    return make_model(nodes, floats(x=["N", channels, "H", "W"]), weights={"w": random(8, 3, 3, 3)})


def test_each_size_is_traced_to_an_input_or_a_weight():
    why = reasons(small_cnn(), "y")
    assert list(why) == ["dtype", "rank", "axis 0", "axis 1", "axis 2", "axis 3"]
    assert [reason["value"] for reason in why.values()] == ["float32", "4", "N", "8", "(H+1)//2", "(W+1)//2"]
    assert kinds(why["axis 0"]) == ["passed", "declared"]
    assert "same as axis 0 of 'x', through 3 nodes" in story(why["axis 0"])
    assert kinds(why["axis 1"]) == ["passed", "constant"]
    assert "same as axis 0 of 'w'" in story(why["axis 1"])
    assert kinds(why["axis 2"]) == ["passed", "computed", "declared"]
    assert why["axis 2"]["chain"][1]["node"] == "conv"
    assert story(why["axis 2"]).endswith("input 'x' declares axis 2 as H")


def test_text_and_unknown_names(tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(small_cnn().SerializeToString())
    text = cli("dump", path, "--explain", "a", "--set", "H=10").stdout
    assert text.startswith("a: float32[N,8,5,(W+1)//2]\n")
    assert "axis 2 is 5\n  node 'conv' (Conv) gets 5 from axis 2 of 'x' (10)" in text
    assert "no tensor named 'nothing'" in cli("dump", path, "--explain", "nothing", status=2).stderr


def test_equal_sizes_are_not_mistaken_for_each_other():
    model = make_model(node("Transpose", "x", perm=[2, 0, 1]), floats(x=[4, 4, 4]))
    why = reasons(model, "y")
    for axis, source in enumerate([2, 0, 1]):
        assert story(why[f"axis {axis}"]).endswith(f"declares axis {source} as 4")


def test_a_size_is_followed_through_shape_arithmetic():
    nodes = [
        node("Shape", "like", "sizes"),
        node("Gather", "sizes one", "width"),
        node("Concat", "rest width", "target", axis=0),
        node("Reshape", "x target"),
    ]
    model = make_model(nodes, floats(x=["A", "B", "K"], like=[7, "K"]), weights={"one": ints(1), "rest": ints(-1)})
    why = reasons(model, "y")
    assert "same as axis 1 of 'like', through 4 nodes" in story(why["axis 1"])
    assert why["axis 0"]["value"] == "A*B"
    assert "declares axis 0 as A" in story(why["axis 0"])
    assert "declares axis 1 as B" in story(why["axis 0"])


def test_residual_connections_only_pass_a_size_along():
    nodes = [node("Relu", "x", "a"), node("Add", "a x", "b"), node("Relu", "b", "c"), node("Add", "c b")]
    assert kinds(reasons(make_model(nodes, floats(x=["N"])), "y")["axis 0"]) == ["passed", "declared"]


def test_a_merged_symbol_leads_on_to_what_fixed_it():
    why = reasons(small_cnn("C"), "x")["axis 1"]
    assert kinds(why) == ["declared", "merged", "constant"]
    assert "node 'conv' (Conv) finds C == 3 from axis 1 of 'w' (3)" in story(why)


def test_unknown_and_data_dependent_sizes_say_why():
    why = reasons(make_model([node("NonZero", "x", "a"), node("Neg", "a")], floats(x=[5])), "y")["axis 1"]
    assert kinds(why) == ["passed", "data"]
    assert "depends on the data in 'x'" in story(why)

    why = reasons(make_model(node("Relu", "x"), floats(x=None)), "y")["rank"]
    assert why["value"] == "?"
    assert "input 'x' does not declare it" in story(why)

    model = make_model([node("Mystery", "x", "a", domain="other"), node("Relu", "a")], floats(x=[5]))
    assert "(other.Mystery) is not supported" in story(reasons(model, "y", status=4)["dtype"])


def test_a_long_chain_stays_short():
    nodes = [node("Pad", [f"t{i}", "pads"], f"t{i + 1}") for i in range(3000)]
    why = reasons(make_model(nodes, floats(t0=["N", "S"]), weights={"pads": ints(0, 0, 0, 1)}), "t3000")
    assert kinds(why["axis 0"]) == ["passed", "declared"]
    assert "through 3000 nodes" in story(why["axis 0"])
    assert why["axis 1"]["value"] == "S+3000"
    assert "omitted" in kinds(why["axis 1"])
    assert len(why["axis 1"]["chain"]) <= 13
    assert kinds(why["axis 1"])[-1] == "declared"


def test_a_conflict_shows_both_facts_in_a_dump_and_in_a_failed_load():
    nodes = [node("Relu", "x", "a", name="relu"), node("MatMul", "a w", name="dense")]
    model = make_model(nodes, floats(x=["N", 5]), weights={"w": random(4, 2)})
    [problem] = dump(model, status=3)["problems"]
    for message in (problem, error(model, {"x": random(1, 5)})):
        assert "node 'dense' (MatMul)" in message
        assert "\n  axis 1 of 'a' is 5\n    same as axis 1 of 'x', through node 'relu' (Relu)\n" in message
        assert "\n    input 'x' declares axis 1 as 5\n" in message
        assert "\n  axis 0 of 'w' is 4\n    'w' is a constant float32[4,2]" in message


def test_a_dump_reports_every_independent_problem():
    nodes = [
        node("Mystery", "x", "m", domain="other"),
        node("Add", "x four", "a", name="first"),
        node("Relu", "a", "b"),
        node("Add", "x whole", "c", name="second"),
        node("Neg", "x", "d"),
    ]
    model = make_model(nodes, floats(x=["N", 5]), ["m", "b", "c", "d"], {"four": random(4), "whole": ints(1)})
    report = dump(model, status=4)
    unsupported, first, second = report["problems"]
    assert "Mystery" in unsupported
    assert "'first'" in first and "axis 0 of 'four' is 4" in first
    assert "'second'" in second and "the dtype of 'whole' is int64" in second and "of 'x' is float32" in second
    assert report["tensors"]["d"]["shape"] == ["N", 5]


CONV = node("Conv", "a w")
BACKWARD = {
    "unary": ([node("Relu", "x", "a"), CONV], [None, 3, None, None]),
    "broadcast": ([node("Div", "x plane", "a"), CONV], [None, None, None, None]),
    "scaled rows": ([node("Mul", "x one", "a"), CONV], [None, 3, None, None]),
    "transpose": ([node("Transpose", "x", "a", perm=[0, 3, 1, 2]), CONV], [None, None, None, 3]),
    "concat": ([node("Concat", "x x x", "a", axis=1), CONV], [None, 1, None, None]),
    "pool": ([node("MaxPool", "x", "a", kernel_shape=[2, 2]), CONV], [None, 3, None, None]),
    "global pool": ([node("GlobalAveragePool", "x", "a"), CONV], [None, 3, None, None]),
    "batch norm": ([node("BatchNormalization", "x c c c c", "a"), CONV], [None, 3, None, None]),
    "layer norm": ([node("LayerNormalization", "x c", "a"), CONV], [None, 3, None, 3]),
    "gemm": ([node("Softmax", "x", "a"), node("Gemm", "a m", transB=1)], [None, 3]),
    "matmul": ([node("MatMul", "x m", "a"), node("Add", "a c", "b"), node("Gemm", "b m", transB=1)], [None, 5]),
}


@pytest.mark.parametrize("case", BACKWARD)
def test_an_input_that_declares_nothing_learns_from_the_weights(case):
    nodes, expected = BACKWARD[case]
    weights = {"w": random(8, 3, 1, 1), "plane": random(3, 1, 1), "one": random(1), "c": random(3), "m": random(5, 3)}
    model = make_model(nodes, {}, weights=weights)
    model.graph.input.append(helper.make_tensor_value_info("x", TensorProto.UNDEFINED, None))
    found = dump(model)["tensors"]["x"]
    assert found["dtype"] == "float32"
    assert [size if isinstance(size, int) else None for size in found["shape"]] == expected
    assert "backwards through" in story(reasons(model, "x")["dtype"])


def test_a_rank_that_broadcasting_could_supply_stays_open():
    weights = {"w": random(8, 3, 1, 1), "mean": random(1, 3, 1, 1)}
    model = make_model([node("Sub", "x mean", "a"), CONV], floats(x=None), weights=weights)
    assert dump(model)["tensors"]["x"]["shape"] is None
    check(model, {"x": random(4, 4)})


def test_gemm_takes_only_matrices():
    model = make_model(node("Gemm", "x m"), floats(x=[2, 4, 5]), weights={"m": random(5, 3)})
    assert "'x' has rank 3, expected 2" in dump(model, status=3)["problems"][0]
