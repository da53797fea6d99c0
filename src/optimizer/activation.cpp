#include "optimizer/activation.hpp"

#include <cmath>

#include "ops/math/unary.hpp"

namespace tinfer {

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

}  // namespace tinfer
