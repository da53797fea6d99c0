#include "runtime/folding_cost.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "core/limits.hpp"

namespace tinfer {
namespace {

// Widening and packing the weights is not what the limits are for, so each stored byte pays for so much.
constexpr double kFreeBytesPerStoredByte = 32;
constexpr double kFreeWorkPerStoredByte = 1024;

double total_static_bytes(const Graph& graph, const std::vector<ValueId>& ids) {
  double total = 0;
  for (const ValueId id : ids) total += static_cast<double>(static_bytes(graph.fact(id)));
  return total;
}

double known_flops(const Graph& graph, const Node& node) {
  const auto has_rank = [&](ValueId id) { return id == kNoValue || graph.fact(id).shape.has_value(); };
  if (!std::ranges::all_of(node.inputs, has_rank) || !std::ranges::all_of(node.outputs, has_rank)) return 0;
  return static_cast<double>(
      node.op->flops(graph.facts(node.inputs), graph.facts(node.outputs)).constant().value_or(0));
}

void check_cost(Limit limit, double cost, std::string_view what) {
  if (cost > static_cast<double>(value_of(limit))) refuse(limit, format(what, cost));
}

size_t checked_output_bytes(const Node& node, const Fact& output) try {
  const size_t bytes = static_bytes(output);
  check_limit(&Limits::tensor_bytes, bytes, "a constant takes {} bytes");
  return bytes;
} catch (const Error& error) {
  throw error.within(to_string(node));
}

}  // namespace

size_t static_bytes(const Fact& fact) {
  const auto shape = fact.static_shape();
  if (!shape || !fact.is_tensor() || fact.dtype == DType::string) return 0;
  return Tensor::view(fact.dtype, *shape, nullptr).bytes();
}

void check_folding_cost(const Graph& graph, const std::vector<NodeId>& nodes, const std::vector<bool>& kept) {
  double stored = 0;
  double grown = 0;
  double held = 0;
  double work = 0;
  for (const NodeId id : nodes) {
    const Node& node = graph.node(id);
    if (node.op->is_view()) continue;
    double written = 0;
    for (const ValueId output : node.outputs) {
      const size_t bytes = checked_output_bytes(node, graph.fact(output));
      written += static_cast<double>(bytes);
      if (kept[output]) held += static_cast<double>(bytes);
    }
    if (node.inputs.empty()) {
      stored += written;
      continue;
    }
    grown += std::max(0.0, written - total_static_bytes(graph, node.inputs));
    work += written + known_flops(graph, node);
  }
  check_cost(&Limits::folded_bytes, std::max(grown, held) - kFreeBytesPerStoredByte * stored,
             "loading would compute {:.0f} bytes of constants");
  check_cost(&Limits::folded_work, work - kFreeWorkPerStoredByte * stored,
             "loading would spend {:.0f} operations on constants");
}

}  // namespace tinfer
