#include "graph/graph.hpp"

#include <algorithm>
#include <utility>

#include "core/error.hpp"
#include "core/place.hpp"

namespace tinfer {

std::string to_string(const Node& node) { return node_place(node.name, node.op->name()); }

ValueId Graph::add_edge(Edge edge) {
  edges_.push_back(std::move(edge));
  uses_.emplace_back();
  return value_count() - 1;
}

void Graph::count_uses(ValueId id, int change) {
  uses_[id].count += change;
  if (edges_[id].producer != kNoNode) output_uses_[edges_[id].producer] += change;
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
    uses_[inputs[position]].sites.push_back({.node = id, .position = position});
    count_uses(inputs[position], 1);
  }
  output_uses_.push_back(0);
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

std::vector<NodeId> Graph::refresh() {
  if (std::exchange(changed_, false)) {
    refreshed_order_ = order();
    for (const NodeId id : refreshed_order_) update_fixed(id);
  }
  return refreshed_order_;
}

void Graph::add_output(std::string name, ValueId value) {
  changed_ = true;
  uses_[value].sites.push_back({.node = kNoNode, .position = static_cast<int>(outputs_.size())});
  outputs_.push_back({.name = std::move(name), .value = value});
  count_uses(value, 1);
  ++uses_[value].as_output;
}

void Graph::set_outputs(const std::vector<Output>& outputs) {
  changed_ = true;
  for (const Output& output : std::exchange(outputs_, {})) {
    count_uses(output.value, -1);
    Uses& uses = uses_[output.value];
    if (--uses.as_output == 0) std::erase_if(uses.sites, [](UseSite site) { return site.node == kNoNode; });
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
  for (const UseSite site : uses_[id].sites) {
    if (site.node != kNoNode && nodes_[site.node].op) live.push_back(site.node);
  }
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
  changed_ = true;
  count_uses(new_value, use_count(old_value));
  count_uses(old_value, -use_count(old_value));
  Uses& uses = uses_[new_value];
  const Uses moved = std::exchange(uses_[old_value], {});
  for (const UseSite site : moved.sites) {
    if (site.node != kNoNode && !nodes_[site.node].op) continue;
    (site.node == kNoNode ? outputs_[site.position].value : nodes_[site.node].inputs[site.position]) = new_value;
    uses.sites.push_back(site);
  }
  uses.as_output += moved.as_output;
}

void Graph::remove_if_unused(NodeId id) {
  std::vector<NodeId> candidates{id};
  while (!candidates.empty()) {
    const NodeId candidate = candidates.back();
    candidates.pop_back();
    if (candidate == kNoNode) continue;
    Node& node = nodes_[candidate];
    if (!node.op || output_uses_[candidate] > 0) continue;
    node.op = nullptr;
    node.subgraphs.clear();
    for (const ValueId input : node.inputs) {
      if (input == kNoValue) continue;
      count_uses(input, -1);
      if (use_count(input) == 0) candidates.push_back(edges_[input].producer);
    }
  }
}

void Graph::remove_unused() {
  for (NodeId id = node_count() - 1; id >= 0; --id) remove_if_unused(id);
}

}  // namespace tinfer
