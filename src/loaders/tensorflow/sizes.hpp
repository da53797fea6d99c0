// Ranks and sizes are not known while a graph loads, so an expansion computes from them in the graph.
#pragma once

#include <limits>

#include "loaders/tensorflow/translation.hpp"
#include "ops/shape/size_function.hpp"

namespace tinfer {

using SizeLists = SizeFunction::Lists;

/// A bound of a slice that is past the end of any axis.
inline constexpr int64_t kPastTheEnd = std::numeric_limits<int64_t>::max();

/// The `count` lists that `function` makes of the elements of `inputs`. `what` names them in a dump.
inline ValueIds compute_sizes(Builder& b, std::string what, ValueIds inputs, int count,
                              SizeFunction::Function function) {
  return b.add_node(make_op<SizeFunction>(std::move(what), std::move(function)), std::move(inputs), count);
}

inline ValueId reshape_to(Builder& b, ValueId x, ValueId shape) { return b("Reshape", {x, shape}, {{"allowzero", 1}}); }

inline ValueId sum_along(Builder& b, ValueId x, int64_t axis) {
  return b("ReduceSum", {x, b.ints({axis})}, {{"keepdims", 0}});
}

inline ValueId with_unit_axis(Builder& b, ValueId x, int64_t axis) { return b("Unsqueeze", {x, b.ints({axis})}); }

inline ValueId first_along(Builder& b, ValueId x, ValueId count, int64_t axis) {
  return b("Slice", {x, b.ints({0}), as_int64_list(b, count), b.ints({axis})});
}

}  // namespace tinfer
