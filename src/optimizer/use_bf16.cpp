// Moves packed products to bfloat16 operands. Unlike all other passes, these change the answer, so they run only on
// request.
#include "kernels/gemm_weights.hpp"
#include "kernels/winograd_bf16.hpp"
#include "ops/attention/attention.hpp"
#include "ops/linear/fused_attention.hpp"
#include "ops/linear/packed_matmul.hpp"
#include "ops/recurrent/pack_gates.hpp"
#include "ops/recurrent/recurrent.hpp"
#include "ops/spatial/conv.hpp"
#include "ops/spatial/pooled_stem.hpp"
#include "optimizer/passes.hpp"
#include "tinfer/precision.hpp"

namespace tinfer {
namespace {

/// The weights that `pack` makes of the inputs of the node that made `weights`.
ValueId packed_anew(Patch& patch, ValueId weights, OpPtr pack) {
  return patch.add(std::move(pack), patch.graph().producer(weights)->inputs);
}

bool is_plain_3x3(const Geometry& geometry) {
  return geometry.kernel == Ints{3, 3} && !geometry.has_strides() && geometry.dilation(0) == 1 &&
         geometry.dilation(1) == 1;
}

void matmul_in_bf16(Patch& patch, const Node& node) {
  PackedMatMul::Settings settings = node.as<PackedMatMul>()->settings();
  settings.bf16 = kernels::WeightsFormat::bf16_pays(settings.depth, settings.columns);
  if (!settings.bf16) return;
  std::vector<ValueId> inputs = node.inputs;
  ValueId& weights = inputs[PackedMatMul::kWeights];
  const bool transposed = patch.graph().producer(weights)->as<PackWeights>()->transposed();
  weights = packed_anew(patch, weights, make_op<PackWeights>(transposed, true));
  patch.replace(node.output(), patch.add(make_op<PackedMatMul>(settings), inputs));
}

void recurrent_in_bf16(Patch& patch, const Node& node) {
  Recurrent::Settings settings = node.as<Recurrent>()->settings();
  if (!settings.packed_input_size) return;
  settings.bf16 = true;
  std::vector<ValueId> inputs = node.inputs;
  for (const int input : {Recurrent::kInputWeights, Recurrent::kStateWeights}) {
    inputs[input] =
        packed_anew(patch, inputs[input], patch.graph().producer(inputs[input])->as<PackGates>()->in_bf16());
  }
  patch.replace_node(node, make_op<Recurrent>(std::move(settings)), inputs);
}

void attention_in_bf16(Patch& patch, const Node& node) {
  FusedAttention::Settings settings = node.as<FusedAttention>()->settings();
  settings.bf16 = true;
  patch.replace(node.output(), patch.add(make_op<FusedAttention>(settings), node.inputs));
}

}  // namespace

Precision available_precision(Precision requested) { return kernels::has_bf16_products() ? requested : Precision::f32; }

void convolve_in_bf16(Patch& patch, const Node& node) {
  const auto* pooled = node.as<PooledStem>();
  if (!pooled && !node.as<PackedConv>()) return;
  PackedConv conv = pooled ? pooled->stem() : *node.as<PackedConv>();
  conv.filter.small_tiles = is_plain_3x3(conv.geometry) && kernels::suits_small_tiles(conv.filter);
  conv.filter.bf16 = conv.filter.small_tiles || conv.filter.bf16_pays();
  if (!conv.filter.bf16) return;
  std::vector<ValueId> inputs = node.inputs;
  inputs[PackedConv::kWeights] = packed_anew(patch, inputs[PackedConv::kWeights], make_op<PackFilter>(conv.filter));
  const OpPtr op = pooled ? make_op<PooledStem>(conv, pooled->pool()) : make_op<PackedConv>(conv);
  patch.replace(node.output(), patch.add(op, inputs));
}

void multiply_in_bf16(Patch& patch, const Node& node) {
  if (node.as<PackedMatMul>()) matmul_in_bf16(patch, node);
  if (node.as<Recurrent>()) recurrent_in_bf16(patch, node);
  if (node.as<FusedAttention>()) attention_in_bf16(patch, node);
  if (OpPtr op = attention_op_in_bf16(*node.op)) patch.replace_node(node, std::move(op), node.inputs);
}

}  // namespace tinfer
