#pragma once

#include <span>
#include <string>
#include <vector>

#include "graph/graph.hpp"

namespace tinfer {

std::vector<std::string> pass_names();

/// Rewrites an analysed graph into one that gives the same answers faster, leaving out the passes in `skipped`.
void optimize(Graph& graph, std::span<const std::string> skipped = {});

}  // namespace tinfer
