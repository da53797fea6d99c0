#include "optimizer/fixed_value.hpp"

#include <cmath>

#include "graph/evaluate.hpp"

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

bool can_scale_weights_by(double factor) {
  return factor == 0 || (std::abs(factor) >= 0x1p-40 && std::abs(factor) <= 0x1p20);
}

}  // namespace tinfer
