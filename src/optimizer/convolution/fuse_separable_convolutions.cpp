#include "ops/spatial/separable_conv.hpp"
#include "optimizer/passes.hpp"

namespace tinfer {
namespace {

bool is_pointwise_convolution(const Node* node) {
  const auto* conv = node ? node->as<PackedConv>() : nullptr;
  return conv && conv->is_pointwise();
}

bool is_stem(const Node* node) { return node && node->as<PackedConv>() && node->as<PackedConv>()->filter.reads_planes; }

/// Whether all that becomes of the result of `from` is to be the image of `to`.
bool only_feeds(const Graph& graph, const Node& from, const Node& to) {
  return from.input(PackedConv::kResidual) == kNoValue && graph.use_count(from.output()) == 1 &&
         to.input(PackedConv::kX) == from.output();
}

/// Whether it has groups that `kernels::has_narrow_groups` may accept, and reads a larger image than it writes.
bool shrinks_narrow_groups(const PackedConv& conv) {
  const Geometry& geometry = conv.geometry;
  return conv.filter.groups > 1 && conv.filter.outputs <= 32 && conv.filter.inputs == conv.filter.outputs &&
         geometry.kernel == Ints{3, 3} && geometry.strides == Ints{2, 2} && geometry.format == DataFormat::nhwc;
}

}  // namespace

void fuse_separable_convolutions(Patch& patch, const Node& node) {
  const Graph& graph = patch.graph();
  const auto* depthwise = node.as<PackedConv>();
  if (!depthwise || !(SeparableConv::can_surround(*depthwise) || shrinks_narrow_groups(*depthwise))) return;
  const Node* expand = graph.producer(node.input(PackedConv::kX));
  const Node* project = depthwise->filter.is_depthwise() ? graph.sole_consumer(node.output()) : nullptr;
  if (!(is_pointwise_convolution(expand) || is_stem(expand)) || !only_feeds(graph, *expand, node)) expand = nullptr;
  if (!is_pointwise_convolution(project) || !only_feeds(graph, node, *project)) project = nullptr;
  if (!expand && !project) return;

  const auto stage = [](const Node* own) { return own ? std::optional(*own->as<PackedConv>()) : std::nullopt; };
  const OpPtr block = make_op<SeparableConv>(SeparableConv::Stages{stage(expand), *depthwise, stage(project)});
  patch.replace((project ? *project : node).output(),
                patch.add(block, SeparableConv::inputs_for({expand, &node, project})));
}

}  // namespace tinfer
