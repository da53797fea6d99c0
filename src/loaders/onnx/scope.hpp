// The names that the nodes of a graph, subgraph or function can read.
#pragma once

#include <string_view>
#include <unordered_map>

#include "loaders/builder.hpp"

namespace tinfer {

/// The values of an enclosing graph that any subgraph of one node reads.
struct Captures {
  ValueIds values;
  std::unordered_map<ValueId, size_t> positions;
};

/// It keeps views of the names that it is given.
class Scope {
 public:
  /// The scope of a model, or of a function inlined into `graph`.
  explicit Scope(Graph& graph) : graph_(graph) {}

  /// The scope of a subgraph. Its own inputs must be added before any name is looked up.
  Scope(Graph& graph, Scope& outer, Captures& captures) : graph_(graph), outer_(&outer), captures_(&captures) {}

  Graph& graph() const { return graph_; }

  /// Throws if this scope already has the name.
  void define(std::string_view name, ValueId value);

  /// kNoValue unless this scope itself has the name.
  ValueId find_local(std::string_view name) const;

  /// The value of that name, captured from an enclosing scope if need be. Throws if there is none.
  ValueId resolve(std::string_view name);

  /// Gives the subgraph an input for each capture, since those of its siblings count too.
  void add_captured_inputs();

 private:
  ValueId capture(ValueId outer_value);

  Graph& graph_;
  Scope* outer_ = nullptr;
  Captures* captures_ = nullptr;
  std::unordered_map<std::string_view, ValueId> values_;
  std::unordered_map<std::string_view, ValueId> captured_by_name_;
  ValueIds captured_inputs_;
};

}  // namespace tinfer
