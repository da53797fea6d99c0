#include "ops/linear/matmul.hpp"
#include "ops/linear/packed_matmul.hpp"
#include "ops/recurrent/pack_gates.hpp"
#include "ops/recurrent/recurrent.hpp"
#include "optimizer/match.hpp"
#include "optimizer/passes.hpp"

namespace tinfer {
namespace {

void pack_matmul(Patch& patch, const Node& node) {
  const Graph& graph = patch.graph();
  MatMul::Settings settings = node.as<MatMul>()->settings();
  const ValueId b = absorb_matrix_transpose(graph, node.input(1), settings.transpose_b);
  const auto shape = graph.fact(b).static_shape();
  const bool can_pack = graph.is_fixed(b) && PackWeights::kTypes.contains(graph.fact(b).dtype);
  if (can_pack && shape && shape->rank() == 2 && !settings.transpose_a) {
    const int depth_axis = settings.transpose_b ? 1 : 0;
    const PackedMatMul::Settings sizes{.depth = (*shape)[depth_axis], .columns = (*shape)[1 - depth_axis]};
    const ValueId weights = patch.add(make_op<PackWeights>(settings.transpose_b), {b});
    return patch.replace(node.output(), patch.add(make_op<PackedMatMul>(sizes), {node.input(0), weights}));
  }
  const ValueId a = absorb_matrix_transpose(graph, node.input(0), settings.transpose_a);
  settings.tuned = true;
  patch.replace(node.output(), patch.add(make_op<MatMul>(settings), {a, b}));
}

void pack_recurrent(Patch& patch, const Node& node) {
  const Recurrent& recurrent = *node.as<Recurrent>();
  const auto input_shape = patch.fact(node.input(Recurrent::kInputWeights)).static_shape();
  const auto state_shape = patch.fact(node.input(Recurrent::kStateWeights)).static_shape();
  if (!input_shape || !state_shape) return;
  const int64_t size = (*state_shape)[2];

  const int64_t split = recurrent.settings().cell == Recurrent::Cell::gru ? 2 * size : 0;
  std::vector<ValueId> inputs = node.inputs;
  inputs[Recurrent::kInputWeights] =
      patch.add(make_op<PackGates>(*input_shape, 0, false), {inputs[Recurrent::kInputWeights]});
  inputs[Recurrent::kStateWeights] =
      patch.add(make_op<PackGates>(*state_shape, split, true), {inputs[Recurrent::kStateWeights]});
  patch.replace_node(node, recurrent.packed((*input_shape)[2], size), inputs);
}

}  // namespace

void pack_weights(Patch& patch, const Node& node) {
  const DType dtype = patch.fact(node.input(0)).dtype;
  if (node.as<MatMul>() && kFloats.contains(dtype)) pack_matmul(patch, node);
  if (node.as<Recurrent>() && PackWeights::kTypes.contains(dtype)) pack_recurrent(patch, node);
}

}  // namespace tinfer
