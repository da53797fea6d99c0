#include "tinfer/inspect.hpp"

#include <algorithm>
#include <numeric>

#include "api/prepare.hpp"
#include "graph/provenance.hpp"
#include "inference/requirements.hpp"

namespace tinfer {
namespace {

std::vector<ValueInfo> describe_values(const Graph& graph, const std::vector<ValueId>& ids) {
  std::vector<ValueInfo> values;
  for (const ValueId id : ids) {
    if (id != kNoValue) values.push_back(describe(graph.edge(id).name, graph.fact(id)));
  }
  return values;
}

Dim count_flops(const Graph& graph, const Node& node) {
  const auto has_rank = [&](ValueId id) { return id == kNoValue || graph.fact(id).shape; };
  const bool countable = node.settled && !graph.is_fixed(node.output()) && std::ranges::all_of(node.inputs, has_rank) &&
                         std::ranges::all_of(node.outputs, has_rank);
  return countable ? node.op->flops(graph.facts(node.inputs), graph.facts(node.outputs)) : 0;
}

int64_t count_parameters(const Graph& graph, const Node& node, std::vector<bool>& counted) {
  int64_t total = 0;
  if (graph.is_fixed(node.output())) return total;
  for (const ValueId id : node.inputs) {
    const Fact& fact = graph.fact(id);
    if (!graph.is_fixed(id) || counted[id] || !kFloats.contains(fact.dtype) || !fact.shape) continue;
    counted[id] = true;
    total += product(*fact.shape).constant().value_or(0);
  }
  return total;
}

void describe_nodes(const Graph& graph, const std::vector<NodeId>& order, Inspection& inspection) {
  std::vector<bool> counted(graph.value_count());
  Dim total_flops = 0;
  for (const NodeId id : order) {
    const Node& node = graph.node(id);
    if (!node.op) continue;
    const Dim flops = count_flops(graph, node);
    total_flops = total_flops + flops;
    inspection.nodes.push_back({.name = node.name,
                                .op = std::string(node.op->name()),
                                .details = node.op->details(),
                                .inputs = describe_values(graph, node.inputs),
                                .outputs = describe_values(graph, node.outputs),
                                .constant = graph.is_fixed(node.output()),
                                .parameters = count_parameters(graph, node, counted),
                                .flops = describe(flops)});
    inspection.parameters += inspection.nodes.back().parameters;
  }
  inspection.flops = describe(total_flops);
}

}  // namespace

Inspection inspect(const std::string& path, const LoadOptions& options) {
  Inspection inspection;
  with_errors_in(path, [&] {
    LoadedModel loaded = load_model(path);
    Graph& graph = loaded.graph;
    inspection.metadata = loaded.metadata;
    apply_options(graph, options);
    if (!loaded.unsupported.empty()) inspection.problems.push_back(unsupported_error(loaded).within(path));
    for (const Error& problem : analyze_and_explain(graph)) inspection.problems.push_back(problem.within(path));
    inspection.inputs = describe_inputs(graph);
    inspection.outputs = describe_outputs(graph);
    for (const Requirement& requirement : plain_requirements(graph.solver)) {
      inspection.requirements.push_back(to_string(requirement.condition));
    }

    std::vector<NodeId> order(graph.node_count());
    std::iota(order.begin(), order.end(), 0);
    if (options.optimize && inspection.problems.empty()) {
      finish_graph(graph, options);
      order = graph.order();
    }
    describe_nodes(graph, order, inspection);
  });
  return inspection;
}

}  // namespace tinfer
