// Questions about facts and nodes, for rewrites that look for patterns. A value may always be kNoValue.
#pragma once

#include <array>
#include <optional>

#include "graph/graph.hpp"
#include "kernels/activation.hpp"
#include "kernels/binary.hpp"
#include "kernels/reduce.hpp"
#include "kernels/unary.hpp"

namespace tinfer {

inline bool surely_equal(const Dim& a, const Dim& b) { return decide_equal(a, b) == true; }
bool surely_same_shape(const Fact& a, const Fact& b);

/// Whether each size is an integer or an expression.
bool has_known_sizes(const Fact& fact);

/// Whether it is a scalar, or a vector of one element.
bool is_single_number(const Fact& fact);

inline bool is_last_axis(const Fact& fact, int64_t axis) { return axis == -1 || axis == fact.rank() - 1; }

/// The producer of `value`, if it is a `T` and `value` has only one use.
template <class T>
const Node* exclusive_producer(const Graph& graph, ValueId value) {
  const Node* node = graph.producer(value);
  return node && node->as<T>() && graph.use_count(value) == 1 ? node : nullptr;
}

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

/// What `node` does to its first input, if the epilogue of a kernel can do the same.
std::optional<kernels::Activation> activation_of(const Graph& graph, const Node& node);

/// The axes, if `node` is that reduction over known ones.
std::optional<kernels::AxisSet> match_reduction(const Graph& graph, const Node& node, kernels::Reduction reduction);

/// The argument, if `value` is the result of a Transpose by `perm`.
std::optional<ValueId> match_transpose(const Graph& graph, ValueId value, const Ints& perm);

/// Steps back over a transpose of the last two axes, which `transposed` then stands for.
ValueId absorb_matrix_transpose(const Graph& graph, ValueId operand, bool& transposed);

}  // namespace tinfer
