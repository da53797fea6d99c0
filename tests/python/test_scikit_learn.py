"""Pipelines exported with skl2onnx give scikit-learn's answers through `tinfer run`."""

import json

import numpy as np
import pytest
from skl2onnx import to_onnx
from skl2onnx.common.data_types import StringTensorType
from sklearn import ensemble, linear_model, preprocessing, svm
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from conftest import cli, dump, random, run

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

LABELS = {"binary": np.array([3, 7]), "strings": np.array(["ash", "birch", "cedar", "élan"])}
CLASSIFIERS = {
    "logistic": lambda: linear_model.LogisticRegression(),
    "svc rbf": lambda: svm.SVC(probability=True, random_state=0),
    "svc poly": lambda: svm.SVC(kernel="poly", coef0=1, probability=True, random_state=0),
    "tree": lambda: DecisionTreeClassifier(random_state=0),
    "forest": lambda: ensemble.RandomForestClassifier(11, random_state=0),
    "boosting": lambda: ensemble.GradientBoostingClassifier(n_estimators=12, random_state=0),
}
REGRESSORS = {
    "linear": lambda: linear_model.Ridge(),
    "svr rbf": lambda: svm.SVR(),
    "svr linear": lambda: svm.SVR(kernel="linear"),
    "svr sigmoid": lambda: svm.SVR(kernel="sigmoid", gamma=0.05),
    "forest": lambda: ensemble.RandomForestRegressor(11, random_state=0),
    "boosting": lambda: ensemble.GradientBoostingRegressor(n_estimators=12, random_state=0),
}
DOCUMENTS = np.array(["The cat sat on the mat", "Dogs and CATS, cats and dogs!", "the dog sat", "so it is", "no pets"])


def classes_of(x, labels):
    return labels[(x[:, : len(labels)] + random(len(x), len(labels)) / 2).argmax(axis=1)]


def both_ways(model, x):
    return [run(model, {"X": x}, *flags) for flags in ([], ["--no-optimize"])]


def check_classifier(pipeline, model, x, x_for_model=None):
    for outputs in both_ways(model, x if x_for_model is None else x_for_model):
        assert outputs["output_label"].tolist() == pipeline.predict(x).tolist()
        assert outputs["output_probability/keys"].tolist() == pipeline.classes_.tolist()
        np.testing.assert_allclose(outputs["output_probability/values"], pipeline.predict_proba(x), atol=1e-5)


def check_values(estimator, x, expected):
    for outputs in both_ways(to_onnx(estimator, x[:1]), x):
        np.testing.assert_allclose(next(iter(outputs.values())).reshape(expected.shape), expected, 1e-4, 1e-5)


@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_classifier(name, labels):
    x = random(150, 6)
    pipeline = make_pipeline(preprocessing.StandardScaler(), CLASSIFIERS[name]())
    pipeline.fit(x * 3 + 1, classes_of(x, LABELS[labels]))
    check_classifier(pipeline, to_onnx(pipeline, x[:1]), random(43, 6) * 3 + 1)


@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize("make", [svm.SVC, svm.LinearSVC])
def test_classifier_without_probabilities(make, labels):
    x, unseen = random(150, 6), random(43, 6)
    estimator = make().fit(x, classes_of(x, LABELS[labels]))
    label, *_, scores = run(to_onnx(estimator, x[:1]), {"X": unseen}).values()
    assert label.tolist() == estimator.predict(unseen).tolist()
    margins = estimator.decision_function(unseen)
    if margins.ndim == 1:  # LIBSVM's decision is in favour of the first class.
        scores = scores[:, 0 if make is svm.SVC else -1]
    np.testing.assert_allclose(scores, margins, atol=1e-4)


@pytest.mark.parametrize("name", REGRESSORS)
def test_regressor(name):
    x, unseen = random(150, 6), random(43, 6)
    pipeline = make_pipeline(preprocessing.RobustScaler(), REGRESSORS[name]()).fit(x, x[:, 0] * x[:, 1] + x[:, 2])
    check_values(pipeline, unseen, pipeline.predict(unseen))


def test_radial_kernel_far_from_the_origin():
    x = random(100, 3) + np.float32(1000) * np.sign(random(100, 1))
    estimator = svm.SVR(gamma=1).fit(x, random(100))
    check_values(estimator, x, estimator.predict(x))


@pytest.mark.parametrize(
    "transformer",
    [SimpleImputer(), preprocessing.Binarizer(threshold=0.3), *map(preprocessing.Normalizer, ["l1", "l2", "max"])],
    ids=str,
)
def test_transformer(transformer):
    x = random(20, 4)
    x[3] = np.nan if isinstance(transformer, SimpleImputer) else 0
    check_values(transformer, x, transformer.fit_transform(x))


@pytest.mark.parametrize("dtype", [np.int64, str])
def test_one_hot(dtype):
    x = random(80, 3, dtype=np.uint8) % 4
    encoder = make_column_transformer((preprocessing.OneHotEncoder(handle_unknown="ignore"), [0, 2]))
    pipeline = make_pipeline(encoder, linear_model.LogisticRegression()).fit(x.astype(dtype), x[:, 0] % 3)
    unseen = (random(20, 3, dtype=np.uint8) % 5).astype(dtype)
    check_classifier(pipeline, to_onnx(pipeline, unseen[:1]), unseen)


@pytest.mark.parametrize("vectorizer", [TfidfVectorizer(ngram_range=(1, 2)), CountVectorizer(binary=True)], ids=str)
def test_text(vectorizer):
    pipeline = make_pipeline(vectorizer, linear_model.LogisticRegression()).fit(DOCUMENTS, list("abbcc"))
    model = to_onnx(pipeline, initial_types=[("X", StringTensorType([None, 1]))])
    for documents in (np.array([*DOCUMENTS, "unseen words", "THE CAT the cat"]), np.array(["?!"])):
        check_classifier(pipeline, model, documents, documents[:, None])


def test_probabilities_are_shown_as_maps(tmp_path):
    x = np.float32([[0], [1]])
    model = to_onnx(DecisionTreeClassifier().fit(x, ["no", "yes"]), x)
    assert dump(model)["tensors"]["output_label"]["dtype"] == "string"
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    np.save(tmp_path / "x.npy", x)
    command = ["run", tmp_path / "model.onnx", tmp_path / "x.npy"]
    assert '  0: {"no": 1, "yes": 0}\n  1: {"no": 0, "yes": 1}\n' in cli(*command).stdout
    row = json.loads(cli(*command, "--json").stdout)["outputs"]["output_probability"]["items"][1]
    assert (row["keys"]["values"], row["values"]["values"]) == (["no", "yes"], [0, 1])
