"""TensorFlow's arithmetic and its operators on images give its answers, and its spellings of layers are fused."""

import numpy as np
import pytest

from conftest import FIXTURES, check_fixture, fixture_arrays, optimized_ops, run


@pytest.mark.parametrize("model", ["math", "images", "patterns", "rare", "others", "stems"])
def test_answers(model):
    check_fixture(f"nn_{model}.pb")


def test_fusions():
    by_output = {
        "atrous": "PackedConv",
        "miss_cropped": "SpaceToBatchND PackedConv BatchToSpaceND",
        "miss_padded": "PackedConv BatchToSpaceND",
        "miss_signed": "Pad MaxPool",
        "miss_wide": "Relu Pad MaxPool",
        "network": "PooledStem BatchNormalization SeparableConv PackedConv GatedConv",
        "row": "PackedConv",
    }
    assert sorted(optimized_ops(FIXTURES / "nn_patterns.pb")) == sorted(" ".join(by_output.values()).split())


def test_a_channels_last_stem_joins_the_operator_after_it():
    operators = optimized_ops(FIXTURES / "nn_stems.pb")
    assert sorted(operators) == ["ElementwiseChain", "PackedConv", "PooledStem", "SeparableConv"]


def test_channels_last_stems_in_bf16():
    inputs, expected = fixture_arrays("nn_stems.pb")
    for name, actual in run(FIXTURES / "nn_stems.pb", inputs, "--precision", "bf16").items():
        assert np.linalg.norm(actual - expected[name]) < 0.01 * np.linalg.norm(expected[name])
