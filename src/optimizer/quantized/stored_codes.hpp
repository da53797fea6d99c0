// For the rewrites that read the codes of weights in place of their dequantisation.
#pragma once

#include <algorithm>

#include "optimizer/patch.hpp"

namespace tinfer {

inline ValueId as_rows(Patch& patch, ValueId x, int64_t rows) {
  return patch.add("Reshape", {x, patch.constant(Tensor::of(Ints{rows, -1}))});
}

/// The node that gives `value`, if its inputs are fixed, and it is of a known, valid shape that is not empty.
inline const Node* fixed_producer(const Graph& graph, ValueId value) {
  const Node* node = graph.producer(value);
  const auto shape = graph.fact(value).static_shape();
  const auto is_static = [&](ValueId x) { return x == kNoValue || graph.fact(x).static_shape(); };
  const bool is_known = node && graph.is_fixed(value) && shape && shape->product() > 0;
  return is_known && node->settled && std::ranges::all_of(node->inputs, is_static) ? node : nullptr;
}

}  // namespace tinfer
