"""`tinfer eval`, against NumPy and ONNX Runtime."""

import gzip
import json
import os
import pty
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from PIL import Image

import tinfer
from conftest import ROOT, TINFER, assert_close, cli, make_model, node, random

FASHION = Path("/usr/share/datasets/fashion-mnist")
SAMPLE_MODEL = ROOT / "models/fashion_mnist.onnx"


@pytest.fixture
def evaluate(tmp_path):
    """Gives the report with the saved arrays and stderr in it, or only stderr for a failure."""

    def call(model, data, *flags, status=0):
        if not isinstance(model, Path):
            (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
            model = tmp_path / "model.onnx"
        if not isinstance(data, Path):
            np.savez(tmp_path / "data.npz", x=data[0], y=data[1])
            data = tmp_path / "data.npz"
        process = cli("eval", model, data, "--json", "-o", tmp_path / "out.npz", *flags, status=status)
        if status != 0:
            return process.stderr
        with np.load(tmp_path / "out.npz") as saved:
            return {**json.loads(process.stdout), **saved, "stderr": process.stderr}

    return call


def echo(*shape, dtype=np.float32):
    """A model whose scores are its input."""
    return make_model(node("Flatten", "x"), {"x": (dtype, list(shape))})


def softmax(scores):
    return np.exp(scores) / np.exp(scores).sum(1, keepdims=True)


def pixels(*shape):
    return (random(*shape) * 1000 % 256).astype(np.uint8)


@pytest.mark.skipif(not FASHION.exists(), reason="needs Debian's dataset-fashion-mnist")
def test_fashion_mnist_in_each_form(evaluate):
    def read(name, header):
        return np.frombuffer(gzip.decompress((FASHION / f"t10k-{name}-ubyte.gz").read_bytes()), np.uint8, offset=header)

    x, y = read("images-idx3", 16).reshape(-1, 28, 28), read("labels-idx1", 8)
    scaled = x[:, None] / np.float32(255)
    session = onnxruntime.InferenceSession(SAMPLE_MODEL)
    expected = np.concatenate([session.run(None, {"image": part})[0] for part in np.split(scaled, 100)]).argmax(1)
    for data, divided in (FASHION, True), ((x, y), True), ((scaled, y), False), ((x.reshape(-1, 784), y), True):
        report = evaluate(SAMPLE_MODEL, data)
        np.testing.assert_array_equal(report["predictions"], expected)
        assert (report["count"], report["top1"]) == (10_000, np.mean(expected == y))
        assert ("divided by 255" in report["stderr"]) == divided
    assert evaluate(SAMPLE_MODEL, FASHION, "--split=train", "--limit=20")["labels"][:3].tolist() == [9, 0, 0]


@pytest.mark.parametrize(
    ("size", "flags"), [("N", []), ("N", ["--batch=7", "--threads=3"]), (1, []), (16, []), (99, [])]
)
def test_counts(evaluate, size, flags):
    x, y = random(60, 8), np.arange(60) % 8
    report = evaluate(echo(size, 8), (x, y), "--limit=53", *flags)
    x, y = x[:53], y[:53]
    confusion = np.zeros((8, 8), int)
    np.add.at(confusion, (y, x.argmax(1)), 1)
    assert (report["count"], report["top1"]) == (53, np.mean(x.argmax(1) == y))
    assert report["top5"] == np.mean((np.argsort(-x)[:, :5] == y[:, None]).any(1))
    assert report["confusion"] == confusion.tolist()
    assert [entry["top1"] for entry in report["per_class"]] == list(confusion.diagonal() / confusion.sum(1))
    np.testing.assert_array_equal(report["scores"], x)
    np.testing.assert_array_equal(report["labels"], y)


def test_ties_and_nans_count_against_the_model(evaluate):
    x = np.float32([[1] * 6, [2, 2, 0, 0, 0, 0], [np.nan, 0, 0, 0, 0, 0], [3, np.nan, 0, 0, 0, 0], [1, 0, 0, 0, 0, 0]])
    report = evaluate(echo("N", 6), (x, np.zeros(5, int)))
    assert (report["top1"], report["top5"], report["undecided"]) == (0.2, 0.6, 4)
    assert report["predictions"].tolist() == [-1, -1, -1, -1, 0]


def test_more_or_fewer_classes_than_the_data(evaluate):
    report = evaluate(echo("N", 3), (np.eye(3, dtype=np.float32), [0, 1, 4]))
    assert (report["top1"], report["top5"], len(report["confusion"])) == (2 / 3, 2 / 3, 5)
    assert "scores 3 classes" in report["stderr"]
    report = evaluate(echo("N", 3), (np.eye(3, dtype=np.float32), [0, 1, 1]))
    assert report["confusion"] == [[1, 0, 0], [0, 1, 1], [0, 0, 0]]


def test_a_model_that_gives_labels_and_the_choice_of_output(evaluate):
    model = make_model([node("Neg", "x", "minus"), node("ArgMax", "x", axis=1)], {"x": (np.float32, ["N", 3])})
    data = np.float32([[3, 2, 1], [1, 2, 3], [1, 3, 2]]), [0, 2, 0]
    report = evaluate(model, data)
    assert (report["top1"], report["top5"], report["predictions"].tolist()) == (2 / 3, 2 / 3, [0, 2, 1])
    model.graph.output.add(name="minus")
    assert evaluate(model, data)["predictions"].tolist() == [2, 0, 0]
    assert evaluate(model, data, "--output=y")["predictions"].tolist() == [0, 2, 1]


@pytest.mark.parametrize(("last", "expected"), [(0.5, [0, 1, -1]), (-2, [1, 1, 0])])
def test_a_single_score_is_a_probability_or_else_a_logit(evaluate, last, expected):
    report = evaluate(echo("N", 1), (np.float32([[0.2], [0.9], [last]]), [0, 1, 1]), "--batch=1")
    assert report["predictions"].tolist() == expected


@pytest.mark.parametrize("stored_last", [False, True])
@pytest.mark.parametrize("model_last", [False, True])
def test_layouts_with_augmentations(evaluate, stored_last, model_last):
    def laid_out(batch, last):
        return batch.transpose(0, 2, 3, 1).copy() if last else batch

    x = pixels(11, 3, 6, 5)
    model = echo("N", *laid_out(x, model_last).shape[1:])
    flags = "--flip", "--crop=2", "--cutout=3", "--seed=4", "--batch=3"
    report = evaluate(model, (laid_out(x, stored_last), np.arange(11)), *flags)
    expected = tinfer.Augmentation(flip=True, crop=2, cutout=3, seed=4)(x / np.float32(255))
    np.testing.assert_array_equal(report["scores"], laid_out(expected, model_last).reshape(11, -1))


@pytest.mark.parametrize("shape", [(30,), (6, 5), (1, 6, 5), (6, 5, 1)])
def test_grey_images_fit_any_form_of_input(evaluate, shape):
    x = pixels(4, 6, 5)
    assert_close(evaluate(echo("N", *shape), (x, np.arange(4)))["scores"], x.reshape(4, 30) / np.float32(255))
    report = evaluate(echo("N", *shape, dtype=np.uint8), (x, np.arange(4)))
    assert (report["scores"] == x.reshape(4, 30)).all()


def test_tta_averages_probabilities(evaluate):
    x = random(9, 1, 5, 5)
    report = evaluate(echo(4, 1, 5, 5), (x, np.arange(9)), "--crop=1", "--tta=3", "--seed=2")
    copies = [softmax(tinfer.Augmentation(crop=1, seed=seed)(x).reshape(9, 25)) for seed in (2, 3, 4)]
    assert_close(report["scores"], np.mean(copies, 0))


def test_preprocessing_flags(evaluate):
    x, y = pixels(4, 6, 6, 3), np.arange(4)
    planes = x.transpose(0, 3, 1, 2).astype(np.float32)
    report = evaluate(echo("N", 3, 6, 6), (x, y), "--scale=1", "--mean=1,2,3", "--std=2")
    assert_close(report["scores"], ((planes - np.float32([1, 2, 3])[:, None, None]) / 2).reshape(4, -1))
    assert "255" not in report["stderr"]
    report = evaluate(echo("N", 3, 4, 4), (x, y), "--center-crop=4")
    assert_close(report["scores"], planes[:, :, 1:5, 1:5].reshape(4, -1) / 255)


def test_a_folder_per_class(evaluate, tmp_path):
    x = pixels(4, 6, 5, 3)
    for index, name in enumerate(["cat/0", "cat/1", "dog/0", "dog/1"]):
        path = tmp_path / "pets" / f"{name}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(x[index]).save(path)
    report = evaluate(echo("N", 3, 6, 5), tmp_path / "pets")
    assert_close(report["scores"], x.transpose(0, 3, 1, 2).reshape(4, -1) / np.float32(255))
    assert [(entry["name"], entry["count"]) for entry in report["per_class"]] == [("cat", 2), ("dog", 2)]


@pytest.mark.parametrize(
    ("shape", "flags", "status", "message"),
    [
        ((1, 7, 7), [], 3, "but a sample is [1,5,5]"),
        ((1, 5, 5), ["--cutout=6", "--batch=1"], 3, "square from 0 to 5"),
        ((1, 5, 5), ["--crop=5"], 3, "padding from 0 to 4"),
        ((1, 5, 5), ["--resize=5"], 2, "need images of bytes"),
        ((1, 5, 5), ["--batch=0"], 2, "--batch"),
        ((1, 5, 5), ["--split=train"], None, "train"),
    ],
)
def test_a_failure_leaves_the_saved_file(evaluate, tmp_path, shape, flags, status, message):
    (tmp_path / "out.npz").write_text("old")
    assert message in evaluate(echo("N", *shape), (random(999, 1, 5, 5), np.zeros(999, int)), *flags, status=status)
    assert (tmp_path / "out.npz").read_text() == "old"


def test_text_and_progress(tmp_path):
    np.savez(tmp_path / "data.npz", x=np.load(ROOT / "models/ankle_boot.npy"), y=[9])
    arguments = "eval", SAMPLE_MODEL, tmp_path / "data.npz", "--labels", ROOT / "models/fashion_mnist_labels.txt"
    process = cli(*arguments)
    assert process.stdout.splitlines()[1].split()[:5] == ["9", "Ankle", "boot", "1", "100.00%"]
    assert process.stderr == ""
    screen, terminal = pty.openpty()
    subprocess.run([TINFER, *arguments], stdout=subprocess.DEVNULL, stderr=terminal, check=True)
    assert b"1/1, 0:00 left" in os.read(screen, 1000)
    os.close(screen)
    os.close(terminal)
