#include <algorithm>

#include "kernels/gemm.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm_pack.cpp"
#include <hwy/foreach_target.h>

#include "kernels/bf16-inl.hpp"
#include "kernels/gemm_tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {
namespace {

/// One vector's width of columns, and the place in its panel that they go to.
struct ColumnGroup {
  ColumnGroup(const StridedMatrix& matrix, int64_t column, float* packed)
      : lanes(std::min(kLanes, matrix.columns - column)), from(matrix.data + column * matrix.column_stride) {
    const int64_t panel = column - column % kPanelColumns;
    width = std::min(kPanelColumns, round_up(matrix.columns - panel, kLanes));
    to = packed + panel * matrix.depth + (column - panel);
    scale = matrix.column_scale ? load(matrix.column_scale + column, lanes) : broadcast(1);
  }

  HWY_INLINE void put(int64_t k, Vector values) const { store(values * scale, to + k * width); }

  Vector scale;
  int64_t lanes;
  const float* from;
  float* to;
  int64_t width;
};

/// For adjacent columns. A few rows at a time, so that both the reads and the writes are in long runs.
void pack_by_copying(const StridedMatrix& matrix, float* packed) {
  constexpr int64_t kRowsAtOnce = 16;
  for (int64_t first = 0; first < matrix.depth; first += kRowsAtOnce) {
    const int64_t end = std::min(first + kRowsAtOnce, matrix.depth);
    for (int64_t column = 0; column < matrix.columns; column += kLanes) {
      const ColumnGroup group(matrix, column, packed);
      for (int64_t k = first; k < end; ++k) group.put(k, load(group.from + k * matrix.depth_stride, group.lanes));
    }
  }
}

#if HWY_TARGET != HWY_SCALAR

/// Four floats from every fourth of the columns that start `stride` apart.
template <class Tag>
HWY_INLINE hn::Vec<Tag> load_quads(Tag tag, const float* from, int64_t stride) {
  constexpr int64_t kCount = hn::MaxLanes(Tag());
  if constexpr (kCount == 4) {
    return hn::LoadU(tag, from);
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, load_quads(half, from + kCount / 2 * stride, stride), load_quads(half, from, stride));
  }
}

/// Transposes four steps of the depth at a time, and returns how far that got.
int64_t transpose_quads(const ColumnGroup group, int64_t depth, int64_t stride) {
  int64_t k = 0;
  for (; k + 4 <= depth; k += 4) {
    Vector quads[4];
    TINFER_UNROLL
    for (int i = 0; i < 4; ++i) quads[i] = load_quads(kFloatTag, group.from + i * stride + k, stride);
    const Vector low_even = hn::InterleaveLower(kFloatTag, quads[0], quads[2]);
    const Vector low_odd = hn::InterleaveLower(kFloatTag, quads[1], quads[3]);
    const Vector high_even = hn::InterleaveUpper(kFloatTag, quads[0], quads[2]);
    const Vector high_odd = hn::InterleaveUpper(kFloatTag, quads[1], quads[3]);
    group.put(k, hn::InterleaveLower(kFloatTag, low_even, low_odd));
    group.put(k + 1, hn::InterleaveUpper(kFloatTag, low_even, low_odd));
    group.put(k + 2, hn::InterleaveLower(kFloatTag, high_even, high_odd));
    group.put(k + 3, hn::InterleaveUpper(kFloatTag, high_even, high_odd));
  }
  return k;
}

#else

int64_t transpose_quads(const ColumnGroup&, int64_t, int64_t) { return 0; }

#endif

void pack_by_gathering(const StridedMatrix& matrix, float* packed) {
  for (int64_t column = 0; column < matrix.columns; column += kLanes) {
    const ColumnGroup group(matrix, column, packed);
    const bool whole_rows = matrix.depth_stride == 1 && group.lanes == kLanes;
    for (int64_t k = whole_rows ? transpose_quads(group, matrix.depth, matrix.column_stride) : 0; k < matrix.depth;
         ++k) {
      float* to = group.to + k * group.width;
      store(zeros(), to);
      for (int64_t lane = 0; lane < group.lanes; ++lane) {
        const float value = group.from[k * matrix.depth_stride + lane * matrix.column_stride];
        to[lane] = matrix.column_scale ? value * matrix.column_scale[column + lane] : value;
      }
    }
  }
}

}  // namespace

void pack_matrix(const StridedMatrix& matrix, float* packed) {
  matrix.column_stride == 1 ? pack_by_copying(matrix, packed) : pack_by_gathering(matrix, packed);
  // Narrower vectors leave some of the room unused, and a packed matrix must not hold stray bits.
  std::fill(packed + matrix.depth * round_up(matrix.columns, kLanes),
            packed + packed_size(matrix.depth, matrix.columns), 0.0f);
}

void round_matrix(const PackedMatrix& matrix, float* rounded) {
  for (int64_t column = 0; column < matrix.columns; column += kPanelColumns) {
    const int64_t width = std::min(kPanelColumns, round_up(matrix.columns - column, kLanes));
    const float* from = matrix.data + column * matrix.depth;
    for (int64_t k = 0; k < matrix.depth; k += 2, from += 2 * width, rounded += width) {
      for (int64_t i = 0; i < width; i += kLanes) {
        store(pair_up(load(from + i), k + 1 < matrix.depth ? load(from + width + i) : zeros()), rounded + i);
      }
    }
  }
}

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tinfer::kernels {

PackedMatrix pack_matrix(const StridedMatrix& matrix, float* packed) {
  TINFER_DISPATCH(pack_matrix)(matrix, packed);
  return {.data = packed, .depth = matrix.depth, .columns = matrix.columns};
}

PackedMatrix round_matrix(const PackedMatrix& matrix, float* rounded) {
  TINFER_DISPATCH(round_matrix)(matrix, rounded);
  return {.data = rounded, .depth = matrix.depth, .columns = matrix.columns, .bf16 = true};
}

PackedMatrix pack_matrix(const StridedMatrix& matrix, float* packed, ThreadPool& pool) {
  const int64_t steps = ceil_div(matrix.columns, kPackedColumnStep);
  pool.for_ranges(steps, matrix.depth * kPackedColumnStep, [&](int64_t begin, int64_t end, Scratch&) {
    const int64_t first = begin * kPackedColumnStep;
    const int64_t count = std::min(end * kPackedColumnStep, matrix.columns) - first;
    pack_matrix(matrix.column_slice(first, count), packed + first * matrix.depth);
  });
  return {.data = packed, .depth = matrix.depth, .columns = matrix.columns};
}

}  // namespace tinfer::kernels
#endif
