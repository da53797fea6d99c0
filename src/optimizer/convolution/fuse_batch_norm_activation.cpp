#include "ops/norm/batch_norm.hpp"
#include "optimizer/fixed_value.hpp"
#include "optimizer/match.hpp"
#include "optimizer/passes.hpp"

namespace tinfer {

void recognize_batch_norm(Patch& patch, const Node& node) {
  const Graph& graph = patch.graph();
  const Fact& y = graph.fact(node.output());
  const auto terms = match_binary(graph, node.output(), kernels::BinaryFunction::add);
  if (!terms || y.dtype != DType::float32 || y.rank() < 3 || graph.use_count((*terms)[0]) != 1) return;
  const Node* reader = graph.sole_consumer(node.output());
  const auto factors = match_binary(graph, (*terms)[0], kernels::BinaryFunction::mul);
  if (!factors || !reader || !activation_of(graph, *reader) || graph.fact((*factors)[0]).shape != y.shape) return;
  const int64_t channels = y.dim(-1).constant().value_or(0);
  if (channels < 2 || !graph.fact((*factors)[1]).dim(-1).is(channels)) return;
  const auto scale = fixed_per_column(graph, (*factors)[1], channels, y.rank());
  const auto shift = fixed_per_column(graph, (*terms)[1], channels, y.rank());
  if (!scale || !shift) return;

  std::vector<ValueId> inputs{(*factors)[0]};
  for (const Floats& values : {*scale, *shift, Floats(channels, 0), Floats(channels, 1)}) {
    inputs.push_back(patch.constant(Tensor::of(values)));
  }
  const BatchNorm::Settings settings{.epsilon = 0, .format = DataFormat::nhwc};
  patch.replace(node.output(), patch.add(make_op<BatchNorm>(settings), inputs));
}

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
