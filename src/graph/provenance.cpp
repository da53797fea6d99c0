#include "graph/provenance.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "core/error.hpp"
#include "graph/analysis.hpp"
#include "graph/causes.hpp"
#include "inference/requirements.hpp"

namespace tinfer {
namespace {

/// A longer chain loses its middle.
constexpr int64_t kMaxChainSteps = 12;
/// Each chain may run through the whole graph, so only so many are followed for a size or for a contradiction.
constexpr size_t kMaxChains = 4;
constexpr size_t kMaxExplainedConflicts = 16;

Graph without_facts(Graph graph) {
  for (ValueId id = 0; id < graph.value_count(); ++id) graph.edge(id).fact = {};
  graph.solver = Solver();
  graph.symbol_sources.clear();
  graph.subgraph_memo.reset();
  return graph;
}

class Provenance {
 public:
  using Kind = Aspect::Kind;
  using Steps = std::vector<Reason::Step>;

  explicit Provenance(const Graph& graph)
      : graph_(without_facts(graph)),
        history_(analyze_with_history(graph_)),
        multiples_(plain_requirements(graph_.solver)),
        causes_(graph_, history_) {}

  Reason reason_for(const Aspect& aspect) {
    Reason reason{.subject = subject_of(aspect), .value = text_of(aspect)};
    branches_ = {aspect};
    seen_.clear();
    told_symbols_.clear();
    for (size_t index = 0, followed = 0; index < branches_.size() && followed < kMaxChains; ++index) {
      const Aspect start = branches_[index];
      if (index > 0 && !has_untold_symbol(start)) continue;
      Steps chain = follow(start);
      if (chain.empty()) continue;
      if (followed++ > 0) chain[0].text = format("and {}: {}", with_value(start), chain[0].text);
      reason.chain.insert(reason.chain.end(), chain.begin(), chain.end());
    }
    return reason;
  }

  /// Indented lines on the facts that clash at a node.
  std::string describe_conflict(NodeId id) {
    std::string text;
    Causes::Aspects clashing = causes_.of_conflict(id);
    clashing.resize(std::min(clashing.size(), kMaxChains));
    for (const Aspect& aspect : clashing) {
      text += format("\n  {} is {}", name_of(aspect), text_of(aspect));
      for (const Reason::Step& step : reason_for(aspect).chain) text += "\n    " + step.text;
    }
    return text;
  }

  const Graph& graph() const { return graph_; }
  const History& history() const { return history_; }

 private:
  /// Nodes in a row that only hand a fact on.
  struct Run {
    int64_t count = 0;
    NodeId nearest = kNoNode;
    NodeId farthest = kNoNode;
    bool backwards = false;
    Aspect source;
  };

  Dim value_of(const Aspect& aspect) const { return multiples_.simplify(aspect.in(graph_.fact(aspect.value))); }

  static std::string subject_of(const Aspect& aspect) {
    switch (aspect.kind) {
      case Kind::contents: return "value";
      case Kind::element: return format("element {}", aspect.index);
      case Kind::size: return format("axis {}", aspect.index);
      case Kind::rank: return "rank";
      default: return "dtype";
    }
  }

  std::string name_of(ValueId id) const {
    const Edge& edge = graph_.edge(id);
    const Node* node = graph_.producer(id);
    if (!edge.name.empty() || node == nullptr) return format("'{}'", edge.name);
    return format("a {} within '{}'", node->inputs.empty() ? "constant" : "result", node->name);
  }

  std::string name_of(const Aspect& aspect) const {
    const bool is_numbered = aspect.kind == Kind::size || aspect.kind == Kind::element;
    return format("{}{} of {}", is_numbered ? "" : "the ", subject_of(aspect), name_of(aspect.value));
  }

  std::string text_of(const Aspect& aspect) const {
    const Fact& fact = graph_.fact(aspect.value);
    if (aspect.kind == Kind::contents) return fact.elements ? to_string(*fact.elements) : to_string(fact);
    return aspect.kind == Kind::dtype && value_of(aspect).known() ? format("{}", fact.dtype)
                                                                  : to_string(value_of(aspect));
  }

  std::string with_value(const Aspect& aspect) const { return format("{} ({})", name_of(aspect), text_of(aspect)); }

  bool has_untold_symbol(const Aspect& aspect) const {
    bool untold = false;
    value_of(aspect).for_each_symbol([&](const Symbol& symbol) { untold |= !told_symbols_.contains(symbol.id); });
    return untold;
  }

  Steps follow(const Aspect& start) {
    for (std::optional at = start; at && seen_.insert(*at).second;) {
      const History::Event* event = history_.find(*at);
      if (event == nullptr) {
        at = step_from_unknown(*at);
      } else {
        at = event->source == History::Source::rule ? step_from_rule(*event) : step_from_root(*event);
      }
    }
    end_run();
    if (const int64_t excess = std::ssize(steps_) - kMaxChainSteps; excess > 1) {
      const auto middle = steps_.begin() + kMaxChainSteps / 2;
      *middle = {.kind = "omitted", .text = format("... {} more steps ...", excess)};
      steps_.erase(middle + 1, middle + excess);
    }
    return std::exchange(steps_, {});
  }

  void say(std::string kind, NodeId node, std::string text) {
    end_run();
    steps_.push_back({std::move(kind), node == kNoNode ? "" : graph_.node(node).name, std::move(text)});
  }

  Aspect pass(const Aspect& result, NodeId node, const Aspect& source) {
    const bool backwards = graph_.edge(result.value).producer != node;
    if (backwards != run_.backwards) end_run();
    run_ = {run_.count + 1, run_.count == 0 ? node : run_.nearest, node, backwards, source};
    return source;
  }

  void end_run() {
    const Run run = std::exchange(run_, {});
    if (run.count == 0) return;
    const Node& nearest = graph_.node(run.nearest);
    const std::string way = run.count == 1
                                ? to_string(nearest)
                                : format("{} nodes, from {} to {}", run.count, nearest, graph_.node(run.farthest));
    const std::string_view relation = value_of(run.source).known() ? "same as" : "unknown like";
    steps_.push_back(
        {"passed", nearest.name,
         format("{} {}, {}through {}", relation, name_of(run.source), run.backwards ? "backwards " : "", way)});
  }

  /// Says what the causes are, and returns the one to go on with: one that varies, if any does.
  std::optional<Aspect> take_causes(std::string kind, NodeId node, const std::string& text, Causes::Aspects causes) {
    std::ranges::stable_sort(causes, {}, [&](const Aspect& cause) {
      return std::pair(value_of(cause).is_constant(), graph_.is_fixed(cause.value));
    });
    std::vector<std::string> names;
    for (const Aspect& cause : causes) {
      if (names.size() <= kMaxChains) names.push_back(names.size() < kMaxChains ? with_value(cause) : "more");
      if (&cause != causes.data() && !value_of(cause).is_constant()) branches_.push_back(cause);
    }
    say(std::move(kind), node, causes.empty() ? text : format("{} from {}", text, join(names, " and ")));
    return causes.empty() ? std::nullopt : std::optional(causes[0]);
  }

  std::optional<Aspect> step_from_rule(const History::Event& event) {
    const Node& node = graph_.node(event.node);
    const Aspect& result = event.aspect;
    if (node.inputs.empty() && graph_.is_fixed(result.value)) {
      say("constant", event.node, format("{} is a constant {}", name_of(result.value), graph_.fact(result.value)));
      return std::nullopt;
    }
    const Causes::Aspects causes = causes_.of(event);
    if (causes.empty()) {
      const std::string_view how = node.subgraphs.empty() ? "its definition and attributes" : "its subgraphs";
      say("attribute", event.node, format("{} makes {} {}, by {}", node, name_of(result), text_of(result), how));
      return std::nullopt;
    }
    const auto is_same = [&](const Aspect& cause) {
      const bool is_alike = cause.kind == result.kind || std::max(cause.kind, result.kind) == Kind::size;
      return is_alike && text_of(cause) == text_of(result);
    };
    // Of equal sizes, as at a residual connection, the earliest has the shortest way back.
    if (std::ranges::all_of(causes, is_same))
      return pass(result, event.node, std::ranges::min(causes, {}, &Aspect::value));
    return take_causes("computed", event.node, format("{} gets {}", node, text_of(result)), causes);
  }

  std::optional<Aspect> step_from_root(const History::Event& event) {
    const Aspect& aspect = event.aspect;
    const Symbol* symbol = event.stated.as_symbol();
    const std::string stated = symbol != nullptr ? symbol->name : text_of(aspect);
    if (event.source == History::Source::declaration) {
      say("declared", kNoNode,
          format("input {} declares {}{} as {}", name_of(aspect.value), aspect.kind == Kind::size ? "" : "its ",
                 subject_of(aspect), stated));
    } else if (event.source == History::Source::hint) {
      say("hint", event.node, format("{}, but the file notes {} as {}", obstacle(event.node), name_of(aspect), stated));
    } else if (event.node == kNoNode) {
      say("declared", kNoNode,
          format("input {} leaves {} open, so it is named {}", name_of(aspect.value), subject_of(aspect), stated));
    } else {
      say(is_analysable(event.node) ? "data" : "unknown", event.node,
          format("{}, so {} is named {}", obstacle(event.node), name_of(aspect), stated));
    }
    if (symbol == nullptr) return std::nullopt;
    told_symbols_.insert(symbol->id);
    const auto merge = history_.merges.find(symbol->id);
    if (merge == history_.merges.end()) return std::nullopt;
    const NodeId node = merge->second.node;
    return take_causes("merged", node, format("{} finds {} == {}", graph_.node(node), stated, text_of(aspect)),
                       causes_.of(merge->second));
  }

  std::optional<Aspect> step_from_unknown(const Aspect& aspect) {
    const NodeId id = graph_.edge(aspect.value).producer;
    if (id == kNoNode) {
      say("unknown", id, format("input {} does not declare it, and no node settles it", name_of(aspect.value)));
      return std::nullopt;
    }
    for (const ValueId input : graph_.node(id).inputs) {
      const Aspect source{.kind = aspect.kind, .value = input};
      const bool is_open = input != kNoValue && aspect.kind >= Kind::rank && !value_of(source).known();
      if (is_open && is_analysable(id)) return pass(aspect, id, source);
    }
    say("unknown", id, obstacle(id));
    return std::nullopt;
  }

  bool is_analysable(NodeId id) const { return graph_.node(id).op->has_rules() && !history_.conflicts.contains(id); }

  /// Why a node's rules leave something about its outputs open.
  std::string obstacle(NodeId id) const {
    const Node& node = graph_.node(id);
    if (!is_analysable(id))
      return format("{} {}", node, graph_.node(id).op->has_rules() ? "has a conflict" : "is not supported");
    if (!node.subgraphs.empty()) return format("{} depends on how its subgraphs run", node);
    ValueId data = kNoValue;
    for (const ValueId input : node.inputs) {
      if (input == kNoValue || graph_.is_fixed(input)) continue;
      const Fact& fact = graph_.fact(input);
      if (fact.is_tensor() && !fact.shape)
        return format("{} needs the rank of {}, which is unknown", node, name_of(input));
      const bool is_open = !fact.elements || !std::ranges::all_of(*fact.elements, &Dim::known);
      // Where there is a short list beside the data, that is what sets the shape.
      if (is_open && (data == kNoValue || (fact.rank() <= 1 && fact.static_shape()))) data = input;
    }
    return format("{} depends on the data in {}", node, data == kNoValue ? "its inputs" : name_of(data));
  }

  Graph graph_;
  History history_;
  Multiples multiples_;
  Causes causes_;

  // The state of the reason that is being told.
  Steps steps_;
  Run run_;
  std::vector<Aspect> branches_;
  std::set<Aspect> seen_;
  std::set<int> told_symbols_;
};

}  // namespace

std::vector<Reason> explain_value(const Graph& graph, ValueId id) {
  Provenance provenance(graph);
  std::vector<Reason> reasons{provenance.reason_for({Aspect::Kind::dtype, id}),
                              provenance.reason_for({Aspect::Kind::rank, id})};
  for (int axis = 0; axis < provenance.graph().fact(id).rank(); ++axis) {
    reasons.push_back(provenance.reason_for({Aspect::Kind::size, id, axis}));
  }
  return reasons;
}

std::vector<Error> analyze_and_explain(Graph& graph) {
  std::vector<Error> problems = analyze(graph);
  if (problems.empty()) return problems;
  // The second analysis meets the same contradictions in the same order.
  Provenance provenance(graph);
  std::map<int, NodeId> by_time;
  for (const auto& [node, time] : provenance.history().conflicts) by_time.emplace(time, node);
  size_t index = 0;
  for (const auto& [time, node] : by_time) {
    if (index == std::min(problems.size(), kMaxExplainedConflicts)) break;
    Error& problem = problems[index++];
    problem = {problem.code(), problem.what() + provenance.describe_conflict(node)};
  }
  return problems;
}

}  // namespace tinfer
