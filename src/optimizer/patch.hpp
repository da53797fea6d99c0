// The one way to change an analysed graph.
#pragma once

#include <string>
#include <vector>

#include "graph/graph.hpp"
#include "ops/registry.hpp"

namespace tinfer {

/// Builds new nodes beside the old ones, and then moves uses over to them. Each new node is checked by its rules, and
/// each replacement against the facts of what it replaces. Whatever is left unused, old or new, goes when the patch
/// ends, so a rewrite may give up half way. Nodes on fixed values cost nothing in a run: they are computed at load.
class Patch {
 public:
  /// New nodes are called `name`.
  Patch(Graph& graph, std::string name) : graph_(graph), name_(std::move(name)) {}
  Patch(const Patch&) = delete;
  Patch& operator=(const Patch&) = delete;
  ~Patch();

  const Graph& graph() const { return graph_; }
  const Fact& fact(ValueId id) const { return graph_.fact(id); }

  const Node& add_node(OpPtr op, std::vector<ValueId> inputs, int output_count, std::vector<Subgraph> subgraphs = {});
  ValueId add(OpPtr op, std::vector<ValueId> inputs) { return add_node(std::move(op), std::move(inputs), 1).output(); }
  ValueId add(std::string_view op, std::vector<ValueId> inputs, const Attributes& attributes = {});

  ValueId constant(const Tensor& tensor);
  /// An int64 vector, such as a shape. Each size must be plannable (`graph().solver.is_plannable`).
  ValueId sizes(const Dims& dims);
  /// `x` in a shape whose sizes are plannable, and mean themselves.
  ValueId reshape(ValueId x, const Dims& shape);
  /// `x` itself, if it has that dtype.
  ValueId cast(ValueId x, DType dtype);

  /// Makes all users of `old_value` use `new_value`, which must not depend on it.
  void replace(ValueId old_value, ValueId new_value);
  /// Replaces all the outputs of `node` by those of a new one.
  void replace_node(const Node& node, OpPtr op, std::vector<ValueId> inputs);

 private:
  Graph& graph_;
  std::string name_;
  std::vector<NodeId> maybe_unused_;
};

}  // namespace tinfer
