// How much memory the values of a graph need, from their shapes.
#pragma once

#include <vector>

#include "graph/graph.hpp"

namespace tinfer {

/// The most bytes of inputs and results that are alive at once while the nodes run in `order`; unknown if a shape is.
/// Over symbols, it is the maximum over the nodes that need the most at a few sample sizes, so a lower bound.
Dim peak_bytes(const Graph& graph, const std::vector<NodeId>& order);

}  // namespace tinfer
