// Questions about elementwise nodes, for rewrites that look for patterns.
#pragma once

#include <array>
#include <optional>

#include "graph/graph.hpp"
#include "kernels/binary.hpp"
#include "kernels/unary.hpp"

namespace tinfer {

/// The argument, if `value` is the result of that function.
std::optional<ValueId> match_unary(const Graph& graph, ValueId value, kernels::UnaryFunction::Kind kind);

/// The two operands, if `value` is the result of that function.
std::optional<std::array<ValueId, 2>> match_binary(const Graph& graph, ValueId value, kernels::BinaryFunction function);

struct WithScalar {
  ValueId operand;
  double scalar;
};

/// The same, where the second operand (or either, for a sum or product) is a constant of one element.
std::optional<WithScalar> match_with_scalar(const Graph& graph, ValueId value, kernels::BinaryFunction function);

/// Steps back over a transpose of the last two axes, which `transposed` then stands for.
ValueId absorb_matrix_transpose(const Graph& graph, ValueId operand, bool& transposed);

}  // namespace tinfer
