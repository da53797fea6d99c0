"""The operators on strings."""

import numpy as np
import pytest

from conftest import check, error, make_model, node, random

TEXTS = np.array([["a b,,c", "  héllo \t wörld, x  y"], ["", "one"]], object)


def check_node(op, x, expected=None, outputs="y", **attributes):
    inputs = {"x": np.asarray(x)}
    check(make_model(node(op, "x", outputs, **attributes), inputs), inputs, expected)


@pytest.mark.parametrize("maxsplit", [None, 0, 1])
@pytest.mark.parametrize("delimiter", [None, ",", "ö"])
def test_split(delimiter, maxsplit):
    pieces = [text.split(delimiter, -1 if maxsplit is None else maxsplit) for text in TEXTS.flat]
    padded = np.array([row + [""] * (max(map(len, pieces)) - len(row)) for row in pieces]).reshape(2, 2, -1)
    counts = np.int64([len(row) for row in pieces]).reshape(2, 2)
    check_node("StringSplit", TEXTS, [padded, counts], "y counts", delimiter=delimiter, maxsplit=maxsplit)


@pytest.mark.parametrize(
    "attributes",
    [{"tokenexp": "[a-zé]+"}, {"separators": [" ", ",+"]}, {"separators": [""]}, {"tokenexp": "l|ll", "mincharnum": 2}],
)
@pytest.mark.parametrize("mark", [0, 1])
def test_tokenizer(attributes, mark):
    check_node("Tokenizer", TEXTS, domain="com.microsoft", mark=mark, pad_value="#", **{"mincharnum": 1, **attributes})


@pytest.mark.parametrize(("action", "change"), [("LOWER", str.lower), ("UPPER", str.upper), ("NONE", str)])
def test_cases_follow_unicode_in_any_locale(action, change):
    words = ["Straße", "ΟΔΥΣΣΕΥΣ", "Привет", "@AZ[`az{", ""]
    attributes = {"case_change_action": action, "stopwords": ["été"], "locale": "xx_YY.UTF-8"}
    check_node("StringNormalizer", [["ÉTÉ", *words]], np.array([list(map(change, words))]), **attributes)


def test_turkish_case():
    check_node("StringNormalizer", ["iz"], np.array(["İZ"]), case_change_action="UPPER", locale="tr_TR")


def test_regex():
    check_node("RegexFullMatch", TEXTS, pattern=r"\pL*|.*h.llo.*")
    assert "not a valid regular" in error(
        make_model(node("RegexFullMatch", "x", pattern="("), {"x": TEXTS}), {"x": TEXTS}
    )


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
@pytest.mark.parametrize(("shortest", "longest", "skip"), [(1, 3, 0), (1, 2, 2), (2, 3, 1), (3, 3, 50)])
def test_tfidf(mode, shortest, longest, skip):
    pool = {"pool_int64s": [0, 2, 0, 1, 1, 1, 0, 1, 2, 2, 2, 2], "ngram_counts": [0, 2, 6]}
    columns = {"ngram_indexes": [1, 0, 2, 5, 3, 4], "weights": [0.5, 2, 3, 4, 5, 6]}
    lengths = {"min_gram_length": shortest, "max_gram_length": longest, "max_skip_count": skip}
    check_node("TfIdfVectorizer", random(5, 30, dtype=np.int32) % 4, mode=mode, **pool, **columns, **lengths)
