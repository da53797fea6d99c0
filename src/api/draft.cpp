#include "api/draft.hpp"

#include <algorithm>
#include <set>

#include "graph/analysis.hpp"
#include "graph/infer_node.hpp"

namespace tinfer {

Draft::Attempt::Attempt(Draft& draft, Kind kind)
    : first_node(draft.graph_.node_count()),
      first_value(draft.graph_.value_count()),
      draft_(draft),
      solver_(draft.graph_.solver),
      symbols_(draft.symbols_),
      journal_size_(draft.journal_.size()),
      subgraph_start_(draft.subgraph_start_) {
  if (kind == Kind::subgraph) draft.subgraph_start_ = first_value;
  ++draft.open_attempts_;
}

Draft::Attempt::~Attempt() {
  Graph& graph = draft_.graph_;
  auto& journal = draft_.journal_;
  if (!kept_) {
    for (; journal.size() > journal_size_; journal.pop_back()) {
      graph.edge(journal.back().first).fact = std::move(journal.back().second);
    }
    graph.solver = std::move(solver_);
    graph.subgraph_memo.reset();
    draft_.symbols_ = std::move(symbols_);
    draft_.withdrawn_.resize(first_value, false);
    draft_.withdrawn_.resize(graph.value_count(), true);
  }
  draft_.subgraph_start_ = subgraph_start_;
  if (--draft_.open_attempts_ == 0) journal.clear();
}

ValueId Draft::add_input(const std::string& name, const Declaration& declared) {
  const ValueId id = graph_.add_input(name, declared);
  graph_.edge(id).fact = declared_fact(declared, [&](const std::string& size) {
    if (declared.kind != Value::Kind::tensor || declared.optional) return Dim();
    Dim& symbol = symbols_[size];
    if (!symbol.known()) symbol = graph_.solver.input_symbol(size);
    return symbol;
  });
  return id;
}

ValueIds Draft::inputs() const {
  ValueIds inputs = graph_.inputs();
  std::erase_if(inputs, [&](ValueId id) { return id < subgraph_start_.value_or(0) || !is_usable(id); });
  return inputs;
}

void Draft::infer(NodeId first) {
  // A rule may be waiting for what a later rule of the same node finds.
  constexpr int kMaxRounds = 8;
  for (NodeId id = first; id < graph_.node_count(); ++id) {
    const Node& node = graph_.node(id);
    for (const ValueId input : node.inputs) {
      if (input != kNoValue) journal_.emplace_back(input, std::exchange(graph_.edge(input).fact, fact(input)));
    }
    for (int round = 0; round < kMaxRounds; ++round) {
      if (infer_node(graph_, id).empty() || node.settled || !node.subgraphs.empty()) break;
    }
  }
}

bool Draft::is_usable(ValueId id) const {
  return id < graph_.value_count() && (id >= std::ssize(withdrawn_) || !withdrawn_[id]);
}

Fact Draft::fact(ValueId id) {
  Fact fact = graph_.fact(id);
  graph_.solver.resolve(fact);
  return fact;
}

std::vector<NodeId> nodes_for(const Graph& graph, const ValueIds& outputs, NodeId first) {
  std::set<NodeId> needed;
  for (ValueIds pending = outputs; !pending.empty();) {
    const NodeId id = pending.back() == kNoValue ? kNoNode : graph.edge(pending.back()).producer;
    pending.pop_back();
    if (id < first || !needed.insert(id).second) continue;
    pending.insert(pending.end(), graph.node(id).inputs.begin(), graph.node(id).inputs.end());
  }
  return {needed.begin(), needed.end()};
}

void copy_node(const Graph& from, NodeId id, Graph& to, ValueMap& copies) {
  const Node& node = from.node(id);
  ValueIds inputs;
  for (const ValueId input : node.inputs) inputs.push_back(input == kNoValue ? kNoValue : copies.at(input));
  std::vector<Subgraph> subgraphs;
  for (const Subgraph& subgraph : node.subgraphs) subgraphs.push_back({.graph = subgraph.graph});
  const int count = static_cast<int>(node.outputs.size());
  const Node& copy = to.node(to.add_node(node.name, node.op, std::move(inputs), count, std::move(subgraphs)));
  for (int index = 0; index < count; ++index) {
    copies[node.outputs[index]] = copy.outputs[index];
    to.edge(copy.outputs[index]).name = from.edge(node.outputs[index]).name;
  }
}

}  // namespace tinfer
