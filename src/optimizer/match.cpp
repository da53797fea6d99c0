#include "optimizer/match.hpp"

#include <algorithm>
#include <cmath>

#include "ops/math/binary.hpp"
#include "ops/math/reduce.hpp"
#include "ops/math/unary.hpp"
#include "ops/shape/arguments.hpp"
#include "ops/shape/transpose.hpp"

namespace tinfer {

using kernels::BinaryFunction;

bool surely_same_shape(const Fact& a, const Fact& b) {
  return a.shape && b.shape && std::ranges::equal(*a.shape, *b.shape, surely_equal);
}

bool has_known_sizes(const Fact& fact) { return fact.shape && std::ranges::all_of(*fact.shape, &Dim::known); }

bool is_single_number(const Fact& fact) { return fact.rank() == 0 || (fact.rank() == 1 && fact.dim(0).is(1)); }

std::optional<ValueId> match_unary(const Graph& graph, ValueId value, kernels::UnaryFunction::Kind kind) {
  const Node* node = graph.producer(value);
  const auto* unary = node ? node->as<Unary>() : nullptr;
  return unary && unary->function().kind == kind ? std::optional(node->input(0)) : std::nullopt;
}

std::optional<std::array<ValueId, 2>> match_binary(const Graph& graph, ValueId value, BinaryFunction function) {
  const Node* node = graph.producer(value);
  const auto* binary = node ? node->as<Binary>() : nullptr;
  if (!binary || binary->function() != function) return std::nullopt;
  return std::array{node->input(0), node->input(1)};
}

std::optional<WithScalar> match_with_scalar(const Graph& graph, ValueId value, BinaryFunction function) {
  const auto operands = match_binary(graph, value, function);
  if (!operands) return std::nullopt;
  const auto [a, b] = *operands;
  if (const auto scalar = graph.fact(b).scalar()) return WithScalar{a, *scalar};
  const bool commutes = function == BinaryFunction::add || function == BinaryFunction::mul;
  if (const auto scalar = graph.fact(a).scalar(); scalar && commutes) return WithScalar{b, *scalar};
  return std::nullopt;
}

std::optional<kernels::Activation> activation_of(const Graph& graph, const Node& node) {
  if (const auto* unary = node.as<Unary>()) return unary->function().activation();
  if (!node.as<Clip>()) return std::nullopt;
  const auto bound = [&](int input, double absent) {
    return node.input(input) == kNoValue ? absent : graph.fact(node.input(input)).scalar().value_or(NAN);
  };
  const double low = bound(1, -INFINITY);
  const double high = bound(2, INFINITY);
  if (std::isnan(low) || std::isnan(high)) return std::nullopt;
  return kernels::Activation::clip(static_cast<float>(low), static_cast<float>(high));
}

std::optional<kernels::AxisSet> match_reduction(const Graph& graph, const Node& node, kernels::Reduction reduction) {
  const auto* reduce = node.as<Reduce>();
  if (!reduce || reduce->reduction() != reduction) return std::nullopt;
  const Fact* axes = node.input(1) == kNoValue ? nullptr : &graph.fact(node.input(1));
  return reduce->reduced_axes(graph.fact(node.input(0)), axes);
}

std::optional<ValueId> match_transpose(const Graph& graph, ValueId value, const Ints& perm) {
  const Node* node = graph.producer(value);
  const auto* transpose = node ? node->as<Transpose>() : nullptr;
  const int rank = graph.fact(value).rank();
  return transpose && rank == std::ssize(perm) && transpose->perm(rank) == perm ? std::optional(node->input(0))
                                                                                : std::nullopt;
}

ValueId absorb_matrix_transpose(const Graph& graph, ValueId operand, bool& transposed) {
  const int rank = graph.fact(operand).rank();
  if (rank < 2) return operand;
  Ints exchange = leading_axes(rank);
  std::swap(exchange[rank - 2], exchange[rank - 1]);
  const auto source = match_transpose(graph, operand, exchange);
  if (source) transposed = !transposed;
  return source.value_or(operand);
}

}  // namespace tinfer
