// How the operands of a MatMul are read.
#pragma once

#include <algorithm>
#include <cstdint>

#include "tinfer/tensor.hpp"

namespace tinfer {

/// Which axes of an operand are which. A vector has only a depth.
struct MatrixAxes {
  MatrixAxes(int rank, bool depth_is_last)
      : batch_rank(std::max(rank - 2, 0)),
        depth(rank == 1 || depth_is_last ? rank - 1 : rank - 2),
        free(rank == 1 ? -1 : 2 * rank - 3 - depth) {}

  int batch_rank;
  int depth;
  int free;  ///< The rows of the left operand, or the columns of the right.
};

/// An operand as a stack of matrices.
struct MatrixStack {
  MatrixStack(const Tensor& tensor, bool depth_is_last) {
    const MatrixAxes axes(tensor.rank(), depth_is_last);
    batch = tensor.shape().slice(0, axes.batch_rank);
    depth = tensor.shape()[axes.depth];
    free = axes.free < 0 ? 1 : tensor.shape()[axes.free];
    depth_stride = depth_is_last ? 1 : free;
    free_stride = depth_is_last ? depth : 1;
  }

  /// Where the matrix starts that is broadcast to number `index` of a stack of shape `result`.
  int64_t offset(int64_t index, const Shape& result) const {
    int64_t offset = 0;
    int64_t stride = depth * free;
    for (int axis = -1; axis >= -batch.rank(); --axis) {
      if (batch[axis] != 1) offset += index % result[axis] * stride;
      index /= result[axis];
      stride *= batch[axis];
    }
    return offset;
  }

  Shape batch;
  int64_t depth;
  int64_t free;
  int64_t depth_stride;
  int64_t free_stride;
};

}  // namespace tinfer
