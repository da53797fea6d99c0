#include "api/peak_memory.hpp"

#include <algorithm>
#include <numeric>

namespace tinfer {
namespace {

struct LiveBuffer {
  Dim bytes;
  int first_step;
  int last_step;
};

Dim bytes_of(const Fact& fact) {
  if (!fact.shape || fact.dtype == DType::undefined) return {};
  const Dim item = product(*fact.shape) * static_cast<int64_t>(size_of(fact.dtype));
  return fact.kind == Value::Kind::tensor ? item : item * fact.length;
}

std::vector<LiveBuffer> find_buffers(const Graph& graph, const std::vector<NodeId>& order) {
  constexpr int kNoBuffer = -1;
  std::vector<LiveBuffer> buffers;
  std::vector<int> buffer_of(graph.value_count(), kNoBuffer);
  int step = 0;
  const auto create = [&](ValueId id) {
    if (graph.is_fixed(id) || graph.fact(id).elements) return;  // Shape arithmetic is done ahead.
    buffer_of[id] = static_cast<int>(buffers.size());
    buffers.push_back({.bytes = bytes_of(graph.fact(id)), .first_step = step, .last_step = step});
  };
  const auto use = [&](ValueId id) {
    if (id != kNoValue && buffer_of[id] != kNoBuffer) buffers[buffer_of[id]].last_step = step;
  };
  std::ranges::for_each(graph.inputs(), create);
  for (const NodeId id : order) {
    const Node& node = graph.node(id);
    std::ranges::for_each(node.inputs, use);
    if (node.op->is_view() && node.input(0) != kNoValue) {
      buffer_of[node.output()] = buffer_of[node.input(0)];
    } else {
      std::ranges::for_each(node.outputs, create);
    }
    ++step;
  }
  for (const Graph::Output& output : graph.outputs()) use(output.value);
  return buffers;
}

/// The step that needs the most if every symbol is as near to `size` as it can be.
int fullest_step(const Graph& graph, const std::vector<LiveBuffer>& buffers, size_t steps, int64_t size) try {
  Ints symbols(graph.solver.end_id());
  std::vector<double> live(steps + 2);
  for (const auto& [bytes, first_step, last_step] : buffers) {
    bytes.for_each_symbol([&](const Symbol& symbol) {
      symbols[symbol.id] = std::max(symbol.range.low, std::min(size, symbol.range.high));
    });
    const auto value = static_cast<double>(bytes.evaluate(symbols));
    live[first_step] += value;
    live[last_step + 1] -= value;
  }
  std::partial_sum(live.begin(), live.end(), live.begin());
  return static_cast<int>(std::ranges::max_element(live) - live.begin());
} catch (const Error&) {
  return 0;  // Sizes that overflow tell nothing.
}

}  // namespace

Dim peak_bytes(const Graph& graph, const std::vector<NodeId>& order) {
  const std::vector<LiveBuffer> buffers = find_buffers(graph, order);
  if (!std::ranges::all_of(buffers, &Dim::known, &LiveBuffer::bytes)) return {};
  Dim peak;
  for (const int64_t size : {64, 2048}) {
    const int step = fullest_step(graph, buffers, order.size(), size);
    Dim live = 0;
    for (const auto& [bytes, first_step, last_step] : buffers) {
      if (first_step <= step && step <= last_step) live = live + bytes;
    }
    peak = peak.known() ? max(peak, live) : live;
  }
  return peak;
}

}  // namespace tinfer
