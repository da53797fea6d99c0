// Squeeze-and-excitation averages an image, and multiplies it by gates made from the averages. Neither needs a pass.
#include <algorithm>

#include "ops/norm/global_pool.hpp"
#include "ops/spatial/gated_conv.hpp"
#include "ops/spatial/separable_conv.hpp"
#include "optimizer/match.hpp"
#include "optimizer/passes.hpp"

namespace tinfer {
namespace {

/// Whether `node` averages the pixels of a 2-D channels-last image.
bool averages_pixels(const Graph& graph, const Node& node) {
  if (const auto* pool = node.as<GlobalPool>()) {
    return pool->settings().kind == GlobalPool::Kind::average && pool->settings().format == DataFormat::nhwc;
  }
  return graph.fact(node.input(0)).rank() == 4 &&
         match_reduction(graph, node, kernels::Reduction::mean) == kernels::AxisSet(0b0110);
}

void average_in_depthwise(Patch& patch, const Node& average) {
  const Node* producer = patch.graph().producer(average.input(0));
  if (!producer || producer->outputs.size() != 1) return;
  OpPtr op = producer->op;
  std::vector<ValueId> inputs = producer->inputs;
  if (const auto* conv = producer->as<PackedConv>(); conv && SeparableConv::can_surround(*conv)) {
    op = make_op<SeparableConv>(SeparableConv::Stages{std::nullopt, *conv, std::nullopt});
    inputs = SeparableConv::inputs_for({nullptr, producer, nullptr});
  } else if (const auto* block = producer->as<SeparableConv>(); !block || !block->can_average()) {
    return;
  }
  const Node& fused = patch.add_node(op, inputs, 2);
  const bool keeps_axes = patch.fact(average.output()).rank() == patch.fact(fused.outputs[1]).rank();
  patch.replace(average.output(),
                keeps_axes ? fused.outputs[1] : patch.add("Squeeze", {fused.outputs[1], patch.sizes({1, 2})}));
  patch.replace(producer->output(), fused.outputs[0]);
}

bool is_one_pixel_each(const Fact& gates, const Fact& image) {
  if (image.rank() < 3 || gates.rank() != image.rank()) return false;
  const auto is_alike = [&](int axis) { return decide_equal(gates.dim(axis), image.dim(axis)) == true; };
  return is_alike(0) && is_alike(-1) &&
         std::all_of(gates.shape->begin() + 1, gates.shape->end() - 1, [](const Dim& size) { return size.is(1); });
}

void gate_in_convolution(Patch& patch, const Node& node, const PackedConv& conv) {
  const Graph& graph = patch.graph();
  const Node* product = graph.producer(node.input(PackedConv::kX));
  if (!conv.is_pointwise() || !product || product->op->name() != "Mul") return;
  if (graph.use_count(product->output()) != 1 || node.inputs.size() > GatedConv::kGates) return;
  for (const int side : {0, 1}) {
    if (!is_one_pixel_each(graph.fact(product->input(1 - side)), graph.fact(product->input(side)))) continue;
    std::vector<ValueId> inputs = node.inputs;
    inputs.resize(GatedConv::kGates, kNoValue);
    inputs[PackedConv::kX] = product->input(side);
    inputs.push_back(product->input(1 - side));
    return patch.replace(node.output(), patch.add(make_op<GatedConv>(conv), inputs));
  }
}

}  // namespace

void fuse_squeeze_excite(Patch& patch, const Node& node) {
  if (const auto* conv = node.as<PackedConv>()) return gate_in_convolution(patch, node, *conv);
  if (averages_pixels(patch.graph(), node)) average_in_depthwise(patch, node);
}

}  // namespace tinfer
