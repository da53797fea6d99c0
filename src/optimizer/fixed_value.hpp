// For rewrites that are right only for some values of the weights.
#pragma once

#include "graph/graph.hpp"

namespace tinfer {

/// A fixed value, read from its file or computed if need be. Undefined if it is not fixed or takes many steps.
Tensor compute_fixed_value(const Graph& graph, ValueId value);

/// Whether multiplying the weights by `factor`, rather than the sums, leaves NaN and infinity where they were.
bool can_scale_weights_by(double factor);

}  // namespace tinfer
