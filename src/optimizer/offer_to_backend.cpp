#include "core/error.hpp"
#include "ops/offload.hpp"
#include "optimizer/optimizer.hpp"

namespace tinfer {

void offer_to_backend(Graph& graph, const std::shared_ptr<const Backend>& backend) {
  if (!backend) fail(ErrorCode::usage, "one of the backends is null");
  for (const NodeId id : graph.refresh()) {
    Node& node = graph.node(id);
    if (graph.is_fixed(node.output())) continue;
    try {
      // The rules stay the same, and so do the facts.
      if (OpPtr op = offload(node.op, graph.facts(node.inputs), graph.fact(node.output()), backend)) node.op = op;
    } catch (const Error& error) {
      throw error.within(format("{}: backend '{}'", node, backend->name()));
    }
  }
}

}  // namespace tinfer
