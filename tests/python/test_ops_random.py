"""The random operators have the distributions that they should. Seeds are fixed, so no test fails by chance."""

import numpy as np
import pytest
from onnx import TensorProto
from scipy import special, stats

from conftest import error, make_model, node, run

COUNT = 20_000
SIGNIFICANCE = 1e-3


def draw(op, x=None, **attributes):
    inputs = {} if x is None else {"x": x}
    return run(make_model(node(op, list(inputs), **attributes), inputs), inputs)["y"]


@pytest.mark.parametrize("like", [False, True])
@pytest.mark.parametrize(
    ("op", "attributes", "law"),
    [
        ("RandomNormal", {"mean": 2.0, "scale": 3.0}, stats.norm(2, 3)),
        ("RandomUniform", {"low": -1.0, "high": 4.0}, stats.uniform(-1, 5)),
    ],
)
def test_distribution(op, attributes, law, like):
    y = (
        draw(op + "Like", np.zeros(COUNT), seed=1.5, **attributes)
        if like
        else draw(op, shape=[COUNT], seed=2.0, **attributes)
    )
    assert (y.dtype, y.shape) == (np.float64 if like else np.float32, (COUNT,))
    assert stats.kstest(y, law.cdf).pvalue > SIGNIFICANCE
    assert stats.pearsonr(y[1:], y[:-1]).pvalue > SIGNIFICANCE


def test_uniform_never_rounds_up_to_one():
    y = draw("RandomUniform", shape=[COUNT], dtype=TensorProto.FLOAT16, seed=0.0)
    assert 0.999 < float(y.max()) < 1


def test_a_seed_gives_the_numbers_of_numpy():
    y = draw("RandomNormal", shape=[3, 5], dtype=TensorProto.DOUBLE, seed=7.0)
    np.testing.assert_allclose(y, np.random.RandomState(7).standard_normal((3, 5)), rtol=1e-12)


def test_without_a_seed_no_two_draws_agree():
    nodes = [node("RandomUniform", [], name, shape=[16]) for name in "ab"]
    draws = [y.tobytes() for _ in range(2) for y in run(make_model(nodes, {}, ["a", "b"]), {}).values()]
    assert len(set(draws)) == 4


@pytest.mark.parametrize("dtype", [None, TensorProto.BOOL])
def test_bernoulli(dtype):
    chances = [0, 0.125, 0.75, 1]
    y = draw("Bernoulli", np.tile(np.float32(chances), (COUNT, 1)), seed=3.0, dtype=dtype)
    assert y.dtype == (bool if dtype else np.float32)
    assert set(y.flat) == {0, 1}
    for column, chance in zip(y.T, chances, strict=True):
        assert stats.binomtest(int(column.sum()), COUNT, chance).pvalue > SIGNIFICANCE


def test_multinomial():
    logits = np.float32([[0, 1, 2, -np.inf], [1001, 1000, 1000, -np.inf]])
    y = draw("Multinomial", logits, sample_size=COUNT, seed=4.0)
    assert (y.dtype, y.max()) == (np.int32, 2)
    for row, chances in zip(y, special.softmax(logits[:, :3].astype(np.float64), axis=1), strict=True):
        assert stats.chisquare(np.bincount(row), chances * COUNT).pvalue > SIGNIFICANCE
    inputs = {"x": logits * np.nan}
    assert "NaN" in error(make_model(node("Multinomial", "x"), inputs), inputs)


def test_dropout_in_training():
    inputs, weights = {"x": np.full(COUNT, 3, np.float32)}, {"ratio": np.float32(0.25), "training": True}
    outputs = run(make_model(node("Dropout", "x ratio training", "y mask", seed=5), inputs, weights=weights), inputs)
    np.testing.assert_allclose(outputs["y"], outputs["mask"] * 4)
    assert stats.binomtest(int(outputs["mask"].sum()), COUNT, 0.75).pvalue > SIGNIFICANCE
