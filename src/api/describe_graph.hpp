// An analysed graph in the terms of the public interface.
#pragma once

#include "loaders/load.hpp"
#include "tinfer/inspect.hpp"

namespace tinfer {

Dimension describe(const Dim& dim);
ValueInfo describe(std::string name, const Fact& fact);
std::vector<std::string> describe(const std::vector<Requirement>& requirements);
std::vector<ValueInfo> describe_inputs(const Graph& graph);
std::vector<ValueInfo> describe_outputs(const Graph& graph);

/// Fills in the graph and its totals. With `sources`, the nodes are those of the file; without, those that a finished
/// graph runs.
void describe_graph(const Graph& graph, const SourceNodes* sources, Inspection& inspection);

}  // namespace tinfer
