"""RNN, GRU and LSTM."""

import numpy as np
import pytest

from conftest import check, dump, error, make_model, node, onnxruntime_outputs, random, reference_outputs, run

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
cells = pytest.mark.parametrize("op", GATES)


def recurrent(
    op, steps=5, batch=3, size=19, features=6, optional=("b", "h", "c"), lengths=None, dtype=np.float32, **attributes
):
    directions = 2 if attributes.get("direction") == "bidirectional" else 1
    width = GATES[op] * size
    batch_first = attributes.get("layout")
    state = (batch, directions, size) if batch_first else (directions, batch, size)
    shapes = {"x": (batch, steps, features) if batch_first else (steps, batch, features), "h": state, "c": state}
    shapes |= {"w": (directions, width, features), "r": (directions, width, size)}
    shapes |= {"b": (directions, 2 * width), "p": (directions, 3 * size)}
    arrays = {
        name: (random(*shape) * (1 if name == "x" else size**-0.5)).astype(dtype) for name, shape in shapes.items()
    }
    if lengths is not None:
        arrays["lengths"] = np.array(lengths, np.int32)
    present = {"x", "w", "r", *optional} | ({"lengths"} & arrays.keys())
    names = [name if name in present else "" for name in ("x", "w", "r", "b", "lengths", "h", "c", "p")]
    names, outputs = (names, "y last cell") if op == "LSTM" else (names[:6], "y last")
    weights = {name: arrays[name] for name in names if name in ("w", "r", "b", "p")}
    inputs = {name: arrays[name] for name in names if name and name not in weights}
    return make_model(node(op, names, outputs, hidden_size=size, **attributes), inputs, weights=weights), inputs


@cells
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("lengths", [None, [5, 0, 2]])
def test_directions_and_lengths(op, direction, lengths):
    check(*recurrent(op, direction=direction, lengths=lengths))


@cells
def test_without_optional_inputs(op):
    check(*recurrent(op, optional=()))


@cells
@pytest.mark.parametrize(
    "sizes",
    [
        {"steps": 60, "batch": 9, "size": 70},
        {"batch": 2, "size": 320, "features": 110, "lengths": [5, 3], "optional": "bhcp"},
        {"batch": 1, "size": 200, "features": 170, "direction": "bidirectional"},
    ],
    ids=["long batch", "wide", "wide both ways"],
)
def test_the_same_bits_on_any_number_of_threads(op, sizes):
    model, inputs = recurrent(op, **sizes, **({"linear_before_reset": 1} if op == "GRU" else {}))
    outputs = check(model, inputs)
    for threads in (1, 3):
        np.testing.assert_array_equal(run(model, inputs, "--threads", threads)["y"], outputs["y"])


@cells
def test_batch_first(op):
    model, inputs = recurrent(op, layout=1, direction="bidirectional")
    time_first = {name: np.ascontiguousarray(array.swapaxes(0, 1)) for name, array in inputs.items()}
    twin, _ = recurrent(op, direction="bidirectional")
    twin.graph.ClearField("initializer")
    twin.graph.initializer.extend(model.graph.initializer)
    y, *states = onnxruntime_outputs(twin, time_first).values()
    check(model, inputs, [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)])


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("GRU", {"linear_before_reset": 1, "direction": "bidirectional"}),
        ("GRU", {"clip": 0.4}),
        ("GRU", {"activations": ["Softsign", "Softplus"]}),
        ("LSTM", {"clip": 0.4}),
        ("LSTM", {"input_forget": 1}),
        ("LSTM", {"optional": ("b", "c", "p"), "direction": "bidirectional"}),
        ("LSTM", {"activations": ["HardSigmoid", "Relu", "Elu"]}),
        (
            "LSTM",
            {
                "activations": ["Sigmoid", "ScaledTanh", "Affine"],
                "activation_alpha": [0.7, 0.9],
                "activation_beta": [1.5, 0.1],
            },
        ),
        ("RNN", {"activations": ["LeakyRelu"], "activation_alpha": [0.3]}),
        ("RNN", {"activations": ["ThresholdedRelu"], "activation_alpha": [0.3], "clip": 2.0}),
    ],
)
def test_attributes(op, attributes):
    check(*recurrent(op, **attributes))


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float16, 1e-2)])
def test_dtypes(dtype, tolerance):
    model, inputs = recurrent("GRU", dtype=dtype)
    check(model, inputs, reference_outputs(model, inputs), tolerance, tolerance)


def test_symbolic_shapes():
    model, _ = recurrent("LSTM", optional=(), direction="bidirectional")
    for dim, name in zip(model.graph.input[0].type.tensor_type.shape.dim, "TN", strict=False):
        dim.dim_param = name
    tensors = dump(model)["tensors"]
    assert (tensors["y"]["shape"], tensors["cell"]["shape"]) == (["T", 2, "N", 19], [2, "N", 19])


def test_bad_settings_are_reported():
    assert "length 6, expected 0 to 5" in error(*recurrent("LSTM", lengths=[1, 6, 2]))
    assert "Swish" in error(*recurrent("RNN", activations=["Swish"]))
    assert "expected 3" in error(*recurrent("LSTM", activations=["Tanh"]))
