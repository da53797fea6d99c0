// A record of which node taught analysis what. It is kept only when somebody asks why.
#pragma once

#include <compare>
#include <map>
#include <vector>

#include "graph/graph.hpp"

namespace tinfer {

/// One thing that can be known of a value.
struct Aspect {
  /// `contents` is the whole of a constant. Each kind presupposes those after it.
  enum class Kind : uint8_t { contents, element, size, rank, dtype };

  Kind kind = Kind::dtype;
  ValueId value = kNoValue;
  int index = 0;  ///< The axis or the element.

  auto operator<=>(const Aspect&) const = default;

  /// What `fact` says of it, or unknown. A dtype reads as its number, and known contents as 0.
  Dim in(const Fact& fact) const;
};

class History {
 public:
  enum class Source : uint8_t {
    declaration,
    rule,
    hint,    ///< The exporter's note on the output of a node that cannot be analysed.
    naming,  ///< Nothing told the size, so it was given a symbol.
  };

  struct Event {
    Aspect aspect;
    Source source = Source::rule;
    NodeId node = kNoNode;
    int time = 0;
    Dim stated;  ///< As it read then, before any symbol in it was merged.
  };

  explicit History(const Graph& graph) : events_(graph.value_count()) {}

  /// Records whatever is new in the fact of a value.
  void note(const Graph& graph, ValueId id, Source source);
  /// Records what a run of a node's rules found: new facts, and symbols that turned out to be something else.
  void note_rules(Graph& graph, NodeId id, bool failed);

  const std::vector<Event>& events(ValueId id) const { return events_[id]; }
  const Event* find(const Aspect& aspect) const;

  /// By a symbol's id, the rule that fixed it or merged it with others, and a size of that node which had it.
  std::map<int, Event> merges;
  /// When each node met a contradiction.
  std::map<NodeId, int> conflicts;

 private:
  void add_new(const Fact& fact, ValueId id, Source source, NodeId node);

  std::vector<std::vector<Event>> events_;
  int time_ = 0;
  int revision_ = 0;
};

/// The inputs and outputs of a node, each once.
std::vector<ValueId> values_of(const Node& node);

}  // namespace tinfer
