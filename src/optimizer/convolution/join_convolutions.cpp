#include <algorithm>
#include <map>

#include "ops/shape/concat.hpp"
#include "ops/spatial/joined_conv.hpp"
#include "optimizer/match.hpp"
#include "optimizer/passes.hpp"

namespace tinfer {

void join_convolutions(Patch& patch, const Node& node) {
  const Graph& graph = patch.graph();
  const auto* concat = node.as<Concat>();
  if (!concat || !node.settled) return;
  const Fact& whole = graph.fact(node.output());
  if (!whole.dim(-1).is_constant() || !is_last_axis(whole, concat->axis())) return;

  std::vector<JoinedConv::Part> parts(node.inputs.size());
  std::vector<ValueId> inputs(parts.size() * JoinedConv::kInputsPerPart, kNoValue);
  int64_t first = *whole.dim(-1).constant();
  std::map<ValueId, std::vector<size_t>> later_readers;
  // From the end, so that it is known which of a part's readers are among the later parts.
  for (int64_t index = std::ssize(parts) - 1; index >= 0; --index) {
    const ValueId value = node.inputs[index];
    const int64_t channels = graph.fact(value).dim(-1).constant().value_or(0);
    if (channels == 0) return;
    first -= channels;
    parts[index] = {.first = first, .channels = channels};

    const std::vector<size_t>& readers = later_readers[value];
    const Node* producer = graph.producer(value);
    const auto* conv = producer ? producer->as<PackedConv>() : nullptr;
    if (!conv || conv->geometry.format != DataFormat::nhwc || graph.use_count(value) != 1 + readers.size()) {
      inputs[index * JoinedConv::kInputsPerPart] = value;
      continue;
    }
    parts[index].conv = *conv;
    if (!conv->filter.reads_planes) later_readers[producer->input(0)].push_back(index);
    std::ranges::copy(producer->inputs, inputs.begin() + index * JoinedConv::kInputsPerPart);
    for (const size_t reader : readers) {
      parts[reader].source = first;
      inputs[reader * JoinedConv::kInputsPerPart] = kNoValue;
    }
  }
  if (std::ranges::none_of(parts, [](const auto& part) { return part.conv.has_value(); })) return;
  patch.replace(node.output(), patch.add(make_op<JoinedConv>(std::move(parts)), inputs));
}

}  // namespace tinfer
