#include <vector>

#include "kernels/gemm.hpp"
#include "ops/linear/fused_attention.hpp"
#include "ops/linear/packed_matmul.hpp"
#include "optimizer/passes.hpp"

namespace tinfer {
namespace {

/// The node that computes `value`, if it is a projection whose columns can be put beside those of another.
const Node* mergeable_projection(const Graph& graph, ValueId value) {
  const Node* node = graph.producer(value);
  const auto* matmul = node ? node->as<PackedMatMul>() : nullptr;
  if (!matmul || graph.use_count(value) != 1 || node->input(PackedMatMul::kResidual) != kNoValue) return nullptr;
  const auto& settings = matmul->settings();
  return settings.activation.is_none() && settings.columns % kernels::kPackedColumnStep == 0 ? node : nullptr;
}

}  // namespace

void merge_attention_projections(Patch& patch, const Node& node) {
  const auto* attention = node.as<FusedAttention>();
  if (!attention) return;
  const Graph& graph = patch.graph();
  const Node* values = mergeable_projection(graph, node.input(FusedAttention::kValues));
  if (!values) return;
  const auto packing_of = [&](const Node* matmul) { return graph.producer(matmul->input(PackedMatMul::kWeights)); };

  FusedAttention::Settings settings = attention->settings();
  PackedMatMul::Settings merged{.depth = values->as<PackedMatMul>()->settings().depth, .columns = 0};
  std::vector<ValueId> matrices;
  std::vector<ValueId> biases;
  std::vector<int> members;
  for (const int input : {FusedAttention::kQueries, FusedAttention::kKeys, FusedAttention::kValues}) {
    const Node* projection = mergeable_projection(graph, node.input(input));
    if (!projection || projection->input(0) != values->input(0)) continue;
    const Node* packing = packing_of(projection);
    if (packing->as<PackWeights>()->transposed() != packing_of(values)->as<PackWeights>()->transposed()) continue;
    const int64_t columns = projection->as<PackedMatMul>()->settings().columns;
    const ValueId bias = projection->input(PackedMatMul::kBias);
    members.push_back(input);
    matrices.insert(matrices.end(), {packing->input(0), packing->input(1)});
    biases.push_back(bias != kNoValue ? bias : patch.constant(Tensor::zeros(DType::float32, {columns})));
    settings.operands[input].offset += merged.columns;
    merged.columns += columns;
  }
  if (members.size() < 2) return;

  const ValueId weights = patch.add(packing_of(values)->op, matrices);
  const ValueId bias = patch.add("Concat", biases, {{"axis", int64_t{0}}});
  const ValueId projected = patch.add(make_op<PackedMatMul>(merged), {values->input(0), weights, bias});
  std::vector<ValueId> inputs = node.inputs;
  for (const int input : members) inputs[input] = projected;
  patch.replace(node.output(), patch.add(make_op<FusedAttention>(settings), inputs));
}

}  // namespace tinfer
