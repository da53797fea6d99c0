#pragma once

#include <optional>

#include "graph/graph.hpp"
#include "kernels/activation.hpp"

namespace tinfer {

/// What `node` does to its first input, if the epilogue of a kernel can do the same.
std::optional<kernels::Activation> activation_of(const Graph& graph, const Node& node);

}  // namespace tinfer
