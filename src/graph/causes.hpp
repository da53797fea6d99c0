// Which facts a rule drew on. Rules do not say, so they are run again with facts withheld, to see which they miss.
#pragma once

#include <optional>
#include <vector>

#include "graph/history.hpp"

namespace tinfer {

class Causes {
 public:
  using Aspects = std::vector<Aspect>;

  /// `graph` has the facts that `history` led to. Both must outlive this.
  Causes(const Graph& graph, const History& history);

  /// Earlier facts of the event's node that are enough for what it found, and of which none can be left out.
  Aspects of(const History::Event& event);

  /// The same for the contradiction that a node met.
  Aspects of_conflict(NodeId id);

 private:
  Aspects known_before(NodeId id, int time) const;
  Dim value_of(const Aspect& aspect) const { return aspect.in(graph_.fact(aspect.value)); }
  void set_facts(NodeId id, const Aspects& known);
  bool run_rules(NodeId id);
  Dim derive(const History::Event& event, const Aspects& known);
  bool only_passes(const History::Event& event, const Aspects& known, const Aspect& source);

  const Graph& graph_;
  const History& history_;
  Graph trial_;
  Dim marker_;  // A size that is in no fact.
};

}  // namespace tinfer
