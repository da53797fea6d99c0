#include <algorithm>

#include "ops/spatial/separable_conv.hpp"
#include "optimizer/passes.hpp"

namespace tinfer {
namespace {

bool is_pointwise_convolution(const Node* node) {
  const auto* conv = node ? node->as<PackedConv>() : nullptr;
  if (!conv || conv->filter.groups != 1 || conv->filter.taps != 1 || conv->filter.is_depthwise()) return false;
  const auto all_are = [](const Ints& values, int64_t value) {
    return std::ranges::count(values, value) == values.size();
  };
  return all_are(conv->geometry.strides, 1) && all_are(conv->geometry.pads, 0);
}

/// Whether all that becomes of the result of `from` is to be the image of `to`.
bool only_feeds(const Graph& graph, const Node& from, const Node& to) {
  return from.input(PackedConv::kResidual) == kNoValue && graph.use_count(from.output()) == 1 &&
         to.input(PackedConv::kX) == from.output();
}

}  // namespace

void fuse_separable_convolutions(Patch& patch, const Node& node) {
  const Graph& graph = patch.graph();
  const auto* depthwise = node.as<PackedConv>();
  if (!depthwise || !depthwise->filter.is_depthwise() || depthwise->geometry.kernel.size() != 2) return;
  const Node* expand = graph.producer(node.input(PackedConv::kX));
  const Node* project = graph.sole_consumer(node.output());
  if (!is_pointwise_convolution(expand) || !only_feeds(graph, *expand, node)) expand = nullptr;
  if (!is_pointwise_convolution(project) || !only_feeds(graph, node, *project)) project = nullptr;
  if (!expand && !project) return;

  const Node& last = project ? *project : node;
  std::vector<ValueId> inputs{(expand ? *expand : node).input(PackedConv::kX), last.input(PackedConv::kResidual)};
  SeparableConv::Stages stages;
  int index = 0;
  for (const Node* stage : {expand, &node, project}) {
    if (stage) stages[index] = *stage->as<PackedConv>();
    for (const int input : {PackedConv::kWeights, PackedConv::kBias})
      inputs.push_back(stage ? stage->input(input) : kNoValue);
    ++index;
  }
  patch.replace(last.output(), patch.add(make_op<SeparableConv>(stages), inputs));
}

}  // namespace tinfer
