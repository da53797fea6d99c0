// Why a fact is what it is, in words. It analyses a copy of the graph again, so it costs nothing until it is asked.
#pragma once

#include <vector>

#include "graph/graph.hpp"
#include "tinfer/explain.hpp"

namespace tinfer {

/// The reasons for the dtype, the rank and each size of a value.
std::vector<Reason> explain_value(const Graph& graph, ValueId id);

/// Does as `analyze`, and adds to each contradiction the facts that clash and where they come from.
std::vector<Error> analyze_and_explain(Graph& graph);

}  // namespace tinfer
