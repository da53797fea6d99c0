#pragma once

#include <cstdint>

#include "tinfer/shape.hpp"

namespace tinfer::kernels {

/// A dense array seen as [outer, length, inner], for work along the middle axis.
struct AxisView {
  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;

  /// With the axes from `first` up to, but not including, `last` in the middle.
  static AxisView of(const Shape& shape, int first, int last) {
    return {shape.product(0, first), shape.product(first, last), shape.product(last, shape.rank())};
  }
  static AxisView of(const Shape& shape, int axis) { return of(shape, axis, axis + 1); }

  int64_t size() const { return outer * length * inner; }
};

}  // namespace tinfer::kernels
