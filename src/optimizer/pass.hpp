#pragma once

#include <string_view>

#include "optimizer/patch.hpp"

namespace tinfer {

/// Looks at one node and, if it ends the pattern that it knows, replaces the node's outputs through the patch.
using Rewrite = void (*)(Patch& patch, const Node& node);

/// Offers each node to `rewrite` once, producers first, so that a rewrite sees the results of earlier ones.
void rewrite_each_node(Graph& graph, FunctionRef<void(Patch&, const Node&)> rewrite);

/// A named step of the optimizer. It keeps the answer, NaN and infinity included, unless a lower precision is asked
/// for.
struct Pass {
  std::string_view name;
  void (*run)(Graph& graph);
};

template <Rewrite kRewrite>
void each_node(Graph& graph) {
  rewrite_each_node(graph, [](Patch& patch, const Node& node) { kRewrite(patch, node); });
}

}  // namespace tinfer
