"""TensorFlow's array, indexing and list operators, against its own answers (fixtures/tensorflow/make_arrays.py)."""

import pytest

from conftest import FIXTURES, check_fixture, dump, fixture_arrays
from tensorflow_operator_list import DOCS, operator_lists


@pytest.mark.parametrize("model", ["arrays.pb", "indexing.pb", "subscripts.pb", "lists.pb", "tensor_arrays.pb"])
def test_answers(model):
    check_fixture(model)


@pytest.mark.parametrize(
    ("model", "by_data"),
    [
        ("arrays.pb", []),
        ("subscripts.pb", []),
        ("indexing.pb", ["picked", "where", "unique", "difference"]),
        ("lists.pb", ["growing"]),
    ],
)
def test_shapes_are_exact_expressions(model, by_data):
    tensors = dump(FIXTURES / model)["tensors"]
    inputs, answers = fixture_arrays(model)
    symbols = {
        symbol: size
        for name, array in inputs.items()
        for symbol, size in zip(tensors[name]["shape"], array.shape, strict=True)
        if isinstance(symbol, str)
    }
    for name, answer in answers.items():
        if name.removeprefix("out_") not in by_data:
            assert tuple(eval(str(size), {}, symbols) for size in tensors[name]["shape"]) == answer.shape, name


def test_shape_arithmetic_folds_away():
    nodes = dump(FIXTURES / "arrays.pb", "--optimized")["nodes"]
    assert not {"Shape", "SizeFunction", "ReduceProd", "TransposeBy"} & {entry["op"] for entry in nodes}


def test_the_docs_list_the_operators_of_the_tables():
    for title, names in operator_lists().items():
        section = DOCS.read_text().partition(f"## {title}\n")[2].partition("##")[0]
        assert section.replace(",", " ").split() == names != []
