#include "optimizer/match.hpp"

#include <numeric>

#include "ops/math/binary.hpp"
#include "ops/math/unary.hpp"
#include "ops/shape/transpose.hpp"

namespace tinfer {

using kernels::BinaryFunction;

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

ValueId absorb_matrix_transpose(const Graph& graph, ValueId operand, bool& transposed) {
  const Node* node = graph.producer(operand);
  const int rank = graph.fact(operand).rank();
  if (!node || !node->as<Transpose>() || rank < 2) return operand;
  Ints exchange(rank);
  std::iota(exchange.begin(), exchange.end(), 0);
  std::swap(exchange[rank - 2], exchange[rank - 1]);
  if (node->as<Transpose>()->perm(rank) != exchange) return operand;
  transposed = !transposed;
  return node->input(0);
}

}  // namespace tinfer
