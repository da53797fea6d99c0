// Moving elements of any dtype, strings included.
#pragma once

#include <cstdint>
#include <span>

#include "core/strided.hpp"
#include "tinfer/op/thread_pool.hpp"
#include "tinfer/tensor.hpp"

namespace tinfer::kernels {

/// Where the elements of some shape lie within a tensor.
struct Placement {
  int64_t offset = 0;
  Strides strides;

  /// All of a dense tensor of this shape.
  static Placement dense(const Shape& shape) { return {.strides = dense_strides(shape)}; }
  /// One element in place of every element of this shape.
  static Placement repeated(const Shape& shape) { return {.strides = broadcast_strides({}, shape)}; }

  /// The same, starting `distance` further along `axis`.
  Placement moved(int axis, int64_t distance) const { return {offset + distance * strides[axis], strides}; }
};

/// Copies the elements of `shape` from one placement to another that does not overlap it. With the right strides this
/// is a slice, a broadcast, a fill or a transposition, and each has its fast path.
void copy(const Shape& shape, const Tensor& source, const Placement& from, Tensor& target, const Placement& to,
          ThreadPool& pool);

/// Fills all of `target`.
inline void copy(const Tensor& source, const Placement& from, Tensor& target, ThreadPool& pool) {
  copy(target.shape(), source, from, target, Placement::dense(target.shape()), pool);
}

/// A scalar zero, or empty string, to fill with. This does not allocate.
Tensor zero_of(DType dtype);

/// Fills `target` with the blocks of `length` elements that start at `offsets`. If that leaves room, it does so again
/// with the offsets `period` further each time.
void gather_blocks(const Tensor& source, std::span<const int64_t> offsets, int64_t length, int64_t period,
                   Tensor& target, ThreadPool& pool);

}  // namespace tinfer::kernels
