"""Models with sizes, attributes and operands at their extremes, as the fuzzer makes them: none may crash or hang."""

import numpy as np
import pytest

from conftest import check, error, ints, make_model, node, random

HUGE = 2**63 - 1


def zeros(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)


def model_of(op, operands, **attributes):
    """An operand that is a list is an input of that shape, and any other a weight."""
    named = {f"x{index}": operand for index, operand in enumerate(operands)}
    inputs = {name: (np.float32, shape) for name, shape in named.items() if isinstance(shape, list)}
    weights = {name: operand for name, operand in named.items() if name not in inputs}
    return make_model(node(op, list(named), **attributes), inputs, weights=weights)


REFUSED = {
    "a declared size whose products overflow": (
        model_of("ConvTranspose", [[1, 3, HUGE, 5], zeros(3, 2, 3, 5)], auto_pad="SAME_LOWER"),
        5,
        "too large for any machine",
    ),
    "an empty tensor with long axes": (model_of("Expand", [zeros(0, 1), ints(0, 2**40)]), 5, "has the extent of"),
    "a second output beside an empty one": (
        model_of("CumProd", [zeros(4, 0), np.int64(1)], outputs="y extra"),
        3,
        "expected at most 1 outputs, got 2",
    ),
    "columns in a format that only convolutions have": (
        model_of("Col2Im", [[1, 4, 4], ints(4, 1), ints(1, 1)], data_format="NHWC", strides=[1, 4]),
        3,
        "'data_format' is 'NHWC', expected one of NCHW",
    ),
}


@pytest.mark.parametrize("flags", [[], ["--no-optimize"]])
@pytest.mark.parametrize("case", REFUSED)
def test_it_is_refused(case, flags):
    model, status, message = REFUSED[case]
    assert message in error(model, {}, *flags, status=status)


def test_linear_attention_over_no_steps_keeps_its_state():
    past = random(2, 2, 5, 3)
    inputs = {"q": zeros(2, 0, 20), "k": zeros(2, 0, 10), "v": zeros(2, 0, 6), "past": past, "decay": zeros(2, 0, 2)}
    attention = node("LinearAttention", list(inputs), "y state", q_num_heads=4, kv_num_heads=2, update_rule="gated")
    check(make_model(attention, inputs, opset=27), inputs, [zeros(2, 0, 12), past])
