#include "graph/causes.hpp"

#include <algorithm>

#include "graph/infer_node.hpp"

namespace tinfer {
namespace {

using AspectKind = Aspect::Kind;

/// Withholding facts one by one takes quadratic time, so a node with more than this many is not tried.
constexpr size_t kMaxWithheld = 512;

/// Those of `known` that `suffice` cannot do without, among the ones that are `in_question`.
Causes::Aspects needed_of(Causes::Aspects known, FunctionRef<bool(const Aspect&)> in_question,
                          FunctionRef<bool(const Causes::Aspects&)> suffice) {
  // Details go before what they presuppose, and later operands before the first.
  std::ranges::reverse(known);
  std::ranges::stable_sort(known, {}, &Aspect::kind);
  Causes::Aspects needed;
  for (const Aspect& aspect : Causes::Aspects(known)) {
    if (!in_question(aspect)) continue;
    std::erase(known, aspect);
    if (suffice(known)) continue;
    known.push_back(aspect);
    needed.insert(needed.begin(), aspect);
  }
  return needed;
}

}  // namespace

Causes::Causes(const Graph& graph, const History& history)
    : graph_(graph), history_(history), trial_(graph), marker_(Symbol{.id = graph.solver.end_id(), .name = "marker"}) {
  trial_.solver = Solver(graph.solver.end_id() + 1);
}

Causes::Aspects Causes::known_before(NodeId id, int time) const {
  Aspects known;
  for (const ValueId value : values_of(graph_.node(id))) {
    // A constant of the model counts as a whole, and a computed list of sizes element by element.
    const Fact& fact = graph_.fact(value);
    const bool is_whole = fact.constant.defined() && (graph_.is_fixed(value) || !fact.elements);
    for (const History::Event& event : history_.events(value)) {
      const AspectKind skipped = is_whole ? AspectKind::element : AspectKind::contents;
      if (event.time < time && event.aspect.kind != skipped) known.push_back(event.aspect);
    }
  }
  return known;
}

void Causes::set_facts(NodeId id, const Aspects& known) {
  const std::vector<ValueId> values = values_of(graph_.node(id));
  for (const ValueId value : values) {
    trial_.edge(value).fact = {.kind = graph_.fact(value).kind, .optional = graph_.fact(value).optional};
  }
  for (const auto& [kind, value, index] : known) {
    const Fact& full = graph_.fact(value);
    Fact& fact = trial_.edge(value).fact;
    if (kind == AspectKind::dtype) {
      fact.dtype = full.dtype;
    } else if (kind == AspectKind::contents) {
      fact = full;
    } else if (kind == AspectKind::element && full.elements) {
      fact.shape = full.shape;
      if (!fact.elements) fact.elements = Dims(full.elements->size());
      (*fact.elements)[index] = (*full.elements)[index];
      if (full.constant.defined() && fact.elements == full.elements) fact = full;
    } else if (full.shape) {
      if (!fact.shape) fact.shape = Dims(full.rank());
      if (kind == AspectKind::size) (*fact.shape)[index] = full.dim(index);
    }
  }
}

bool Causes::run_rules(NodeId id) {
  try {
    // An unsettled rule may be waiting for what a later rule has just found.
    if (!infer_node(trial_, id).empty() && !trial_.node(id).settled) infer_node(trial_, id);
    return true;
  } catch (const Error&) {
    return false;
  }
}

Dim Causes::derive(const History::Event& event, const Aspects& known) {
  set_facts(event.node, known);
  run_rules(event.node);
  return event.aspect.in(trial_.fact(event.aspect.value));
}

// Equal sizes may be a coincidence, so the source is changed, to see whether the result follows it.
bool Causes::only_passes(const History::Event& event, const Aspects& known, const Aspect& source) {
  if (source.kind >= AspectKind::rank) return derive(event, {source}) == value_of(source);
  set_facts(event.node, known);
  Fact& fact = trial_.edge(source.value).fact;
  fact.constant = {};
  if (source.kind == AspectKind::size) fact.elements.reset();
  (source.kind == AspectKind::size ? fact.shape : fact.elements).value()[source.index] = marker_;
  run_rules(event.node);
  return event.aspect.in(trial_.fact(event.aspect.value)) == marker_;
}

Causes::Aspects Causes::of(const History::Event& event) {
  const Aspect& result = event.aspect;
  const bool is_merge = history_.find(result) != &event;
  const auto is_size = [](const Aspect& a) { return a.kind == AspectKind::size || a.kind == AspectKind::element; };
  Aspects known = known_before(event.node, event.time);
  if (is_merge) {
    std::erase_if(known, [&](const Aspect& a) { return a == result || history_.find(a)->stated == event.stated; });
  }
  Aspects equals = known;
  std::erase_if(equals, [&](const Aspect& a) {
    const bool is_alike = is_size(result) ? is_size(a) : a.kind == result.kind && a.kind != AspectKind::contents;
    return !is_alike || value_of(a) != value_of(result);
  });

  if (graph_.node(event.node).subgraphs.empty() && known.size() <= kMaxWithheld) {
    for (const Aspect& source : equals) {
      if (only_passes(event, known, source)) return {source};
    }
    if (const Dim found = derive(event, known); found.known()) {
      // Types and ranks are taken for granted where a size is asked about, and so is the length of a list of sizes.
      const auto in_question = [&](const Aspect& a) {
        if (result.kind < AspectKind::size && a.kind == AspectKind::size) return !graph_.fact(a.value).elements;
        return a.kind <= std::max(result.kind, AspectKind::size);
      };
      return needed_of(known, in_question, [&](const Aspects& fewer) { return derive(event, fewer) == found; });
    }
  }
  // Without a trial, only a symbol is good evidence of where a size came from.
  if (equals.empty() || (!is_merge && value_of(result).is_constant())) return {};
  return {equals[0]};
}

Causes::Aspects Causes::of_conflict(NodeId id) {
  const auto clash = [&](const Aspects& known) {
    set_facts(id, known);
    return !run_rules(id);
  };
  const Aspects known = known_before(id, history_.conflicts.at(id));
  if (!graph_.node(id).subgraphs.empty() || known.size() > kMaxWithheld || !clash(known)) return {};
  return needed_of(known, [](const Aspect&) { return true; }, clash);
}

}  // namespace tinfer
