// One step of analysis: all that can be learnt from one node.
#pragma once

#include <vector>

#include "graph/graph.hpp"

namespace tinfer {

/// Runs a node's rules, computes its outputs if they are small and follow from what is known, and sets
/// `Node::settled`. Returns the values whose facts grew. A contradiction throws, naming the node and its inputs.
std::vector<ValueId> infer_node(Graph& graph, NodeId id);

}  // namespace tinfer
