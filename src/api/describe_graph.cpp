#include "api/describe_graph.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "api/peak_memory.hpp"
#include "core/error.hpp"
#include "graph/analysis.hpp"

namespace tinfer {
namespace {

EdgeInfo describe_edge(const Edge& edge) {
  EdgeInfo info{describe(edge.name, edge.fact), edge.fixed, describe(edge.fact.length)};
  if (edge.fact.elements) {
    info.elements.emplace();
    for (const Dim& element : *edge.fact.elements) info.elements->push_back(describe(element));
  }
  return info;
}

Dim count_flops(const Graph& graph, const Node& node) {
  const auto has_rank = [&](ValueId id) { return id == kNoValue || graph.fact(id).shape; };
  const bool countable = node.settled && !graph.is_fixed(node.output()) && std::ranges::all_of(node.inputs, has_rank) &&
                         std::ranges::all_of(node.outputs, has_rank);
  return countable ? node.op->flops(graph.facts(node.inputs), graph.facts(node.outputs)) : 0;
}

class GraphDescriber {
 public:
  explicit GraphDescriber(const SourceNodes* sources) : sources_(sources) {}

  std::vector<NodeId> order_of(const Graph& graph) const {
    if (sources_ == nullptr) return graph.order();
    std::vector<NodeId> order(graph.node_count());
    std::iota(order.begin(), order.end(), 0);
    std::erase_if(order, [&](NodeId id) { return !graph.node(id).op; });
    return order;
  }

  /// `key` is that of the graph's source nodes. Adds to `flops`.
  GraphInfo describe_all(const Graph& graph, const Graph* key, Dim& flops) {
    GraphInfo info{.inputs = graph.inputs()};
    info.values.reserve(graph.value_count());
    for (ValueId id = 0; id < graph.value_count(); ++id) info.values.push_back(describe_edge(graph.edge(id)));
    for (const Graph::Output& output : graph.outputs()) info.outputs.push_back(output.value);

    const std::vector<const SourceNode*> source_of = find_sources(graph, key);
    const SourceNode* last = nullptr;
    for (const NodeId id : order_of(graph)) {
      const Node& node = graph.node(id);
      if (source_of[id] != nullptr) {
        if (std::exchange(last, source_of[id]) != source_of[id])
          info.nodes.push_back(describe_node(graph, *last, flops));
      } else if (node.inputs.empty() && graph.is_fixed(node.output())) {
        info.weights.push_back(node.output());
      } else {
        const SourceNode itself{node.name, std::string(node.op->name()), node.inputs, node.outputs, id, id + 1};
        info.nodes.push_back(describe_node(graph, itself, flops));
      }
    }
    return info;
  }

  int64_t parameters = 0;

 private:
  std::vector<const SourceNode*> find_sources(const Graph& graph, const Graph* key) const {
    std::vector<const SourceNode*> source_of(graph.node_count());
    if (sources_ == nullptr || !sources_->contains(key)) return source_of;
    for (const SourceNode& source : sources_->at(key)) {
      std::fill(source_of.begin() + source.first, source_of.begin() + source.end, &source);
    }
    return source_of;
  }

  NodeInfo describe_node(const Graph& graph, const SourceNode& source, Dim& total_flops) {
    NodeInfo info{.name = source.name, .op = source.op, .inputs = source.inputs, .outputs = source.outputs};
    info.constant = true;
    Dim flops = 0;
    for (NodeId id = source.first; id < source.end; ++id) {
      const Node& part = graph.node(id);
      if (!part.op) continue;
      flops = flops + count_flops(graph, part);
      info.constant = info.constant && graph.is_fixed(part.output());
      if (info.details.empty()) info.details = part.op->details();
      if (!part.subgraphs.empty()) describe_subgraphs(graph, part, source.first, info);
    }
    std::erase(info.inputs, kNoValue);
    if (!info.constant) info.parameters = count_parameters(graph, info.inputs);
    info.flops = describe(flops);
    total_flops = total_flops + flops;
    return info;
  }

  void describe_subgraphs(const Graph& graph, const Node& node, NodeId first, NodeInfo& info) {
    // The file does not list the values that subgraphs capture among the node's inputs.
    std::set<ValueId> listed(info.inputs.begin(), info.inputs.end());
    for (const ValueId id : node.inputs) {
      if (id != kNoValue && graph.edge(id).producer < first && listed.insert(id).second) info.inputs.push_back(id);
    }
    for (const Subgraph& subgraph : node.subgraphs) {
      Graph body = *subgraph.graph;
      if (sources_ != nullptr) analyze_within(body, subgraph.inputs, graph);
      Dim flops = 0;
      info.subgraphs.push_back(describe_all(body, subgraph.graph.get(), flops));
      const bool is_first = &subgraph == &node.subgraphs.front();
      info.subgraphs.back().name = node.subgraphs.size() == 1 ? "body" : is_first ? "then" : "else";
    }
  }

  int64_t count_parameters(const Graph& graph, const std::vector<ValueId>& inputs) {
    int64_t count = 0;
    for (const ValueId id : inputs) {
      const Fact& fact = graph.fact(id);
      if (!graph.is_fixed(id) || !kFloats.contains(fact.dtype) || fact.rank() < 1) continue;
      // Subgraphs repeat the weights that they capture, with the same operator.
      const Node& producer = *graph.producer(id);
      if (!counted_.emplace(producer.op.get(), producer.inputs.empty() ? kNoValue : id).second) continue;
      const int64_t size = product(*fact.shape).constant().value_or(0);
      count += std::clamp<int64_t>(size, 0, std::numeric_limits<int64_t>::max() - parameters - count);
    }
    parameters += count;
    return count;
  }

  const SourceNodes* sources_;
  std::set<std::pair<const Op*, ValueId>> counted_;
};

}  // namespace

Dimension describe(const Dim& dim) { return {.value = dim.constant(), .text = to_string(dim)}; }

ValueInfo describe(std::string name, const Fact& fact) {
  ValueInfo info{.name = std::move(name), .kind = fact.kind, .optional = fact.optional, .dtype = fact.dtype};
  if (fact.shape) {
    info.shape.emplace();
    for (const Dim& dim : *fact.shape) info.shape->push_back(describe(dim));
  }
  return info;
}

std::vector<std::string> describe(const std::vector<Requirement>& requirements) {
  std::vector<std::string> conditions;
  conditions.reserve(requirements.size());
  for (const Requirement& requirement : requirements) conditions.push_back(to_string(requirement.condition));
  return conditions;
}

std::vector<ValueInfo> describe_inputs(const Graph& graph) {
  std::vector<ValueInfo> inputs;
  for (const ValueId id : graph.inputs()) inputs.push_back(describe(graph.edge(id).name, graph.fact(id)));
  return inputs;
}

std::vector<ValueInfo> describe_outputs(const Graph& graph) {
  std::vector<ValueInfo> outputs;
  for (const auto& [name, id] : graph.outputs()) outputs.push_back(describe(name, graph.fact(id)));
  return outputs;
}

std::string to_string(const ValueInfo& info) {
  std::optional<std::vector<std::string>> sizes;
  if (info.shape) {
    sizes.emplace();
    for (const Dimension& size : *info.shape) sizes->push_back(size.text);
  }
  return describe_type(info.kind, info.optional, info.dtype, sizes ? std::optional(to_string(*sizes)) : std::nullopt);
}

void describe_graph(const Graph& graph, const SourceNodes* sources, Inspection& inspection) {
  GraphDescriber describer(sources);
  Dim flops = 0;
  inspection.graph = describer.describe_all(graph, nullptr, flops);
  inspection.parameters = describer.parameters;
  inspection.flops = describe(flops);
  inspection.peak_bytes = describe(peak_bytes(graph, describer.order_of(graph)));
}

}  // namespace tinfer
