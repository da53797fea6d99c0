#include "graph/assumptions.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "graph/infer_node.hpp"

namespace tinfer {
namespace {

/// The node alone, after its rules have run on `inputs`. Its solver concludes nothing, but keeps the assumptions.
Graph infer_alone(const Node& node, const std::vector<Edge>& inputs, int symbol_count) {
  Graph graph;
  graph.solver = Solver(std::max(symbol_count, 1));
  std::vector<ValueId> ids;
  ids.reserve(inputs.size());
  for (size_t index = 0; index < inputs.size(); ++index) {
    ids.push_back(node.inputs[index] == kNoValue ? kNoValue : graph.add_input(inputs[index].name, {}));
    if (ids.back() != kNoValue) graph.edge(ids.back()).fact = inputs[index].fact;
  }
  graph.add_node(node.name, node.op, ids, static_cast<int>(node.outputs.size()), node.subgraphs);
  infer_node(graph, 0);
  // An unsettled rule may be waiting for what a later rule has just found.
  if (!graph.node(0).settled) infer_node(graph, 0);
  return graph;
}

/// The fact with the values of the input symbols put in. The others, which depend on data, are negative.
Fact at_sizes(Fact fact, std::span<const int64_t> symbol_values) {
  Dim value;
  const auto put_in = [&](Dim& dim) {
    dim = dim.substitute([&](const Symbol& symbol) {
      value = symbol_values[symbol.id];
      return symbol_values[symbol.id] >= 0 ? &value : nullptr;
    });
  };
  if (fact.shape) std::ranges::for_each(*fact.shape, put_in);
  if (fact.elements) std::ranges::for_each(*fact.elements, put_in);
  put_in(fact.length);
  return fact;
}

bool confirms(const std::optional<Dims>& exact, const std::optional<Dims>& stated) {
  if (!stated) return true;
  const auto agree = [](const Dim& a, const Dim& b) {
    return a == b || (!b.is_constant() && !a.is_constant()) || !b.known();
  };
  return exact && std::ranges::equal(*exact, *stated, agree);
}

std::vector<Edge> inputs_of(const Graph& graph, const Node& node) {
  std::vector<Edge> inputs;
  inputs.reserve(node.inputs.size());
  for (const ValueId input : node.inputs) {
    inputs.push_back({.name = input == kNoValue ? "" : graph.edge(input).name, .fact = graph.fact(input)});
  }
  return inputs;
}

/// Rules make assumptions on elements, which a subgraph can read from shapes too.
void for_each_assumable(Graph& graph, const Node& node, FunctionRef<void(Dim&)> visit) {
  for (const ValueId input : node.inputs) {
    if (input == kNoValue) continue;
    Fact& fact = graph.edge(input).fact;
    if (fact.elements) std::ranges::for_each(*fact.elements, visit);
    if (fact.shape && !node.subgraphs.empty()) std::ranges::for_each(*fact.shape, visit);
  }
}

bool depends_on_data(const Graph& graph, const Dim& dim) { return dim.known() && !graph.solver.is_plannable(dim); }

bool assumes_of_data(Graph& graph, const Node& node) try {
  bool sees_data = false;
  for_each_assumable(graph, node, [&](const Dim& dim) { sees_data = sees_data || depends_on_data(graph, dim); });
  if (!sees_data) return false;
  const Graph alone = infer_alone(node, inputs_of(graph, node), graph.solver.end_id());
  return std::ranges::any_of(alone.solver.requirements(), [&](const Requirement& item) {
    return item.assumed && !graph.solver.is_plannable(Dims{item.condition.left, item.condition.right});
  });
} catch (const Error&) {
  return false;  // The rules will fail again, where that is reported.
}

/// Makes a node's sizes that depend on data unknown, until the end of the scope.
class HiddenDataSizes {
 public:
  HiddenDataSizes(Graph& graph, const Node& node) : graph_(graph), ids_(node.inputs), facts_(graph.facts(ids_)) {
    for_each_assumable(graph, node, [&](Dim& dim) {
      if (depends_on_data(graph, dim)) dim = Dim();
    });
  }
  HiddenDataSizes(const HiddenDataSizes&) = delete;
  HiddenDataSizes& operator=(const HiddenDataSizes&) = delete;
  ~HiddenDataSizes() {
    for (size_t index = 0; index < ids_.size(); ++index) {
      if (ids_[index] != kNoValue) graph_.edge(ids_[index]).fact = std::move(facts_[index]);
    }
  }

 private:
  Graph& graph_;
  std::vector<ValueId> ids_;
  Facts facts_;
};

}  // namespace

std::vector<ValueId> infer_checkably(Graph& graph, NodeId id) {
  Node& node = graph.node(id);
  if (!assumes_of_data(graph, node)) return infer_node(graph, id);
  const HiddenDataSizes hidden(graph, node);
  std::vector<ValueId> changed = infer_node(graph, id);
  std::erase_if(changed, [&](ValueId value) { return graph.edge(value).producer != id; });
  node.settled = false;
  return changed;
}

Assumptions::Assumptions(const Graph& graph) : symbol_count_(graph.solver.end_id()) {
  if (std::ranges::none_of(graph.solver.requirements(), &Requirement::assumed)) return;
  Solver solver = graph.solver;
  for (const auto& [symbol, input, axis] : graph.symbol_sources) {
    meanings_.emplace_back(symbol.id, solver.resolve(Dim(symbol)));
  }
  multiples_ = Multiples(plain_requirements(solver));
  // The solver keeps each assumption once, however many nodes make it, so each node is asked again.
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    const Node& node = graph.node(id);
    if (!node.op || graph.is_fixed(node.output())) continue;
    Item item{.id = id, .node = node, .inputs = inputs_of(graph, node)};
    const Graph alone = infer_alone(node, item.inputs, symbol_count_);
    for (const Requirement& requirement : alone.solver.requirements()) {
      const Condition& condition = requirement.condition;
      if (requirement.assumed && graph.solver.is_plannable(Dims{condition.left, condition.right})) {
        item.conditions.push_back(condition);
      }
    }
    if (item.conditions.empty()) continue;
    item.outputs = graph.facts(node.outputs);
    items_.push_back(std::move(item));
  }
}

void Assumptions::watch(Graph& graph, FunctionRef<void()> rewrite) {
  rewritten_ = true;
  if (items_.empty()) return rewrite();
  const Graph before = graph;  // NOLINT(performance-unnecessary-copy-initialization): the rewrite changes `graph`.
  rewrite();

  // A rewrite may have used the facts of a node if it replaced that node or any that comes after it.
  // Subgraphs are compiled for the facts of their inputs, so they count as a use too.
  std::vector<bool> used(before.node_count());
  const auto mark_producer = [&](ValueId value) {
    if (before.producer(value) != nullptr) used[before.edge(value).producer] = true;
  };
  for (size_t index = 0; index < before.outputs().size(); ++index) {
    if (before.outputs()[index].value != graph.outputs()[index].value) mark_producer(before.outputs()[index].value);
  }
  const std::vector<NodeId> order = before.order();
  for (auto id = order.rbegin(); id != order.rend(); ++id) {
    const Node& node = graph.node(*id);
    const std::vector<ValueId>& inputs = before.node(*id).inputs;
    if (node.op != before.node(*id).op) used[*id] = true;
    for (size_t index = 0; index < inputs.size(); ++index) {
      if (used[*id] || !node.subgraphs.empty() || node.input(index) != inputs[index]) mark_producer(inputs[index]);
    }
  }
  for (Item& item : items_) item.relied_on = used[item.id];
}

bool Assumptions::is_right(const Item& item, std::span<const int64_t> symbol_values) const {
  std::vector<Edge> inputs = item.inputs;
  for (Edge& input : inputs) input.fact = at_sizes(input.fact, symbol_values);
  const Graph alone = infer_alone(item.node, inputs, symbol_count_);
  return std::ranges::equal(alone.facts(alone.node(0).outputs), item.outputs, [&](const Fact& exact, const Fact& old) {
    const Fact stated = at_sizes(old, symbol_values);
    return confirms(exact.shape, stated.shape) && confirms(exact.elements, stated.elements);
  });
}

bool Assumptions::fits_symbols(std::span<const int64_t> symbol_values) const {
  return multiples_.hold(symbol_values) && std::ranges::all_of(meanings_, [&](const auto& item) {
           const int64_t value = symbol_values[item.first];
           const Range range = item.second.range();
           return value >= range.low && value <= range.high && item.second.evaluate(symbol_values) == value;
         });
}

bool Assumptions::facts_hold(std::span<const int64_t> symbol_values) const {
  // What was learnt of the symbols has gone into facts all over the graph, and from there into any rewrite.
  if (!fits_symbols(symbol_values)) return rewritten_;
  bool hold = true;
  for (const Item& item : items_) {
    const auto broken =
        std::ranges::find_if(item.conditions, [&](const Condition& c) { return !c.holds(symbol_values); });
    if (broken == item.conditions.end()) continue;
    try {
      if (is_right(item, symbol_values)) continue;
    } catch (const Error&) {
      if (item.relied_on) throw;
    }
    if (item.relied_on) {
      fail(ErrorCode::unsupported, "{} was optimised for {}, which these inputs break; --no-optimize runs them",
           item.node, *broken);
    }
    hold = false;
  }
  return hold;
}

}  // namespace tinfer
