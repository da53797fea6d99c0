"""The operators of ai.onnx.ml, in the forms that scikit-learn's exports do not reach."""

import json
import operator

import numpy as np
import pytest
from onnx import MapProto, TensorProto, helper, numpy_helper
from scipy import special

from conftest import check, cli, dump, error, make_model, node, random, reference_outputs, run, save

TESTS = [operator.le, operator.lt, operator.ge, operator.gt, operator.eq, operator.ne, np.isin]
EDGES = np.array([-np.inf, -1, -0.1, -0.0, 0, 0.1, 1, 2, np.inf])
WORDS = np.array([["a", "b"], ["é", "z"]], object)


def ml_model(op, inputs, outputs="y", version=4, **attributes):
    model = make_model(node(op, list(inputs), outputs, domain="ai.onnx.ml", **attributes), inputs)
    model.opset_import[1].version = version
    return model


def stump(prefix="target", **changes):
    """One test of feature 1, and its two leaves."""
    nodes = {"treeids": [0] * 3, "nodeids": [0, 1, 2], "featureids": [1, 0, 0], "values": [0.0] * 3}
    nodes |= {"modes": ["BRANCH_LT", "LEAF", "LEAF"], "truenodeids": [1, 0, 0], "falsenodeids": [2, 0, 0]}
    votes = {"treeids": [0, 0], "nodeids": [1, 2], "ids": [0, 0], "weights": [0.25, 0.75]}
    return {f"nodes_{k}": v for k, v in nodes.items()} | {f"{prefix}_{k}": v for k, v in votes.items()} | changes


X = np.float32([[1, -2, 0], [0, 0, 0], [3, 0.5, 2], [2, 2, 1]])
LINEAR = {"coefficients": [1.0, 0, 2, 0, 0, 0, -1, 3, 1], "intercepts": [0.5, 0, -1]}
SUPPORT = {"support_vectors": [1.0, 0, 2, -1, 1, 0], "coefficients": [0.5, -1], "rho": [0.1], "kernel_type": "RBF"}
SUPPORT |= {"kernel_params": [0.3, 0, 0]}
CASES = [
    ("ArrayFeatureExtractor", [X[0], np.int64([[2], [0]])], {}),
    ("ArrayFeatureExtractor", [WORDS, np.int64([1])], {}),
    ("CategoryMapper", [WORDS], {"cats_strings": ["é", "a"], "cats_int64s": [5, 6], "default_int64": 9}),
    ("CategoryMapper", [np.int64([6, 1])], {"cats_strings": ["é", "a"], "cats_int64s": [5, 6]}),
    ("FeatureVectorizer", [X, X], {"inputdimensions": [2, 5]}),
    ("Imputer", [X], {"imputed_value_floats": [7.0, 8, 9], "replaced_value_float": 2.0}),
    ("Imputer", [X.astype(np.int64)], {"imputed_value_int64s": [7]}),
    ("LabelEncoder", [np.float32([np.nan, -0.0, 3])], {"keys_floats": [0.0, np.nan], "values_strings": ["a", "b"]}),
    ("LabelEncoder", [WORDS], {"classes_strings": ["z", "a"], "version": 1}),
    ("LinearClassifier", [X], {**LINEAR, "classlabels_ints": [4, 5, 6], "post_transform": "SOFTMAX_ZERO"}),
    ("LinearRegressor", [X[0]], {**LINEAR, "targets": 3}),
    ("Normalizer", [np.abs(X).astype(np.int32)], {"norm": "MAX"}),
    ("OneHotEncoder", [X], {"cats_int64s": [2, 0]}),
    ("Scaler", [X.astype(np.int64)], {"offset": [1.0], "scale": [0.5]}),
    ("SVMClassifier", [X], {**SUPPORT, "vectors_per_class": [1, 1], "classlabels_strings": ["a", "b"]}),
    ("SVMRegressor", [X], {**SUPPORT, "n_supports": 2, "one_class": 1}),
    ("SVMRegressor", [X], {"coefficients": [1.0, 2, 3], "rho": [0.5], "kernel_params": [0.0] * 3}),
    ("TreeEnsembleClassifier", [X], stump("class", classlabels_int64s=[0, 1])),
    ("TreeEnsembleClassifier", [X], stump("class", classlabels_int64s=[0, 1], class_weights=[-1.0, 2])),
    (
        "TreeEnsembleRegressor",
        [X.astype(np.float64)],
        stump(n_targets=1, base_values=[1.0], aggregate_function="MAX"),
    ),
]


@pytest.mark.parametrize(("op", "arrays", "attributes"), CASES, ids=[case[0] for case in CASES])
def test_against_onnxruntime(op, arrays, attributes):
    inputs = {f"x{index}": array for index, array in enumerate(arrays)}
    check(ml_model(op, inputs, "label y" if op.endswith("Classifier") else "y", **attributes), inputs)


def test_probit():
    inputs = {"x": np.float32([[0], [1e-30], [1e-4], [0.3], [0.5], [0.999], [1], [2]])}
    model = ml_model("LinearRegressor", inputs, coefficients=[1.0], post_transform="PROBIT")
    check(model, inputs, special.ndtri(inputs["x"]), rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("aggregate", "fold"), [(0, lambda votes: sum(votes) / 11), (1, sum), (2, min), (3, max)])
def test_every_kind_of_split_on_edge_values(aggregate, fold, dtype):
    choose = np.random.default_rng(aggregate)
    count, leaves = 120, 40
    modes, features, missing = (choose.integers(0, high, count) for high in (7, 4, 2))
    splits, sets = choose.choice(EDGES, count).astype(dtype), choose.choice(EDGES, (count, 3)).astype(dtype)
    # A child is a later node or, past the last, a leaf. Many are shared.
    children = np.minimum(np.arange(count) + choose.integers(1, 45, (2, count)), count + leaves - 1)
    targets, weights, roots = choose.integers(0, 3, leaves), random(leaves, dtype=dtype), list(range(0, 110, 10))
    x = choose.choice([*EDGES, np.nan, 0.5], (61, 4)).astype(dtype)

    def leaf(row, at):
        while at < count:
            value = row[features[at]]
            passes = TESTS[modes[at]](value, sets[at] if modes[at] == 6 else splits[at])
            at = children[int(not (passes or (missing[at] and np.isnan(value)))), at]
        return at - count

    reached = [np.array([leaf(row, root) for root in roots]) for row in x]
    expected = [[fold(weights[at[targets[at] == target]].tolist() or [0]) for target in range(3)] for at in reached]
    members = np.hstack([sets, np.full((count, 1), np.nan, dtype)])[modes == 6].ravel()
    tensors = {"nodes_modes": modes.astype(np.uint8), "nodes_splits": splits, "membership_values": members}
    lists = {"nodes_featureids": features, "nodes_missing_value_tracks_true": missing, "leaf_targetids": targets}
    for side, child in zip(["true", "false"], children, strict=True):
        lists |= {f"nodes_{side}nodeids": child % count, f"nodes_{side}leafs": child // count}
    attributes = {name: numpy_helper.from_array(array) for name, array in {**tensors, "leaf_weights": weights}.items()}
    attributes |= {name: array.tolist() for name, array in lists.items()}
    attributes |= {"tree_roots": roots, "n_targets": 3, "aggregate_function": aggregate}
    model = ml_model("TreeEnsemble", {"x": (dtype, ["N", 4])}, version=5, **attributes)
    assert dump(model)["tensors"]["y"]["shape"] == ["N", 3]
    y = check(model, {"x": x}, np.array(expected, dtype))["y"]
    np.testing.assert_array_equal(run(model, {"x": x[:1]})["y"], y[:1])
    np.testing.assert_array_equal(run(model, {"x": np.tile(x, (40, 1))}, "--threads", 3)["y"], np.tile(y, (40, 1)))


def test_target_without_a_vote_keeps_its_base_value():
    model = ml_model("TreeEnsembleRegressor", {"x": X}, version=3, **stump(n_targets=2, base_values=[1.0, 2]))
    check(model, {"x": X}, reference_outputs(model, {"x": X}))


def test_float64_threshold_between_two_floats():
    thresholds = numpy_helper.from_array(np.array([0.1, 0, 0]))
    attributes = stump(nodes_modes=["BRANCH_LEQ", "LEAF", "LEAF"], nodes_values=None, nodes_values_as_tensor=thresholds)
    for dtype, expected in [(np.float32, 0.75), (np.float64, 0.25)]:
        inputs = {"x": np.array([[0, 0.1]], dtype)}
        check(ml_model("TreeEnsembleRegressor", inputs, n_targets=1, **attributes), inputs, np.float32([[expected]]))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"nodes_truenodeids": [0, 0, 0], "nodes_falsenodeids": [0, 0, 0], "nodes_modes": ["BRANCH_LT"] * 3}, "cycle"),
        ({"nodes_truenodeids": [0, 0, 0]}, "cycle"),
        ({"nodes_truenodeids": [5, 0, 0]}, "tree 0 has no node 5"),
        ({"nodes_nodeids": [0, 1, 1]}, "node 1 twice"),
        ({"nodes_featureids": [3, 0, 0]}, "at least 4"),
        ({"nodes_featureids": [-1, 0, 0]}, "feature -1"),
        ({"nodes_featureids": [0]}, "has 1 elements, expected 3"),
        ({"nodes_modes": ["BRANCH", "LEAF", "LEAF"]}, "unknown mode"),
        ({"target_ids": [0, 1]}, "target 1, of 1"),
        ({"base_values": [1.0, 2]}, "2 base values"),
    ],
)
def test_bad_trees(changes, message):
    assert message in error(ml_model("TreeEnsembleRegressor", {"x": X}, **stump(**changes)), {"x": X})


def test_unknown_category():
    assert "none of the 1 categories" in error(ml_model("OneHotEncoder", {"x": X}, cats_int64s=[1], zeros=0), {"x": X})


@pytest.mark.parametrize(
    ("op", "entries", "attributes", "expected"),
    [
        ("DictVectorizer", {"c": 4, "x": 1, "a": 8}, {"string_vocabulary": ["a", "b", "c"]}, [8, 0, 4]),
        ("DictVectorizer", {7: 4}, {"int64_vocabulary": [5, 7]}, [0, 4]),
        ("CastMap", {5: 1.5, 2: 3}, {"cast_to": "TO_INT64"}, [3, 1]),
        ("CastMap", {2: 1.5, 0: 3}, {"map_form": "SPARSE", "max_map": 4}, [3, 0, 1.5, 0]),
    ],
)
def test_map_input(op, entries, attributes, expected, tmp_path):
    scalars = numpy_helper.from_list([np.array(value, np.float32) for value in entries.values()])
    if all(isinstance(key, str) for key in entries):
        proto = MapProto(key_type=TensorProto.STRING, string_keys=map(str.encode, entries), values=scalars)
    else:
        proto = MapProto(key_type=TensorProto.INT64, keys=entries, values=scalars)
    model = ml_model(op, {"x": X}, **attributes)
    values = helper.make_tensor_type_proto(TensorProto.FLOAT, [])
    model.graph.input[0].type.CopyFrom(helper.make_map_type_proto(proto.key_type, values))
    y = json.loads(cli("run", save(model, tmp_path), save(proto, tmp_path, "x.pb"), "--json").stdout)["outputs"]["y"]
    assert (y["shape"], y["values"]) == ([1, len(expected)], expected)
