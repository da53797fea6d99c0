"""The rows of the operator benchmark for classical machine learning and strings."""

from functools import partial
from typing import Any

import numpy as np

from operator_case import Row, floats, generator, integers, op, uniform

FEATURES = 32
VECTORS = 900
ROWS = 1, 5000

ml = partial(op, domain="ai.onnx.ml")


def table(rows: int) -> list[np.ndarray]:
    return [floats(rows, FEATURES)]


def numbers(count: int) -> list[float]:
    return list(map(float, floats(count)))


def trees(voter: str, count: int, depth: int, targets: int, growth: float = 1) -> dict[str, Any]:
    """The attributes of random trees. Below the fourth level, a node is a branch with the chance `growth`."""
    nodes, votes = [], []
    for tree in range(count):
        levels = [0]
        for index, level in enumerate(levels):
            if level < 4 or (level < depth and generator.random() < growth):
                test = int(generator.integers(FEATURES)), generator.normal(0, 0.3)
                nodes.append((tree, index, "BRANCH_LEQ", *test, len(levels), len(levels) + 1))
                levels += [level + 1] * 2
            else:
                nodes.append((tree, index, "LEAF", 0, 0.0, 0, 0))
                votes.append((tree, index, int(generator.integers(targets)), generator.random()))
    names = [
        f"nodes_{n}" for n in ["treeids", "nodeids", "modes", "featureids", "values", "truenodeids", "falsenodeids"]
    ]
    names += [f"{voter}_{name}" for name in ["treeids", "nodeids", "ids", "weights"]]
    return dict(zip(names, [*zip(*nodes, strict=True), *zip(*votes, strict=True)], strict=True))


def with_trees(name: str, *shape: Any, **attributes: Any) -> Row:
    """The trees are made only if the row is run."""
    return Row(name, lambda rows: ml(name, table, rows, rows, **trees(*shape), **attributes).build(rows), *ROWS)


CLASSES: dict[str, Any] = {"classlabels_ints": [0, 1, 2], "outputs": 2}
SVM: dict[str, Any] = {"support_vectors": numbers(VECTORS * FEATURES), "kernel_params": [0.03, 0.0, 3.0]}
SVC: dict[str, Any] = {"coefficients": numbers(2 * VECTORS), "vectors_per_class": [VECTORS // 3] * 3, "rho": numbers(3)}
SVR: dict[str, Any] = {"coefficients": numbers(VECTORS), "n_supports": VECTORS, "rho": [0.5]}
PAIRS: dict[str, Any] = {
    "pool_int64s": [n for a in range(40) for b in range(40) for n in (a, b)],
    "ngram_counts": [0, 0],
}
PAIRS |= {"ngram_indexes": range(1600), "min_gram_length": 2, "max_gram_length": 2, "max_skip_count": 0}

ML_ROWS = [
    with_trees("TreeEnsembleRegressor boosted", "target", 300, 6, 1, n_targets=1),
    with_trees("TreeEnsembleClassifier forest", "class", 100, 16, 3, 0.65, classlabels_int64s=[0, 1, 2], outputs=2),
    ml("LinearClassifier", table, *ROWS, coefficients=numbers(3 * FEATURES), intercepts=numbers(3), **CLASSES),
    ml("SVMClassifier", table, 1, 500, kernel_type="RBF", **SVM, **SVC, **CLASSES),
    ml("SVMRegressor", table, 1, 500, kernel_type="POLY", **SVM, **SVR),
    ml("Scaler", table, *ROWS, offset=numbers(FEATURES), scale=numbers(FEATURES)),
    ml("Normalizer", lambda rows: [uniform(rows, FEATURES)], *ROWS, norm="MAX"),
    ml("Binarizer", table, *ROWS),
    ml("Imputer", table, *ROWS, imputed_value_floats=numbers(FEATURES), replaced_value_float=np.nan),
    ml("OneHotEncoder", lambda n: [integers(n, 1)], *ROWS, cats_int64s=range(100)),
    ml("LabelEncoder", lambda n: [integers(n, 20)], *ROWS, keys_int64s=range(90), values_floats=numbers(90)),
    op("TfIdfVectorizer", lambda n: [integers(n, 200, high=50)], 1, 500, mode="TF", **PAIRS),
]
