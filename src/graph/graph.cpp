#include "graph/graph.hpp"

#include <algorithm>
#include <utility>

#include "core/error.hpp"
#include "core/place.hpp"

namespace tinfer {
namespace {

/// Where a value is read: an input of a node, or with kNoNode an output of the graph. Knowing the position keeps a
/// redirection quick however many inputs or outputs there are. `Uses::readers` holds these two numbers for each use.
struct UseSite {
  NodeId node;
  int position;
};

void add_site(std::vector<int>& sites, UseSite site) { sites.insert(sites.end(), {site.node, site.position}); }

void for_each_site(const std::vector<int>& sites, FunctionRef<void(UseSite)> visit) {
  for (size_t at = 0; at < sites.size(); at += 2) visit({.node = sites[at], .position = sites[at + 1]});
}

void keep_sites(std::vector<int>& sites, FunctionRef<bool(UseSite)> wanted) {
  for_each_site(std::exchange(sites, {}), [&](UseSite site) {
    if (wanted(site)) add_site(sites, site);
  });
}

}  // namespace

std::string to_string(const Node& node) { return node_place(node.name, node.op->name()); }

ValueId Graph::add_edge(Edge edge) {
  edges_.push_back(std::move(edge));
  uses_.emplace_back();
  return value_count() - 1;
}

ValueId Graph::add_input(std::string name, Declaration declared) {
  inputs_.push_back(add_edge({.name = std::move(name), .declared = std::move(declared)}));
  return inputs_.back();
}

NodeId Graph::add_node(std::string name, OpPtr op, std::vector<ValueId> inputs, int output_count,
                       std::vector<Subgraph> subgraphs) {
  const NodeId id = node_count();
  for (int position = 0; position < std::ssize(inputs); ++position) {
    if (inputs[position] == kNoValue) continue;
    Uses& uses = uses_[inputs[position]];
    add_site(uses.readers, {.node = id, .position = position});
    ++uses.count;
  }
  Node& node = nodes_.emplace_back(Node{
      .name = std::move(name), .op = std::move(op), .inputs = std::move(inputs), .subgraphs = std::move(subgraphs)});
  for (int index = 0; index < output_count; ++index) node.outputs.push_back(add_edge({.producer = id}));
  update_fixed(id);
  return id;
}

void Graph::update_fixed(NodeId id) {
  const Node& node = nodes_[id];
  const bool fixed = node.op->is_pure() && node.subgraphs.empty() &&
                     std::ranges::all_of(node.inputs, [&](ValueId in) { return in == kNoValue || edges_[in].fixed; });
  for (const ValueId output : node.outputs) edges_[output].fixed = fixed;
}

void Graph::add_output(std::string name, ValueId value) {
  add_site(uses_[value].readers, {.node = kNoNode, .position = static_cast<int>(outputs_.size())});
  outputs_.push_back({.name = std::move(name), .value = value});
  ++uses_[value].count;
  ++uses_[value].as_output;
}

void Graph::set_outputs(const std::vector<Output>& outputs) {
  for (const Output& output : std::exchange(outputs_, {})) {
    Uses& uses = uses_[output.value];
    --uses.count;
    if (--uses.as_output == 0) keep_sites(uses.readers, [](UseSite site) { return site.node != kNoNode; });
  }
  for (const Output& output : outputs) add_output(output.name, output.value);
}

const Fact& Graph::fact(ValueId id) const {
  static const Fact kNothing;
  return id == kNoValue ? kNothing : edges_[id].fact;
}

const Node* Graph::producer(ValueId id) const {
  return id == kNoValue || edges_[id].producer == kNoNode ? nullptr : &nodes_[edges_[id].producer];
}

Facts Graph::facts(const std::vector<ValueId>& ids) const {
  Facts facts;
  facts.reserve(ids.size());
  for (const ValueId id : ids) facts.push_back(fact(id));
  return facts;
}

std::vector<NodeId> Graph::consumers(ValueId id) const {
  std::vector<NodeId> live;
  live.reserve(uses_[id].count);
  for_each_site(uses_[id].readers, [&](UseSite site) {
    if (site.node != kNoNode && nodes_[site.node].op) live.push_back(site.node);
  });
  return live;
}

const Node* Graph::sole_consumer(ValueId id) const {
  return use_count(id) == 1 && !is_output(id) ? &nodes_[consumers(id)[0]] : nullptr;
}

std::vector<NodeId> Graph::order() const {
  std::vector<NodeId> sorted;
  std::vector<bool> seen(nodes_.size());
  std::vector<std::pair<NodeId, size_t>> path;  // Each node on it, and how many of its inputs are done.
  const auto enter = [&](ValueId value) {
    const NodeId id = value == kNoValue ? kNoNode : edges_[value].producer;
    if (id == kNoNode || seen[id]) return;
    seen[id] = true;
    path.emplace_back(id, 0);
  };
  for (const Output& output : outputs_) {
    enter(output.value);
    while (!path.empty()) {
      auto& [id, done] = path.back();
      if (done < nodes_[id].inputs.size()) {
        enter(nodes_[id].inputs[done++]);
      } else {
        sorted.push_back(id);
        path.pop_back();
      }
    }
  }
  return sorted;
}

void Graph::redirect(ValueId old_value, ValueId new_value) {
  if (old_value == new_value) return;
  Uses& uses = uses_[new_value];
  const Uses moved = std::exchange(uses_[old_value], {});
  for_each_site(moved.readers, [&](UseSite site) {
    if (site.node != kNoNode && !nodes_[site.node].op) return;
    (site.node == kNoNode ? outputs_[site.position].value : nodes_[site.node].inputs[site.position]) = new_value;
    add_site(uses.readers, site);
  });
  uses.count += moved.count;
  uses.as_output += moved.as_output;
}

void Graph::remove_if_unused(NodeId id) {
  std::vector<NodeId> candidates{id};
  while (!candidates.empty()) {
    const NodeId candidate = candidates.back();
    candidates.pop_back();
    if (candidate == kNoNode) continue;
    Node& node = nodes_[candidate];
    if (!node.op || std::ranges::any_of(node.outputs, [&](ValueId value) { return use_count(value) > 0; })) continue;
    node.op = nullptr;
    node.subgraphs.clear();
    for (const ValueId input : node.inputs) {
      if (input != kNoValue && --uses_[input].count == 0) candidates.push_back(edges_[input].producer);
    }
  }
}

void Graph::remove_unused() {
  for (NodeId id = node_count() - 1; id >= 0; --id) remove_if_unused(id);
}

}  // namespace tinfer
