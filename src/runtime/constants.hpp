// Reads, folds and packs weights: everything in a graph that is the same on every run.
#pragma once

#include <vector>

#include "graph/graph.hpp"

namespace tinfer {

/// The fixed values that a run reads, indexed by ValueId; all others are none. `order` is `graph.order()`.
std::vector<Value> compute_constants(const Graph& graph, const std::vector<NodeId>& order, ThreadPool& pool);

}  // namespace tinfer
