// Follows each channel back through concatenations, shuffles and slices, so that it is copied once, when it is needed.
#include <algorithm>

#include "ops/shape/arguments.hpp"
#include "ops/shape/concat.hpp"
#include "ops/shape/select_channels.hpp"
#include "ops/shape/slice.hpp"
#include "ops/spatial/conv.hpp"
#include "optimizer/match.hpp"
#include "optimizer/passes.hpp"

namespace tinfer {
namespace {

struct ChannelOrigin {
  ValueId value;
  int64_t channel;
};

/// Steps back to the value that a channel was copied from, and says whether there is one.
bool step_back(const Graph& graph, ChannelOrigin& origin) {
  const Node* node = graph.producer(origin.value);
  if (!node || !node->settled) return false;
  if (const auto* select = node->as<SelectChannels>()) {
    const kernels::ChannelSource source = select->sources()[origin.channel];
    origin = {.value = node->input(source.image), .channel = source.channel};
    return true;
  }
  const auto* concat = node->as<Concat>();
  if (!concat || !is_last_axis(graph.fact(origin.value), concat->axis())) return false;
  int64_t channel = origin.channel;
  for (const ValueId part : node->inputs) {
    const auto channels = graph.fact(part).dim(-1).constant();
    if (!channels) return false;
    if (channel < *channels) {
      origin = {.value = part, .channel = channel};
      return true;
    }
    channel -= *channels;
  }
  return false;
}

/// Replaces `part`, which holds the channels of `whole` from `first` on.
void select_from_origins(Patch& patch, ValueId part, ValueId whole, int64_t first) {
  const Graph& graph = patch.graph();
  const int64_t count = graph.fact(part).dim(-1).constant().value_or(0);
  if (count == 0 || graph.use_count(part) == 0) return;
  std::vector<ValueId> images;
  SelectChannels::Sources sources;
  for (int64_t channel = first; channel < first + count; ++channel) {
    ChannelOrigin origin{.value = whole, .channel = channel};
    while (step_back(graph, origin)) continue;
    const auto image = static_cast<int>(std::ranges::find(images, origin.value) - images.begin());
    if (image == std::ssize(images)) images.push_back(origin.value);
    sources.push_back({.image = image, .channel = origin.channel});
  }
  patch.replace(part, patch.add(make_op<SelectChannels>(std::move(sources)), images));
}

/// Where a Slice starts, if all it does is to take neighbouring channels.
std::optional<int64_t> first_sliced_channel(const Graph& graph, const Node& slice) {
  const Fact& whole = graph.fact(slice.input(0));
  const auto starts = graph.fact(slice.input(1)).ints();
  const auto axes = graph.fact(slice.input(3)).ints();
  if (!starts || !axes || axes->size() != 1 || !is_last_axis(whole, axes->front())) return std::nullopt;
  if (slice.input(4) != kNoValue && graph.fact(slice.input(4)).ints() != Ints{1}) return std::nullopt;
  const int64_t channels = whole.dim(-1).constant().value_or(0);
  return std::clamp<int64_t>(starts->front() + (starts->front() < 0 ? channels : 0), 0, channels);
}

/// Runs of neighbouring channels are the fastest to copy, and a convolution's weights can undo any order.
void sort_channels_for(Patch& patch, const Node& conv, const Node& select) {
  const Graph& graph = patch.graph();
  if (graph.use_count(select.output()) != 1 || !graph.is_fixed(conv.input(1))) return;
  const SelectChannels::Sources& sources = select.as<SelectChannels>()->sources();
  Ints order = leading_axes(std::ssize(sources));
  std::ranges::stable_sort(order, {}, [&](int64_t i) { return std::pair(sources[i].image, sources[i].channel); });
  SelectChannels::Sources sorted;
  for (const int64_t index : order) sorted.push_back(sources[index]);
  std::vector<ValueId> inputs = conv.inputs;
  inputs[0] = patch.add(make_op<SelectChannels>(std::move(sorted)), select.inputs);
  inputs[1] = patch.add("Gather", {inputs[1], patch.constant(Tensor::of(order))}, {{"axis", int64_t{1}}});
  patch.replace(conv.output(), patch.add(conv.op, inputs));
}

}  // namespace

void merge_channel_moves(Patch& patch, const Node& node) {
  const Graph& graph = patch.graph();
  if (node.as<SelectChannels>()) return select_from_origins(patch, node.output(), node.output(), 0);
  const ValueId whole = node.input(0);
  const Node* producer = graph.producer(whole);
  if (!producer || !producer->as<SelectChannels>() || !node.settled) return;

  if (const auto* conv = node.as<Conv>()) {
    if (conv->groups == 1 && conv->geometry.format == DataFormat::nhwc) sort_channels_for(patch, node, *producer);
  } else if (node.as<Slice>()) {
    if (const auto first = first_sliced_channel(graph, node)) select_from_origins(patch, node.output(), whole, *first);
  } else if (const auto* split = node.as<Split>(); split && is_last_axis(graph.fact(whole), split->axis())) {
    int64_t first = 0;
    for (const ValueId part : node.outputs) {
      const auto count = graph.fact(part).dim(-1).constant();
      if (!count) return;
      select_from_origins(patch, part, whole, first);
      first += *count;
    }
  }
}

}  // namespace tinfer
