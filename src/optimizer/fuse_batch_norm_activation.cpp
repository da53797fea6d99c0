#include "ops/norm/batch_norm.hpp"
#include "optimizer/activation.hpp"
#include "optimizer/passes.hpp"

namespace tinfer {

void fuse_batch_norm_activation(Patch& patch, const Node& node) {
  const Graph& graph = patch.graph();
  const auto activation = activation_of(graph, node);
  const ValueId x = node.input(0);
  if (!activation || graph.use_count(x) > 1 || graph.fact(x).dtype != DType::float32) return;
  const Node* producer = graph.producer(x);
  const auto* norm = producer != nullptr ? producer->as<BatchNorm>() : nullptr;
  if (norm == nullptr || producer->outputs.size() > 1 || !norm->settings().activation.is_none()) return;
  BatchNorm::Settings settings = norm->settings();
  settings.activation = *activation;
  patch.replace(node.output(), patch.add(make_op<BatchNorm>(settings), producer->inputs));
}

}  // namespace tinfer
