// The pairs of QuantizeLinear and DequantizeLinear within an attention.
#pragma once

#include "kernels/integer_attention.hpp"
#include "optimizer/match_quantized.hpp"

namespace tinfer {

/// How an operand of a product is quantised, if it is. `value` then steps back to what was quantised.
std::optional<kernels::ByteCoding> step_over_coding(const Graph& graph, ValueId& value);

/// The same for a value that stays float32. The grid does nothing if it is not rounded.
kernels::Grid step_over_rounding(const Graph& graph, ValueId& value);

/// What `value` is rounded from, if that only moves elements which are on the same grid already.
std::optional<ValueId> find_repeated_rounding(const Graph& graph, ValueId value);

}  // namespace tinfer
