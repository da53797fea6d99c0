#include "optimizer/fixed_value.hpp"

#include <algorithm>
#include <cmath>

#include "graph/evaluate.hpp"
#include "kernels/find.hpp"

namespace tinfer {
namespace {

Tensor compute_within_steps(const Graph& graph, ValueId value, int& steps) {
  if (graph.fact(value).constant.defined()) return graph.fact(value).constant;
  const Node* node = graph.producer(value);
  if (!graph.is_fixed(value) || !graph.fact(value).is_tensor() || --steps < 0) return {};
  if (!node || node->outputs.size() != 1 || !node->subgraphs.empty()) return {};
  std::vector<Value> inputs;
  for (const ValueId input : node->inputs) {
    inputs.emplace_back(input == kNoValue ? Tensor() : compute_within_steps(graph, input, steps));
    if (input != kNoValue && inputs.back().is_none()) return {};
  }
  return evaluate(*node->op, std::move(inputs));
}

}  // namespace

Tensor compute_fixed_value(const Graph& graph, ValueId value) {
  int steps = 16;
  return compute_within_steps(graph, value, steps);
}

std::optional<std::vector<float>> fixed_per_column(const Graph& graph, ValueId value, int64_t columns, int most_axes) {
  const auto shape = graph.fact(value).static_shape();
  if (!shape || shape->rank() > most_axes) return std::nullopt;
  if (shape->product() != 1 && (shape->product() != columns || (*shape)[-1] != columns)) return std::nullopt;
  const Tensor tensor = compute_fixed_value(graph, value);
  if (!tensor.defined()) return std::nullopt;
  return tensor.size() == 1 ? std::vector(columns, tensor.item<float>()) : tensor.to_vector<float>();
}

bool can_scale_weights_by(double factor) {
  return factor == 0 || (std::abs(factor) >= 0x1p-40 && std::abs(factor) <= 0x1p20);
}

bool is_fixed_and_finite(const Graph& graph, ValueId value) {
  const Tensor tensor = compute_fixed_value(graph, value);
  if (!tensor.defined()) return false;
  const Tensor floats = tensor.dtype() == DType::float32 ? tensor : tensor.cast(DType::float32);
  return kernels::all_finite(floats.data<float>(), floats.size());
}

bool has_finite_factors(const Graph& graph, const Node& norm, double epsilon) {
  const Tensor variances = compute_fixed_value(graph, norm.input(4));
  return variances.defined() && is_fixed_and_finite(graph, norm.input(1)) &&
         std::ranges::all_of(variances.to_vector<double>(), [&](double variance) { return variance + epsilon > 0; });
}

}  // namespace tinfer
