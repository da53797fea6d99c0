// Walking one shape while following several operands, each with its own strides. Nothing here allocates.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>

#include "tinfer/shape.hpp"

namespace tinfer {

/// For each axis, the elements between one index and the next. Zero repeats an element; a negative one runs backwards.
using Strides = Shape;

/// The strides of a dense row-major array.
Strides dense_strides(const Shape& shape);

/// The strides that read a dense array of shape `operand` as if it were broadcast to `result`.
Strides broadcast_strides(const Shape& operand, const Shape& result);

/// Visits a shape in row-major order, in runs along the innermost axis. Axes of size 1 are dropped and neighbours
/// that every operand steps through evenly are merged, so that the runs are as long as they can be.
class StridedWalk {
 public:
  static constexpr int kMaxOperands = 4;
  using Offsets = std::array<int64_t, kMaxOperands>;

  struct Run {
    int64_t position;  ///< Of the first element in row-major order: its offset in a dense result.
    int64_t count;
    Offsets offsets;  ///< Of the first element in each operand. The next ones are `inner_stride` apart.
  };

  StridedWalk(const Shape& shape, std::initializer_list<Strides> operands);

  /// The number of elements.
  int64_t size() const { return shape_.product(); }
  /// The merged axes: always at least one.
  const Shape& shape() const { return shape_; }
  int64_t stride(int operand, int axis) const { return strides_[axis][operand]; }
  int64_t inner_stride(int operand) const { return stride(operand, shape_.rank() - 1); }

  /// Calls `body(const Run&)` for the elements from position `begin` up to, but not including, `end`.
  template <class Body>
  void for_each_run(int64_t begin, int64_t end, const Body& body) const {
    if (begin >= end) return;
    const int inner = shape_.rank() - 1;
    Index index;
    Run run{.position = begin, .count = 0, .offsets = locate(begin, index)};
    while (true) {
      run.count = std::min(shape_[inner] - index[inner], end - run.position);
      body(run);
      run.position += run.count;
      if (run.position == end) return;
      next_row(index, run.offsets);
    }
  }

  template <class Body>
  void for_each_run(const Body& body) const {
    for_each_run(0, size(), body);
  }

 private:
  using Index = std::array<int64_t, kMaxRank>;

  Offsets locate(int64_t position, Index& index) const;

  void step(int axis, int64_t distance, Index& index, Offsets& offsets) const {
    index[axis] += distance;
    for (int operand = 0; operand < kMaxOperands; ++operand) offsets[operand] += distance * strides_[axis][operand];
  }

  void next_row(Index& index, Offsets& offsets) const {
    int axis = shape_.rank() - 1;
    do {
      if (index[axis] != 0) step(axis, -index[axis], index, offsets);
      --axis;
    } while (index[axis] + 1 == shape_[axis]);
    step(axis, 1, index, offsets);
  }

  Shape shape_;
  std::array<Offsets, kMaxRank> strides_;
};

}  // namespace tinfer
