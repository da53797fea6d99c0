// The nodes whose stated shapes rest on an assumption, kept so that inputs which break one never get a wrong answer.
#pragma once

#include <span>
#include <vector>

#include "graph/graph.hpp"
#include "inference/requirements.hpp"

namespace tinfer {

/// As `infer_node`, but for a node that would assume something of a size that depends on data. No run could check that
/// before it relied on it, so the rules do not get to see such sizes.
std::vector<ValueId> infer_checkably(Graph& graph, NodeId id);

class Assumptions {
 public:
  /// Finds them in an analysed graph that has not been rewritten.
  explicit Assumptions(const Graph& graph);

  /// Calls `rewrite`, and notes which of the nodes it may have relied on.
  void watch(Graph& graph, FunctionRef<void()> rewrite);

  /// Whether the graph's facts are right for these sizes of the inputs. They often are even where an assumption is
  /// broken: a 0 in a Reshape copies a size that is usually 0 too. Throws if a rewrite relied on a fact that is wrong.
  /// For sizes that break a requirement, which the caller checks, `true` only means that nothing else can be tried.
  bool facts_hold(std::span<const int64_t> symbol_values) const;

 private:
  struct Item {
    NodeId id = kNoNode;
    Node node;
    std::vector<Edge> inputs;
    Facts outputs;
    std::vector<Condition> conditions;
    bool relied_on = false;
  };

  bool fits_symbols(std::span<const int64_t> symbol_values) const;
  bool is_right(const Item& item, std::span<const int64_t> symbol_values) const;

  std::vector<Item> items_;
  std::vector<std::pair<int, Dim>> meanings_;  // What each input symbol was found to be, with its bounds.
  Multiples multiples_;
  int symbol_count_;
  bool rewritten_ = false;
};

}  // namespace tinfer
