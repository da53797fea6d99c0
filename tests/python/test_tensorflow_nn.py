"""TensorFlow's arithmetic and its operators on images give its answers, and its spellings of layers are fused."""

import pytest

from conftest import FIXTURES, check_fixture, optimized_ops


@pytest.mark.parametrize("model", ["nn_math.pb", "nn_images.pb", "nn_patterns.pb"])
def test_answers(model):
    check_fixture(model)


def test_fusions():
    by_output = {
        "atrous": "PackedConv",
        "miss_cropped": "SpaceToBatchND PackedConv BatchToSpaceND",
        "miss_padded": "PackedConv BatchToSpaceND",
        "miss_signed": "Pad MaxPool",
        "miss_wide": "Relu Pad MaxPool",
        "network": "PackedConv MaxPool BatchNormalization SeparableConv PackedConv GatedConv",
        "row": "PackedConv",
    }
    assert sorted(optimized_ops(FIXTURES / "nn_patterns.pb")) == sorted(" ".join(by_output.values()).split())
