// The nodes whose stated shapes rest on an assumption, kept so that inputs which break one never get a wrong answer.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "graph/graph.hpp"

namespace tinfer {

class Assumptions {
 public:
  /// Finds them in an analysed graph that has not been rewritten.
  explicit Assumptions(const Graph& graph);

  /// Calls `rewrite`, and notes which of the nodes it may have relied on.
  void watch(const Graph& graph, FunctionRef<void()> rewrite);

  /// Whether the graph's facts are right for these sizes of the inputs. They often are even where an assumption is
  /// broken: a 0 in a Reshape copies a size that is usually 0 too. Throws if a rewrite relied on a fact that is wrong.
  bool facts_hold(std::span<const int64_t> symbol_values, bool requirements_hold) const;

 private:
  struct Item {
    NodeId id = kNoNode;
    Node node;
    std::vector<Edge> inputs;
    Facts outputs;
    std::vector<Condition> conditions;
    bool relied_on = false;
  };

  bool is_right(const Item& item, std::span<const int64_t> symbol_values) const;

  std::vector<Item> items_;
  int symbol_count_;
  bool rewritten_ = false;
};

}  // namespace tinfer
