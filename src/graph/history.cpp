#include "graph/history.hpp"

#include <algorithm>
#include <set>
#include <utility>

namespace tinfer {

Dim Aspect::in(const Fact& fact) const {
  switch (kind) {
    case Kind::contents: return fact.constant.defined() ? Dim(0) : Dim();
    case Kind::element: return fact.elements && index < std::ssize(*fact.elements) ? (*fact.elements)[index] : Dim();
    case Kind::size: return fact.dim(index);
    case Kind::rank: return fact.shape ? Dim(fact.rank()) : Dim();
    default: return fact.dtype == DType::undefined ? Dim() : Dim(static_cast<int64_t>(fact.dtype));
  }
}

std::vector<ValueId> values_of(const Node& node) {
  std::vector<ValueId> values;
  std::set<ValueId> seen{kNoValue};
  for (const auto* ids : {&node.inputs, &node.outputs}) {
    for (const ValueId id : *ids) {
      if (seen.insert(id).second) values.push_back(id);
    }
  }
  return values;
}

const History::Event* History::find(const Aspect& aspect) const {
  const std::vector<Event>& events = events_[aspect.value];
  const auto event = std::ranges::find(events, aspect, &Event::aspect);
  return event == events.end() ? nullptr : &*event;
}

void History::add_new(const Fact& fact, ValueId id, Source source, NodeId node) {
  const auto add = [&](Aspect::Kind kind, int64_t count) {
    for (int index = 0; index < count; ++index) {
      const Aspect aspect{.kind = kind, .value = id, .index = index};
      const Dim stated = aspect.in(fact);
      if (stated.known() && find(aspect) == nullptr) events_[id].push_back({aspect, source, node, time_, stated});
    }
  };
  add(Aspect::Kind::dtype, 1);
  add(Aspect::Kind::rank, 1);
  add(Aspect::Kind::size, fact.rank());
  add(Aspect::Kind::element, fact.elements ? std::ssize(*fact.elements) : 0);
  add(Aspect::Kind::contents, 1);
}

void History::note(const Graph& graph, ValueId id, Source source) {
  ++time_;
  add_new(graph.fact(id), id, source, graph.edge(id).producer);
}

void History::note_rules(Graph& graph, NodeId id, bool failed) {
  ++time_;
  if (failed) conflicts.emplace(id, time_);
  const std::vector<ValueId> values = values_of(graph.node(id));
  for (const ValueId value : values) add_new(graph.fact(value), value, Source::rule, id);
  if (std::exchange(revision_, graph.solver.revision()) == graph.solver.revision()) return;
  for (const ValueId value : values) {
    for (const Event& event : events_[value]) {
      event.aspect.in(graph.fact(value)).for_each_symbol([&](const Symbol& symbol) {
        const Dim meaning = graph.solver.resolve(Dim(symbol));
        if (meaning.as_symbol() != nullptr && meaning.as_symbol()->id == symbol.id) return;
        merges.try_emplace(symbol.id, Event{event.aspect, Source::rule, id, time_, Dim(symbol)});
      });
    }
  }
}

}  // namespace tinfer
