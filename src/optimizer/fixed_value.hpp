// For rewrites that are right only for some values of the weights.
#pragma once

#include "graph/graph.hpp"

namespace tinfer {

/// A fixed value, read from its file or computed if need be. Undefined if it is not fixed or takes many steps.
Tensor compute_fixed_value(const Graph& graph, ValueId value);

/// A number for each of `columns`, if `value` is fixed, has at most `most_axes`, and varies along its last axis only.
std::optional<std::vector<float>> fixed_per_column(const Graph& graph, ValueId value, int64_t columns, int most_axes);

/// Whether multiplying the weights by `factor`, rather than the sums, leaves NaN and infinity where they were.
bool can_scale_weights_by(double factor);

/// Whether `value` is fixed, and has no NaN or infinity. Only then may a product with it be multiplied out.
bool is_fixed_and_finite(const Graph& graph, ValueId value);

/// The same for the factors of a batch normalisation.
bool has_finite_factors(const Graph& graph, const Node& norm, double epsilon);

}  // namespace tinfer
