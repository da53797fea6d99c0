#pragma once

#include <vector>

#include "graph/graph.hpp"

namespace tinfer {

/// The size of a tensor whose shape is known; 0 for anything else, and for strings.
size_t static_bytes(const Fact& fact);

/// Throws if evaluating `nodes` would be past the limits on folding. `kept` marks the values that the model then holds.
void check_folding_cost(const Graph& graph, const std::vector<NodeId>& nodes, const std::vector<bool>& kept);

}  // namespace tinfer
