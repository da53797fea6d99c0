"""TFLite files, against LiteRT's answers."""

import io
import zipfile

import numpy as np
import pytest

from conftest import FIXTURES, assert_close, check, check_fixture, cli, dump, error, fixture_arrays, optimized_ops, run


def path(name):
    return FIXTURES / f"tflite_{name}.tflite"


def distance(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("name", ["operators", "float32", "float16", "control_flow", "flex", "handmade", "segments"])
def test_float_models_match(name):
    check_fixture(path(name))


@pytest.mark.parametrize("flags", [[], ["--no-optimize"]])
@pytest.mark.parametrize(("name", "steps"), [("int8_operators", 1), ("uint8", 2), ("int16", 8)])
def test_codes_match(name, steps, flags):
    inputs, expected = fixture_arrays(path(name))
    outputs = run(path(name), inputs, *flags)
    assert outputs.keys() == expected.keys()
    for key, codes in expected.items():
        assert outputs[key].dtype == codes.dtype
        assert_close(outputs[key].astype(float), codes.astype(float), 0, steps, key)


def test_an_int8_network_stays_in_integers():
    operators = optimized_ops(path("uint8"))
    assert operators.count("QuantizedConv") == 4
    assert {"QuantizedMatMul", "MeanOfCodes", "CombineCodes"} <= set(operators)
    assert not {"Conv", "Pad", "Transpose", "HardSwish", "Sigmoid"} & set(operators)


def test_scales_are_in_the_metadata():
    metadata = dump(path("uint8"))["metadata"]
    codes, answers = fixture_arrays(path("uint8"))
    reals, logits = fixture_arrays(path("float32"))

    def dequantize(name, array):
        return (array.astype(np.float32) - int(metadata[f"{name}.zero_point"])) * float(metadata[f"{name}.scale"])

    assert_close(dequantize("x", codes["x"]), reals["x"], 0, float(metadata["x.scale"]))
    assert distance(dequantize("logits", answers["logits"]), logits["logits"]) < 0.05


def test_dynamic_range_is_near_the_float_answer_and_keeps_the_items_of_a_batch_apart():
    inputs, expected = fixture_arrays(path("float32"))
    theirs = distance(fixture_arrays(path("dynamic"))[1]["logits"], expected["logits"])
    logits = run(path("dynamic"), inputs)["logits"]
    assert distance(logits, expected["logits"]) <= 1.1 * theirs  # Both round the wide layer, each with its own noise.
    assert distance(run(path("dynamic"), inputs, "--no-optimize")["logits"], expected["logits"]) <= theirs
    inputs["x"][0] *= 100
    assert_close(run(path("dynamic"), inputs)["logits"][1:], logits[1:])
    assert optimized_ops(path("dynamic")).count("QuantizedConv") == 1


def rounded_over_range(x, axes):
    """To 256 even steps, which cover the values along these axes and have one at zero."""
    low, high = x.min(axes, keepdims=True, initial=0), x.max(axes, keepdims=True, initial=0)
    step = (high - low) / np.float32(255)
    zero = np.rint(-low / step)
    return (np.clip(np.rint(x / step) + zero, 0, 255) - zero) * step


def test_a_dynamic_range_convolution_differs_from_the_plain_one_only_by_rounding_its_image():
    model, names = path("dynamic"), ("mul_2", "Conv2D_2", "Conv2D_21")
    flags = [f"--output={name}" for name in names]
    inputs = fixture_arrays(model)[0]
    image, codes, plain = run(model, inputs, *flags, "--no-optimize").values()

    def sums(x):
        windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)]), (3, 3), (1, 2))
        return np.einsum("nhwcij,oijc->nhwo", windows, codes, dtype=np.float64)

    # The weights' scales are those that give the plain answer.
    scales = (sums(image) * plain).sum((0, 1, 2)) / (sums(image) ** 2).sum((0, 1, 2))
    image, ours = run(model, inputs, flags[0], flags[2]).values()
    assert distance(ours, sums(rounded_over_range(image, (1, 2, 3))) * scales) < 1e-6 < distance(ours, plain)
    cli("compare", model, "--tolerance", 1e-2)


def test_a_dynamic_range_dense_layer_quantises_each_row_over_its_own_range():
    model = path("dynamic_dense")
    inputs, theirs = fixture_arrays(model)
    ours, exact = run(model, inputs)["y"], run(model, inputs, "--no-optimize")["y"]
    assert optimized_ops(model) == ["QuantizedMatMul"]
    assert distance(ours, run(model, {"x": rounded_over_range(inputs["x"], -1)}, "--no-optimize")["y"]) < 1e-6
    assert distance(theirs["y"], exact) < 0.015
    assert max(map(distance, ours.reshape(-1, 64), exact.reshape(-1, 64))) < 0.015


@pytest.mark.parametrize("name", ["float32", "uint8"])
def test_every_shape_is_known_with_a_symbolic_batch(name):
    tensors = dump(path(name))["tensors"]
    assert tensors["x"]["shape"] == ["batch", 10, 10, 3]
    assert tensors["logits"]["shape"] == ["batch", 40]
    assert all(isinstance(size, int) or size == "batch" for tensor in tensors.values() for size in tensor["shape"])


def test_signatures():
    x = np.ones((2, 3), np.float32)
    assert set(dump(path("control_flow"))["metadata"]["signatures"].split(", ")) == {"double", "serving_default"}
    assert_close(run(path("control_flow"), {"x": x}, "--signature", "double")["twice"], 2 * x)
    assert "double" in error(path("control_flow"), {"x": x}, "--signature", "triple", status=2)


def test_an_appended_zip_of_metadata_is_passed_over():
    content = io.BytesIO(path("float32").read_bytes())
    with zipfile.ZipFile(content, "a") as archive:
        archive.writestr("labels.txt", "cat\ndog\n")
    check(content.getvalue(), *fixture_arrays(path("float32")))


@pytest.mark.parametrize("name", ["float32", "control_flow"])
def test_a_truncated_file_is_a_clear_error(name):
    content = path(name).read_bytes()
    for size in (8, 40, len(content) // 2):
        assert "TFLite model is truncated or damaged" in error(content[:size], {})


@pytest.mark.parametrize("name", ["int8_operators", "control_flow"])
def test_damage_never_crashes(name, tmp_path):
    generator = np.random.default_rng(0)
    for _ in range(40):
        content = np.fromfile(path(name), np.uint8)
        content[generator.integers(8, content.size, 2)] = generator.integers(0, 256, 2)
        content.tofile(tmp_path / "damaged")
        assert cli("dump", tmp_path / "damaged", status=None, errors="replace").returncode in (0, 3, 4, 5)


def test_unsupported_operators_are_listed_together():
    message = error(path("unsupported"), {"x": np.ones((2, 2), np.float32)}, status=4)
    assert "FlexMatrixInverse (TFLite)" in message
    assert "FlexCholesky (TFLite)" in message
