#pragma once

#include <span>
#include <string>
#include <vector>

#include "graph/graph.hpp"
#include "tinfer/precision.hpp"

namespace tinfer {

std::vector<std::string> pass_names();

/// Rewrites an analysed graph into one that gives the same answers faster, leaving out the passes in `unwanted`.
/// The precision must be available.
void optimize(Graph& graph, std::span<const std::string> unwanted = {},
              std::span<const std::shared_ptr<const Backend>> backends = {}, Precision precision = Precision::f32);

/// Gives each node that the backend accepts an operator that calls it.
void offer_to_backend(Graph& graph, const std::shared_ptr<const Backend>& backend);

}  // namespace tinfer
