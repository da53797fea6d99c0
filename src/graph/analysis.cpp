#include "graph/analysis.hpp"

#include <algorithm>
#include <cctype>
#include <map>
#include <utility>

#include "core/error.hpp"
#include "core/watch.hpp"
#include "graph/assumptions.hpp"
#include "graph/infer_node.hpp"
#include "inference/requirements.hpp"

namespace tinfer {
namespace {

/// Real graphs settle in a few sweeps. Stopping early loses detail, never truth, and keeps the time linear.
constexpr int kMaxSweeps = 32;

/// The stem of a symbol that the model does not name, as in `x_2` or `nonzero_1`. Unlike `to_symbol_name` it lowers the
/// case, and need not avoid keywords, since a number follows.
std::string identifier_from(std::string_view text) {
  std::string name;
  for (const unsigned char letter : text) {
    name += std::isalnum(letter) != 0 && letter < 128 ? static_cast<char>(std::tolower(letter)) : '_';
  }
  return name.empty() || std::isdigit(name[0]) != 0 ? "_" + name : name;
}

class Analysis {
 public:
  explicit Analysis(Graph& graph, History* history = nullptr)
      : graph_(graph),
        history_(history),
        states_(graph.node_count(), State::stale),
        resolved_at_(graph.value_count()) {}

  /// Sets the inputs' facts from their declarations.
  void declare_inputs() {
    for (const ValueId id : graph_.inputs()) {
      Edge& edge = graph_.edge(id);
      edge.fact = declared_fact(edge.declared, [&](const std::string& name) {
        if (edge.declared.kind != Value::Kind::tensor || edge.declared.optional) return Dim();
        return named_symbol(name, [&] { return graph_.solver.input_symbol(name); });
      });
      note(id, History::Source::declaration);
    }
    find_symbol_sources();
  }

  /// Sets the inputs' facts from those in an enclosing graph, with a new symbol for each distinct expression.
  void import_inputs(const Facts& facts) {
    for (size_t index = 0; index < facts.size(); ++index) {
      Fact& fact = adopt(index, facts[index]);
      if (!fact.constant.defined()) fact.elements.reset();
      if (!fact.length.is_constant()) fact.length = Dim();
      if (fact.is_tensor()) import_sizes(fact);
    }
    for (size_t index = 0; index < facts.size(); ++index) {
      if (Fact& fact = graph_.edge(graph_.inputs()[index]).fact; !fact.is_tensor()) import_sizes(fact);
    }
    find_symbol_sources();
  }

  Fact& adopt(size_t input, const Fact& fact) {
    Edge& edge = graph_.edge(graph_.inputs()[input]);
    edge.fact = fact;
    if (fact.dtype == DType::undefined) edge.fact.dtype = edge.declared.dtype;
    return edge.fact;
  }

  void reach_fixed_point() {
    for (int sweep = 0; sweep < kMaxSweeps; ++sweep) {
      resolve_all();
      if (std::ranges::find(states_, State::stale) == states_.end()) return;
      for (NodeId step = 0; step < graph_.node_count(); ++step) {
        visit(sweep % 2 == 0 ? step : graph_.node_count() - 1 - step);
      }
    }
    resolve_all();
  }

  /// Gives a symbol to each size that the rules left unknown. Going forward, so that each is named where it arises.
  void name_unknown_sizes() {
    name_input_sizes();
    for (NodeId id = 0; id < graph_.node_count(); ++id) {
      visit(id);
      const Node& node = graph_.node(id);
      if (!node.op) continue;
      for (const ValueId output : node.outputs) name_output_sizes(node, output);
    }
  }

  /// Gives a symbol to each size of an input that has none.
  void name_input_sizes() {
    for (int input = 0; input < std::ssize(graph_.inputs()); ++input) {
      const ValueId id = graph_.inputs()[input];
      name_sizes(id, [&](int axis) {
        const Dim dim = graph_.solver.input_symbol(format("{}_{}", identifier_from(graph_.edge(id).name), axis));
        graph_.symbol_sources.push_back({.symbol = *dim.as_symbol(), .input = input, .axis = axis});
        return dim;
      });
    }
  }

  std::vector<Error> problems;
  /// Whether the symbols are those of an enclosing graph, which then answers for the assumptions.
  bool is_enclosed = false;

 private:
  enum class State : uint8_t { stale, current, failed };

  Dim named_symbol(const std::string& key, FunctionRef<Dim()> create) {
    Dim& symbol = symbols_[key];
    if (!symbol.known()) symbol = create();
    return symbol;
  }

  // A run reads symbols from tensors alone, so a sequence keeps only the sizes that it shares with one.
  void import_sizes(Fact& fact) {
    if (!fact.shape) return;
    for (Dim& dim : *fact.shape) {
      if (dim.is_constant() || !dim.known()) continue;
      const std::string text = to_string(dim);
      const std::string name = dim.as_symbol() != nullptr ? text : "size";
      dim = named_symbol(text, [&] { return fact.is_tensor() ? graph_.solver.input_symbol(name) : Dim(); });
    }
  }

  // Every occurrence is listed, so that a run can check that they agree.
  void find_symbol_sources() {
    for (int input = 0; input < std::ssize(graph_.inputs()); ++input) {
      const Fact& fact = graph_.fact(graph_.inputs()[input]);
      for (int axis = 0; fact.is_tensor() && axis < fact.rank(); ++axis) {
        const Dim dim = fact.dim(axis);
        if (dim.as_symbol() != nullptr) graph_.symbol_sources.push_back({*dim.as_symbol(), input, axis});
      }
    }
  }

  void name_sizes(ValueId id, FunctionRef<Dim(int axis)> create) {
    Fact& fact = graph_.edge(id).fact;
    // The items of a sequence may differ in size, so one symbol cannot stand for them all.
    if (!fact.is_tensor() || !fact.shape || std::ranges::all_of(*fact.shape, &Dim::known)) return;
    for (int axis = 0; axis < fact.rank(); ++axis) {
      if (!fact.dim(axis).known()) (*fact.shape)[axis] = create(axis);
    }
    note(id, History::Source::naming);
    touch(id);
  }

  void name_output_sizes(const Node& node, ValueId id) {
    // Past a node that cannot run, the exporter's word is the best there is.
    const Edge& edge = graph_.edge(id);
    if (states_[edge.producer] == State::failed || !node.op->has_rules()) take_hint(id);
    name_sizes(id, [&](int) {
      return graph_.solver.data_symbol(format("{}_{}", identifier_from(node.op->name()), ++data_symbols_));
    });
  }

  void take_hint(ValueId id) {
    Edge& edge = graph_.edge(id);
    const Fact hint = declared_fact(edge.declared, [&](const std::string& name) {
      return named_symbol(name, [&] { return graph_.solver.data_symbol(name); });
    });
    if (edge.fact.dtype == DType::undefined) edge.fact.dtype = hint.dtype;
    if (!edge.fact.shape) edge.fact.shape = hint.shape;
    // The notes on a node in conflict were written for inputs that it did not get, so its open sizes stay open.
    for (int axis = 0; axis < hint.rank() && hint.rank() == edge.fact.rank(); ++axis) {
      Dim& size = edge.fact.shape.value()[axis];
      if (!size.known() && states_[edge.producer] != State::failed) size = hint.dim(axis);
    }
    note(id, History::Source::hint);
    touch(id);
  }

  void visit(NodeId id) {
    const Node& node = graph_.node(id);
    if (!node.op) states_[id] = State::current;
    if (states_[id] != State::stale) return;
    Watch::current().check();
    for (const ValueId input : node.inputs) resolve(input);
    for (const ValueId output : node.outputs) resolve(output);
    const bool had_shape = !node.outputs.empty() && graph_.fact(node.output()).shape;
    try {
      const std::vector<ValueId> changed = is_enclosed ? infer_node(graph_, id) : infer_checkably(graph_, id);
      for (const ValueId value : changed) touch(value);
      // An unsettled rule may be waiting for what a later rule of the same node has just found.
      states_[id] = changed.empty() || node.settled || !node.subgraphs.empty() ? State::current : State::stale;
    } catch (const Error& error) {
      states_[id] = State::failed;
      problems.push_back(error);
      if (!had_shape) retract_sizes(node);
    }
    if (history_ != nullptr) history_->note_rules(graph_, id, states_[id] == State::failed);
  }

  // What a rule stated before it failed takes one side of the conflict, and would make later nodes fail too.
  void retract_sizes(const Node& node) {
    for (const ValueId output : node.outputs) {
      Fact& fact = graph_.edge(output).fact;
      fact.elements.reset();
      fact.constant = {};
      if (fact.shape) std::ranges::replace_if(*fact.shape, &Dim::is_constant, Dim());
    }
  }

  void note(ValueId id, History::Source source) {
    if (history_ != nullptr) history_->note(graph_, id, source);
  }

  void touch(ValueId id) {
    std::vector<NodeId> neighbours = graph_.consumers(id);
    neighbours.push_back(graph_.edge(id).producer);
    for (const NodeId node : neighbours) {
      if (node != kNoNode && states_[node] == State::current) states_[node] = State::stale;
    }
  }

  void resolve(ValueId id) {
    const int revision = graph_.solver.revision();
    if (id == kNoValue || std::exchange(resolved_at_[id], revision) == revision) return;
    if (graph_.solver.resolve(graph_.edge(id).fact)) touch(id);
  }

  void resolve_all() {
    for (ValueId id = 0; id < graph_.value_count(); ++id) resolve(id);
  }

  Graph& graph_;
  History* history_;
  std::vector<State> states_;
  std::vector<int> resolved_at_;
  std::map<std::string, Dim> symbols_;
  int data_symbols_ = 0;
};

std::vector<Error> complete(Analysis& analysis, Graph& graph) {
  analysis.name_input_sizes();
  analysis.reach_fixed_point();
  analysis.name_unknown_sizes();
  analysis.reach_fixed_point();
  graph.solver.freeze();
  return analysis.problems;
}

void simplify_multiples(Graph& graph) {
  const Multiples multiples(plain_requirements(graph.solver));
  if (multiples.empty()) return;
  const auto simplify = [&](Dim& dim) { dim = multiples.simplify(dim); };
  for (ValueId id = 0; id < graph.value_count(); ++id) {
    Fact& fact = graph.edge(id).fact;
    if (fact.shape) std::ranges::for_each(*fact.shape, simplify);
    if (fact.elements) std::ranges::for_each(*fact.elements, simplify);
  }
}

std::optional<Facts> infer_copy(Graph graph, const Facts& inputs, Graph& enclosing) {
  graph.remove_unused();
  if (!analyze_within(graph, inputs, enclosing).empty()) return std::nullopt;
  for (const Requirement& requirement : graph.solver.requirements()) {
    if (requirement.assumed) enclosing.solver.impose(requirement.condition, [&] { return requirement.origin; }, true);
  }
  Facts outputs;
  for (const Graph::Output& output : graph.outputs()) {
    Fact& fact = outputs.emplace_back(graph.fact(output.value));
    if (fact.dtype == DType::undefined) fact.dtype = graph.edge(output.value).declared.dtype;
  }
  return outputs;
}

}  // namespace

Fact declared_fact(const Declaration& declared, FunctionRef<Dim(const std::string&)> symbol) {
  Fact fact{.kind = declared.kind, .optional = declared.optional, .dtype = declared.dtype};
  if (!declared.shape) return fact;
  Dims& shape = fact.shape.emplace();
  for (const auto& [value, name] : *declared.shape) {
    if (value) {
      shape.emplace_back(*value);
    } else {
      shape.push_back(name.empty() ? Dim() : symbol(name));
    }
  }
  return fact;
}

std::vector<Error> analyze(Graph& graph) {
  Analysis analysis(graph);
  analysis.declare_inputs();
  const std::vector<Error> problems = complete(analysis, graph);
  simplify_multiples(graph);
  return problems;
}

History analyze_with_history(Graph& graph) {
  History history(graph);
  Analysis analysis(graph, &history);
  analysis.declare_inputs();
  complete(analysis, graph);
  return history;
}

std::vector<Error> analyze(Graph& graph, const Facts& inputs) {
  Analysis analysis(graph);
  analysis.import_inputs(inputs);
  return complete(analysis, graph);
}

std::vector<Error> analyze_within(Graph& graph, const Facts& inputs, const Graph& enclosing) {
  graph.solver = Solver(enclosing.solver.end_id());
  graph.subgraph_memo = enclosing.subgraph_memo;
  Analysis analysis(graph);
  analysis.is_enclosed = true;
  for (size_t index = 0; index < inputs.size(); ++index) analysis.adopt(index, inputs[index]);
  analysis.reach_fixed_point();
  return analysis.problems;
}

/// A loop infers its body several times, so without this the time would be exponential in the depth of nesting.
class SubgraphMemo {
 public:
  std::optional<Facts> outputs(const Subgraph& subgraph, Graph& enclosing) {
    std::vector<Entry>& entries = entries_[subgraph.graph];
    Facts inputs = subgraph.inputs;
    auto known = std::ranges::find(entries, inputs, &Entry::inputs);
    if (known == entries.end() && entries.size() >= kMaxEntries) {
      for (Fact& fact : inputs) fact = {.kind = fact.kind, .optional = fact.optional, .dtype = fact.dtype};
      known = std::ranges::find(entries, inputs, &Entry::inputs);
    }
    if (known != entries.end()) return known->outputs;
    entries.push_back({.inputs = inputs, .outputs = infer_copy(*subgraph.graph, inputs, enclosing)});
    return entries.back().outputs;
  }

 private:
  /// Past this many different inputs, a subgraph is inferred from their types alone.
  static constexpr size_t kMaxEntries = 32;

  struct Entry {
    Facts inputs;
    std::optional<Facts> outputs;
  };

  std::map<std::shared_ptr<const Graph>, std::vector<Entry>> entries_;
};

std::optional<Facts> infer_outputs(const Subgraph& subgraph, Graph& enclosing) {
  if (!enclosing.subgraph_memo) enclosing.subgraph_memo = std::make_shared<SubgraphMemo>();
  return enclosing.subgraph_memo->outputs(subgraph, enclosing);
}

}  // namespace tinfer
