// Follows the elements of a tensor through reshapes, transposes, slices and repeats, so that a kernel can read them
// in place.
#pragma once

#include <optional>
#include <vector>

#include "graph/graph.hpp"

namespace tinfer {

struct TensorView {
  /// `size` elements along one axis of the original tensor, `step` apart. A symbolic size is that of the whole axis.
  struct Run {
    static constexpr int kRepeated = -1;  ///< In place of an axis, for copies of one element.

    int axis;
    int64_t step;
    Dim size;
  };

  /// Each axis is made of runs, outermost first: none if its size is 1, and several if a reshape has merged them.
  std::vector<std::vector<Run>> axes;
  int last_axis;       ///< Of the original tensor.
  int64_t offset = 0;  ///< Along that axis.

  /// The tensor itself, if its shape is known.
  static std::optional<TensorView> of(const Fact& fact);

  /// Whether `through` knows the operator that produces `value`.
  static bool can_follow(const Graph& graph, ValueId value);

  /// The view that `value` is, if this one is the first input of its producer.
  std::optional<TensorView> through(const Graph& graph, ValueId value) const;
};

}  // namespace tinfer
