#include "kernels/copy.hpp"

#include <algorithm>
#include <optional>

#include "core/arithmetic.hpp"
#include "core/vectorized.hpp"
#include "kernels/transpose.hpp"
#include "tinfer/op/dtypes.hpp"

namespace tinfer::kernels {
namespace {

constexpr int kSourceOperand = 0;
constexpr int kTargetOperand = 1;

/// With a stride that is known, a loop vectorises. It serves reversals, and the channels of pixels.
template <int kStride, class T>
void copy_with_stride(const T* source, T* target, int64_t count) {
  vectorized([=] {
    for (int64_t i = 0; i < count; ++i) target[i] = source[i * kStride];
  });
}

template <class T>
void copy_run(const T* source, int64_t source_stride, T* target, int64_t target_stride, int64_t count) {
  constexpr int64_t kShortestWorthACall = 4;
  constexpr int64_t kShortestWorthVectors = 32;
  if (target_stride == 1 && source_stride == 1 && count >= kShortestWorthACall) {
    std::copy_n(source, count, target);
    return;
  }
  if constexpr (std::is_integral_v<T>) {
    if (target_stride == 1 && count >= kShortestWorthVectors) {
      if (source_stride == 0) return vectorized([=, value = *source] { std::fill_n(target, count, value); });
      if (source_stride == -1) return copy_with_stride<-1>(source, target, count);
      if (source_stride == 2) return copy_with_stride<2>(source, target, count);
      if (source_stride == 3) return copy_with_stride<3>(source, target, count);
    }
  }
  for (int64_t i = 0; i < count; ++i) target[i * target_stride] = source[i * source_stride];
}

template <class T>
void copy_by_runs(const StridedWalk& walk, const T* source, T* target, ThreadPool& pool) {
  pool.for_ranges(walk.size(), 1, [&](int64_t begin, int64_t end, Scratch&) {
    const int64_t source_stride = walk.inner_stride(kSourceOperand);
    const int64_t target_stride = walk.inner_stride(kTargetOperand);
    walk.for_each_run(begin, end, [&](const StridedWalk::Run& run) {
      copy_run(source + run.offsets[kSourceOperand], source_stride, target + run.offsets[kTargetOperand], target_stride,
               run.count);
    });
  });
}

/// The axis along which the source is contiguous, if the target is contiguous along another.
std::optional<int> find_transposed_axis(const StridedWalk& walk) {
  if (walk.inner_stride(kTargetOperand) != 1 || walk.inner_stride(kSourceOperand) <= 1) return std::nullopt;
  for (int axis = 0; axis < walk.shape().rank(); ++axis) {
    if (walk.stride(kSourceOperand, axis) == 1) return axis;
  }
  return std::nullopt;
}

/// A batch of matrices to transpose, cut into tiles whose source and target fit in the first-level cache together.
struct TransposeTiles {
  static constexpr int64_t kSide = 64;

  TransposeTiles(const StridedWalk& walk, int column_axis)
      : rows(walk.shape()[-1]),
        columns(walk.shape()[column_axis]),
        source_stride(walk.inner_stride(kSourceOperand)),
        target_stride(walk.stride(kTargetOperand, column_axis)),
        tile_rows(kSide * std::max<int64_t>(1, kSide / columns)),
        tile_columns(kSide * std::max<int64_t>(1, kSide / rows)),
        corners(walk_corners(walk, column_axis)) {}

  /// The operands are each tile's offset in the source and in the target, its first row and its first column.
  StridedWalk walk_corners(const StridedWalk& walk, int column_axis) const {
    Shape shape;
    Strides source;
    Strides target;
    Strides row;
    Strides column;
    for (int axis = 0; axis < walk.shape().rank(); ++axis) {
      const bool is_row_axis = axis == walk.shape().rank() - 1;
      const int64_t step = is_row_axis ? tile_rows : axis == column_axis ? tile_columns : 1;
      shape.push_back(ceil_div(walk.shape()[axis], step));
      source.push_back(step * walk.stride(kSourceOperand, axis));
      target.push_back(step * walk.stride(kTargetOperand, axis));
      row.push_back(is_row_axis ? step : 0);
      column.push_back(axis == column_axis ? step : 0);
    }
    return StridedWalk(shape, {source, target, row, column});
  }

  int64_t rows;
  int64_t columns;
  int64_t source_stride;
  int64_t target_stride;
  int64_t tile_rows;
  int64_t tile_columns;
  StridedWalk corners;
};

template <class T>
void transpose_tile(const T* source, int64_t source_stride, T* target, int64_t target_stride, int64_t rows,
                    int64_t columns) {
  if constexpr (sizeof(T) == sizeof(float)) {
    transpose(reinterpret_cast<const float*>(source), source_stride, reinterpret_cast<float*>(target), target_stride,
              rows, columns);
  } else if (sizeof(T) == 1 && std::min(rows, columns) >= kByteSquare) {
    transpose_bytes(reinterpret_cast<const uint8_t*>(source), source_stride, reinterpret_cast<uint8_t*>(target),
                    target_stride, rows, columns);
  } else if (rows >= columns) {
    for (int64_t i = 0; i < columns; ++i) copy_run(source + i, source_stride, target + i * target_stride, 1, rows);
  } else {
    for (int64_t i = 0; i < rows; ++i) copy_run(source + i * source_stride, 1, target + i, target_stride, columns);
  }
}

template <class T>
void copy_by_tiles(const TransposeTiles& tiles, const T* source, T* target, ThreadPool& pool) {
  const StridedWalk& corners = tiles.corners;
  const int64_t cost = std::min(tiles.rows, tiles.tile_rows) * std::min(tiles.columns, tiles.tile_columns);
  pool.for_ranges(corners.size(), cost, [&](int64_t begin, int64_t end, Scratch&) {
    corners.for_each_run(begin, end, [&](const StridedWalk::Run& run) {
      for (int64_t i = 0; i < run.count; ++i) {
        const auto at = [&](int operand) { return run.offsets[operand] + i * corners.inner_stride(operand); };
        transpose_tile(source + at(kSourceOperand), tiles.source_stride, target + at(kTargetOperand),
                       tiles.target_stride, std::min(tiles.tile_rows, tiles.rows - at(2)),
                       std::min(tiles.tile_columns, tiles.columns - at(3)));
      }
    });
  });
}

/// Whether the rows are so short and many, as in a border, that stepping to each would cost more than copying it.
bool is_narrow_strip(const StridedWalk& walk) {
  const Shape& shape = walk.shape();
  if (shape.rank() < 2 || shape[-1] > 3 || shape[-2] < 16) return false;
  return walk.stride(kTargetOperand, shape.rank() - 2) > 4 * shape[-1];
}

void copy_strip_by_columns(const StridedWalk& walk, const Tensor& source, int64_t source_offset, Tensor& target,
                           int64_t target_offset, ThreadPool& pool) {
  const int last = walk.shape().rank() - 1;
  Placement from{.offset = source_offset};
  Placement to{.offset = target_offset};
  for (int axis = 0; axis <= last; ++axis) {
    from.strides.push_back(walk.stride(kSourceOperand, axis));
    to.strides.push_back(walk.stride(kTargetOperand, axis));
  }
  Shape column = walk.shape();
  column[last] = 1;
  for (int64_t i = 0; i < walk.shape()[last]; ++i)
    copy(column, source, from.moved(last, i), target, to.moved(last, i), pool);
}

}  // namespace

void copy(const Shape& shape, const Tensor& source, const Placement& from, Tensor& target, const Placement& to,
          ThreadPool& pool) {
  const StridedWalk walk(shape, {from.strides, to.strides});
  if (walk.size() == 0) return;
  if (is_narrow_strip(walk)) return copy_strip_by_columns(walk, source, from.offset, target, to.offset, pool);
  const std::optional<int> column_axis = find_transposed_axis(walk);
  dispatch_size(target.dtype(), [&]<class T>() {
    const T* first = reinterpret_cast<const T*>(source.raw()) + from.offset;
    T* result = reinterpret_cast<T*>(target.raw()) + to.offset;
    if (column_axis) return copy_by_tiles(TransposeTiles(walk, *column_axis), first, result, pool);
    copy_by_runs(walk, first, result, pool);
  });
}

Tensor zero_of(DType dtype) {
  static constexpr Bytes16 kZeroBits{};
  static const std::string kEmpty;
  return Tensor::view(dtype, {}, dtype == DType::string ? static_cast<const void*>(&kEmpty) : &kZeroBits);
}

void gather_blocks(const Tensor& source, std::span<const int64_t> offsets, int64_t length, int64_t period,
                   Tensor& target, ThreadPool& pool) {
  if (target.size() == 0) return;
  const int64_t count = std::ssize(offsets);
  dispatch_size(target.dtype(), [&]<class T>() {
    pool.for_ranges(target.size() / length, length, [&](int64_t begin, int64_t end, Scratch&) {
      T* to = reinterpret_cast<T*>(target.raw()) + begin * length;
      const T* from = reinterpret_cast<const T*>(source.raw()) + begin / count * period;
      for (int64_t start = begin - begin % count; start < end; start += count, from += period) {
        const auto part = offsets.first(std::min(count, end - start)).subspan(std::max<int64_t>(begin - start, 0));
        if (length == 1) {
          for (const int64_t offset : part) *to++ = from[offset];
        } else {
          for (const int64_t offset : part) to = std::copy_n(from + offset, length, to);
        }
      }
    });
  });
}

}  // namespace tinfer::kernels
