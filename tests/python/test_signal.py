"""Fourier transforms, windows and the mel filter bank."""

import numpy as np
import pytest

from conftest import check, dump, error, make_model, node, random, reference_outputs, run


def as_complex(x):
    x = x.astype(np.float64)
    return x[..., 0] + (1j * x[..., 1] if x.shape[-1] == 2 else 0)


def as_parts(z, dtype=np.float32):
    return np.stack([z.real, z.imag], -1).astype(dtype)


@pytest.mark.parametrize("length", [1, 2, 3, 11, 64, 97, 840, 10007])
def test_dft_of_any_length(length):
    x = random(2, length, 2, dtype=np.float64)
    model = make_model([node("DFT", "x"), node("DFT", "y", "back", inverse=1)], {"x": x}, ["y", "back"])
    check(model, {"x": x}, [as_parts(np.fft.fft(as_complex(x)), np.float64), x], rtol=0, atol=1e-10)


@pytest.mark.parametrize("length", [4, 7, 16])
@pytest.mark.parametrize("inverse", [0, 1])
def test_onesided_dft_cuts_or_pads(length, inverse):
    x = random(2, 6, 3, 1 + inverse)
    weights = {"length": np.array(length), "axis": np.array(-3)}
    model = make_model(node("DFT", "x length axis", inverse=inverse, onesided=1), {"x": x}, weights=weights)
    if inverse:
        check(model, {"x": x}, np.fft.irfft(as_complex(x), length, 1)[..., None].astype(np.float32))
    else:
        check(model, {"x": x}, as_parts(np.fft.rfft(as_complex(x), length, 1)))


@pytest.mark.parametrize("attributes", [{}, {"axis": 2}])
def test_old_dft(attributes):
    x = random(2, 6, 5, 1)
    model = make_model(node("DFT", "x", **attributes), {"x": x}, opset=17)
    check(model, {"x": x}, as_parts(np.fft.fft(as_complex(x), axis=attributes.get("axis", 1))))


@pytest.mark.parametrize("parts, onesided", [(1, 1), (2, 0)])
def test_stft(parts, onesided):
    x, window = random(2, 100, parts), random(22)
    signal = {"x": (np.float32, ["N", "T", parts])}
    model = make_model(node("STFT", "x step window", onesided=onesided), signal, weights={"step": 7, "window": window})
    frames = np.lib.stride_tricks.sliding_window_view(as_complex(x), 22, 1)[:, ::7] * window
    check(model, {"x": x}, as_parts((np.fft.rfft if onesided else np.fft.fft)(frames)))
    batch, count, bins, _ = dump(model)["tensors"]["y"]["shape"]
    assert (batch, eval(count, {"T": 100}), bins) == ("N", 12, 12 if onesided else 22)


def test_stft_gives_negative_real_frequencies_the_phase_pi():
    x = random(1, 400, 1)
    model = make_model(node("STFT", "x step window"), {"x": x}, weights={"step": 5, "window": random(20)})
    real, imaginary = run(model, {"x": x})["y"][0][:, [0, -1]].T
    np.testing.assert_array_equal(imaginary > 0, real < 0)
    assert np.all(np.abs(imaginary) <= 1e-17 * np.abs(real))


def test_stft_refuses_a_step_of_zero():
    inputs = {"x": random(1, 8, 1), "step": np.array(0)}
    assert "STFT" in error(make_model(node("STFT", "x step"), inputs), inputs)


@pytest.mark.parametrize("op", ["HannWindow", "HammingWindow", "BlackmanWindow"])
def test_windows(op):
    inputs = {"size": np.array(33)}
    model = make_model(node(op, "size", periodic=0, output_datatype=11), inputs)
    check(model, inputs, reference_outputs(model, inputs), atol=1e-12)


def test_mel_weight_matrix():
    inputs = {"bands": 80, "length": 400, "rate": 16000, "low": np.float32(20), "high": np.float32(7600)}
    inputs = {name: np.array(value) for name, value in inputs.items()}
    check(make_model(node("MelWeightMatrix", list(inputs)), inputs), inputs)


def test_every_frequency_of_a_steady_frame_has_a_phase():
    """Vocoders divide the imaginary part by the real one, in silence too."""
    x = np.repeat(random(200, 1, 1), 20, 1)
    window = np.float32(0.5 - 0.5 * np.cos(np.arange(20) * np.pi / 10))
    model = make_model(node("STFT", "x step window"), {"x": x}, weights={"step": 5, "window": window})
    y = check(model, {"x": x}, as_parts(np.fft.rfft(as_complex(x) * window))[:, None], atol=1e-12)["y"]
    assert np.all(y[..., 0] != 0)
