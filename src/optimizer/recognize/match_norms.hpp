// The ways in which exporters spell out the arithmetic of a normalisation.
#pragma once

#include <array>
#include <optional>

#include "graph/graph.hpp"

namespace tinfer {

/// `x` over the root of `epsilon` plus its mean square, along the axes from `axis` on.
struct Standardisation {
  ValueId x;
  int axis;
  bool centred;  ///< Whether its mean is taken from it first.
  float epsilon;
};

/// TensorFlow's form: `x * factor + (bias - mean * factor)`, where `factor` is `scale / sqrt(radicand)`.
struct MultiplyAddForm {
  ValueId x, mean, radicand, scale, bias;
};

bool is_filled_with(const Graph& graph, ValueId value, double element);

/// `{a, b}`, if `value` is `a / sqrt(b)` in any spelling.
std::optional<std::array<ValueId, 2>> match_division_by_root(const Graph& graph, ValueId value);

/// What `dividend / sqrt(radicand)` standardises, if anything.
std::optional<Standardisation> match_standardisation(const Graph& graph, ValueId dividend, ValueId radicand);

std::optional<MultiplyAddForm> match_multiply_add(const Graph& graph, ValueId value);

/// Keras 2's usual form: each row, of a constant length, becomes a channel of one image, goes through a batch
/// normalisation, and is put back by `view`.
std::optional<Standardisation> match_batch_norm_of_rows(const Graph& graph, const Node& view);

}  // namespace tinfer
