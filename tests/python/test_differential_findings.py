"""What the differential tester has found, each as the smallest graph that showed it."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from conftest import check, error, make_model, node, optimized_ops, random, reference_outputs, run, subgraph
from tensorflow_files import graph_def, node_def, placeholder


@pytest.mark.parametrize("channels", [2, 3, 5])
def test_rows_of_padding_under_weights_with_a_zero_point(channels):
    """A line of the window whose bytes are no multiple of four is read past its end, into the next row."""
    inputs = {"x": np.full((1, channels, 2, 14), 50, np.uint8)}
    weights = {"w": random(16, channels, 3, 3, dtype=np.int8), "x_zero": np.uint8(0), "w_zero": np.int8(5)}
    check(make_model(node("ConvInteger", "x w x_zero w_zero", pads=[1, 0, 0, 0]), inputs, weights=weights), inputs)


def looped(cell, inputs, weights, width=3):
    """A Loop over the steps of `x`, from the state `h`. The cell gives `next`, from `state` and the products' `sum`."""
    nodes = [
        node("Gather", "x trip", "step"),
        node("MatMul", "step w", "a"),
        node("MatMul", "state u", "b"),
        node("Add", "a b", "sum"),
        node("Identity", "going", "goes_on"),
        *cell,
    ]
    declared = [
        helper.make_tensor_value_info("trip", TensorProto.INT64, []),
        helper.make_tensor_value_info("going", TensorProto.BOOL, []),
        helper.make_tensor_value_info("state", TensorProto.FLOAT, None),
    ]
    body = helper.make_graph(nodes, "cell", declared, [*map(helper.make_empty_tensor_value_info, ["goes_on", "next"])])
    nodes = [node("Shape", "x", "shape"), node("Gather", "shape first", "n"), node("Loop", "n true h", body=body)]
    weights |= {"w": random(3, 4), "u": random(4, 4), "first": np.int64(0), "true": np.True_}
    return make_model(nodes, inputs | {"x": (np.float32, ["T", 2, width])}, weights=weights)


def test_a_loop_over_a_cell_keeps_its_state_through_no_trips():
    inputs = {"x": random(0, 2, 3), "h": random(2, 4)}
    model = looped([node("Tanh", "sum", "next")], inputs, {})
    assert "Loop" not in optimized_ops(model)
    check(model, inputs, inputs["h"])


def test_a_loop_of_no_trips_takes_steps_of_any_width():
    inputs = {"x": random(0, 2, 5), "h": random(2, 4)}
    check(looped([node("Tanh", "sum", "next")], inputs, {}, width="W"), inputs, inputs["h"])


@pytest.mark.parametrize(("shape", "is_recognized"), [((), True), ((1, 1, 1), False)])
def test_a_gru_cell_whose_constant_adds_an_axis(shape, is_recognized):
    cell = [
        node("Sigmoid", "sum", "gate"),
        node("Mul", "gate state", "kept"),
        node("MatMul", "kept u", "c"),
        node("Add", "a c", "argument"),
        node("Tanh", "argument", "candidate"),
        node("Sub", "one gate", "rest"),
        node("Mul", "rest candidate", "added"),
        node("Add", "kept added", "next"),
    ]
    inputs = {"x": random(2, 2, 3), "h": random(2, 4)}
    model = looped(cell, inputs, {"one": np.ones(shape, np.float32)})
    assert ("Loop" not in optimized_ops(model)) == is_recognized
    check(model, inputs)


@pytest.mark.parametrize("before", ["Identity", "Conv"])
def test_an_infinite_factor_of_a_batch_norm_between_codes(before):
    nodes = [
        node("DequantizeLinear", "x step zero", "real"),
        node("DequantizeLinear", "codes step", "w"),
        node(before, "real w" if before == "Conv" else "real", "image"),
        node("BatchNormalization", "image scale one one one", "normalized"),
        node("QuantizeLinear", "normalized step zero"),
    ]
    inputs = {"x": np.uint8([0, 100, 150, 255]).reshape(1, 1, 2, 2)}
    weights = {"step": np.float32(0.1), "zero": np.uint8(128), "codes": np.full((1, 1, 1, 1), 10, np.int8)}
    weights |= {"scale": np.float32([np.inf]), "one": np.float32([1])}
    check(make_model(nodes, inputs, weights=weights), inputs, np.uint8([0, 0, 255, 255]).reshape(1, 1, 2, 2))


def test_an_infinite_scale_in_the_multiply_add_form_of_a_norm():
    nodes = [
        node("ReduceMean", "x last", "mean"),
        node("Sub", "x mean", "centred"),
        node("Mul", "centred centred", "squares"),
        node("ReduceMean", "squares last", "variance"),
        node("Add", "variance epsilon", "radicand"),
        node("Sqrt", "radicand", "deviation"),
        node("Div", "scale deviation", "factor"),
        node("Mul", "x factor", "scaled"),
        node("Mul", "mean factor", "scaled_mean"),
        node("Sub", "bias scaled_mean", "shift"),
        node("Add", "scaled shift"),
    ]
    inputs = {"x": np.float32([[1, 2, 6]])}
    weights = {"last": [-1], "epsilon": np.float32(1e-5), "scale": np.float32([np.inf, 1, 2]), "bias": random(3)}
    check(make_model(nodes, inputs, weights=weights), inputs)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rms_norm_of_both_infinities(dtype):
    inputs = {"x": np.array([[1, np.inf, -np.inf], [1, np.inf, np.nan]], dtype)}
    model = make_model(node("RMSNormalization", "x scale"), inputs, weights={"scale": np.ones(1, dtype)}, opset=23)
    check(model, inputs, np.array([[0, np.nan, np.nan], [np.nan] * 3], dtype))


@pytest.mark.parametrize("is_constant", [True, False])
@pytest.mark.parametrize("odd", [np.inf, np.nan])
@pytest.mark.parametrize(("groups", "outputs"), [(1, 16), (1, 3), (2, 5), (4, 1)])
def test_a_weight_of_a_transposed_convolution_that_is_not_finite(groups, outputs, odd, is_constant):
    nodes = [node("ConvTranspose", "x w", "spread", group=groups), node("Mul", "spread scale", "scaled")]
    nodes += [node("Add", "scaled shift", "shifted"), node("LeakyRelu", "shifted")]
    inputs = {"x": random(2, 4, 4, 5)}
    weights = {name: random(groups * outputs, 1, 1) for name in ("scale", "shift")}
    w = random(4, outputs, 3, 3)
    w[3, 0, 0, 0] = odd
    (weights if is_constant else inputs)["w"] = w
    model = make_model(nodes, inputs, weights=weights)
    assert "PackedConvTranspose" in optimized_ops(model)
    check(model, inputs)


@pytest.mark.parametrize("queries", [1, 3, 130])
@pytest.mark.parametrize("odd", [np.inf, np.nan])
@pytest.mark.parametrize("name", ["k", "v"])
def test_a_causal_mask_does_not_hide_what_is_not_finite(name, odd, queries):
    inputs = {"q": abs(random(2, 4, queries, 8)), "k": random(2, 2, 130, 8), "v": random(2, 2, 130, 8)}
    inputs[name][1, 1, -1, 5] = odd
    model = make_model(node("Attention", "q k v", is_causal=1), inputs, opset=23)
    with np.errstate(invalid="ignore"):
        expected = reference_outputs(model, inputs)
    assert np.isnan(expected["y"][1, 2:]).any()
    check(model, inputs, expected)


def test_an_empty_batch_of_another_width_can_be_reshaped():
    model = make_model(node("Reshape", "x shape"), {"x": (np.float32, ["N", "C"])}, weights={"shape": [0, 2, 3]})
    check(model, {"x": random(0, 7)}, random(0, 2, 3))
    assert "C = 7, N = 2" in error(model, {"x": random(2, 7)})


@pytest.mark.parametrize(
    ("length", "window"),
    [(0, {"kernel_shape": [3], "pads": [2, 1]}), (1, {"kernel_shape": [2], "dilations": [2], "pads": [1, 1]})],
)
def test_a_maximum_of_padding_between_codes(length, window):
    nodes = [
        node("DequantizeLinear", "x fine", "real"),
        node("MaxPool", "real", "pooled", **window),
        node("QuantizeLinear", "pooled coarse zero"),
    ]
    inputs = {"x": np.zeros((1, 2, length), np.int8)}
    weights = {"fine": np.float32(0.01), "coarse": np.float32(0.1), "zero": np.uint8(128)}
    check(make_model(nodes, inputs, weights=weights), inputs, np.zeros((1, 2, 1), np.uint8))


def test_an_einsum_of_three_keeps_its_order_under_symbolic_sizes():
    """The cheapest pair is the last two for a long `a`. That would sum infinities of both signs."""
    inputs = {"a": np.float32([[2, -1]]), "b": np.float32([1, 1]), "c": np.float32([np.inf, 1, 1, 1])}
    declared = inputs | {"a": (np.float32, ["N", 2])}
    model = make_model(node("Einsum", "a b c", equation="ni,i,k->nk"), declared)
    check(model, inputs, np.float32([[np.inf, 1, 1, 1]]))


def test_a_dilated_convolution_whose_result_is_cropped_away():
    x = random(1, 4, 4, 3)
    constants = {"w": random(2, 3, 3, 5), "block": np.int32([2, 2]), "margins": np.int32([[0, 0], [0, 2]])}
    model = graph_def(
        *(node_def(name, "Const", dtype=array.dtype.type, value=array) for name, array in constants.items()),
        node_def("spread", "SpaceToBatchND", "x", "block", "margins"),
        node_def("sums", "Conv2D", "spread", "w", strides=[1, 1, 1, 1], padding="VALID"),
        node_def("y", "BatchToSpaceND", "sums", "block", "margins"),
        inputs=[placeholder("x", x)],
    )
    check(model, {"x": x}, {"y": random(1, 2, 0, 5)})


def test_a_large_channel_does_not_hide_cancellation_in_a_winograd_tile():
    x, w = random(1, 32, 1, 67), random(64, 32, 1, 3) / 10
    x[0, 7, 0, 61] = 1e5
    w[50, 28, 0, 1] = 1e8
    model = make_model(node("Conv", "x w", pads=[0, 1, 0, 1]), {"x": x}, weights={"w": w})
    check(model, {"x": x}, atol=1e-4)


def test_large_biases_do_not_hide_cancellation_in_a_winograd_tile():
    x, weights = random(2, 32, 13, 8), {"w": random(32, 32, 3, 3) / 10, "b": np.float32([1e4, 1e4, 1e4, 0] * 8)}
    x[0, 7, 6, 2] = 1e5
    check(make_model(node("Conv", "x w b", pads=[1] * 4), {"x": x}, weights=weights), {"x": x}, atol=1e-4)


def test_a_value_hundreds_of_times_its_neighbours_leaves_their_digits_in_a_winograd_tile():
    x, w = random(64, 96, 130), random(96, 96, 3) / 16
    x[range(64), range(64), range(64)] = 875
    expected = sum(
        w[..., k].astype(np.float64) @ np.pad(x, [(0, 0), (0, 0), (1, 1)])[..., k : k + 130] for k in range(3)
    )
    model = make_model(node("Conv", "x w", pads=[1, 1]), {"x": x}, weights={"w": w})
    ordinary = np.broadcast_to(abs(expected).max(axis=1, keepdims=True) < 10, expected.shape)
    assert abs(run(model, {"x": x})["y"] - expected)[ordinary].max() < 1e-4


def test_a_loop_whose_condition_has_many_elements():
    body = subgraph([node("Less", "v v", "goes_on"), node("Neg", "v", "next")], "i go v", "goes_on next")
    model = make_model(node("Loop", "n true x", body=body), {"x": random(3)}, weights={"n": np.int64(2), "true": True})
    assert "the body's condition is bool[3], expected one element" in error(model, {"x": random(3)})


def test_a_product_rounded_to_the_code_of_zero_has_no_sign():
    nodes = [node("MatMulInteger", "x w", "sums"), node("Cast", "sums", "floats", to=TensorProto.FLOAT)]
    nodes += [node("Mul", "floats small", "real"), node("Add", "real bias", "biased")]
    nodes += [node("QuantizeLinear", "biased step zero", "codes")]
    nodes += [node("DequantizeLinear", "codes step zero", "rounded"), node("Reciprocal", "rounded")]
    inputs = {"x": random(4, 32, dtype=np.uint8)}
    weights = {"w": random(32, 65, dtype=np.int8), "small": np.float32(1e-4), "step": np.float32(1), "zero": np.int8(0)}
    model = make_model(nodes, inputs, weights=weights | {"bias": random(65) / 100})
    assert "DequantizeLinear" not in optimized_ops(model)
    check(model, inputs, np.full((4, 65), np.inf, np.float32))


def test_an_integer_product_scaled_by_zero_keeps_its_sign():
    nodes = [node("MatMulInteger", "x w", "sums"), node("Cast", "sums", "floats", to=TensorProto.FLOAT)]
    nodes += [node("Mul", "floats scales", "real"), node("Reciprocal", "real")]
    inputs = {"x": random(7, 3, dtype=np.uint8)}
    weights = {"w": random(3, 16, dtype=np.int8), "scales": np.float32([0, 0.5] * 8)}
    check(make_model(nodes, inputs, weights=weights), inputs)


def test_an_empty_scale_that_widens_a_normalisation():
    nodes = [node("RMSNormalization", "x ones", "normalised"), node("Mul", "normalised scale")]
    inputs = {"x": random(5, 1, 0)}
    model = make_model(nodes, inputs, weights={"ones": random(0), "scale": random(2, 0)}, opset=23)
    check(model, inputs, random(5, 2, 0))
