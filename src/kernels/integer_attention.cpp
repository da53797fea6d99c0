#include "kernels/integer_attention.hpp"

#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/integer_attention.cpp"
#include <hwy/foreach_target.h>

#include "kernels/integer-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {

/// Writes rows of `stride` bytes, padded with the zero point. Each row is first multiplied by its optional factor, and
/// then put on `grid`.
void encode_rows(GemmRows x, int64_t rows, int64_t columns, const float* factors, Grid grid, ByteCoding coding,
                 uint8_t* codes, int64_t stride) {
  const auto zero = static_cast<float>(coding.zero);
  for (int64_t row = 0; row < rows; ++row, codes += stride) {
    if (stride > columns) std::memset(codes + stride - 4, coding.zero, 4);
    const float factor = factors ? factors[row] : 1;
    const float* from = x.data + row * x.stride;
    if (grid.step == 0) {
      const Vector multiplier = broadcast(factor * coding.multiplier);
      map_to_codes(from, columns, zero, {0, 255}, codes, [=](Vector v) TINFER_INLINE_LAMBDA { return v * multiplier; });
    } else {
      map_to_codes(from, columns, zero, {0, 255}, codes, [=](Vector v) TINFER_INLINE_LAMBDA {
        return snap(v * broadcast(factor), grid) * broadcast(coding.multiplier);
      });
    }
  }
}

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tinfer::kernels {

IntegerHead::IntegerHead(const AttentionCoding& coding, const StridedMatrix& keys, const StridedMatrix& values,
                         Scratch& scratch)
    : coding_(coding),
      scratch_(scratch),
      keys_(prepare(keys, coding.keys, coding.queries.step)),
      values_(prepare(values, coding.values, coding.weights.step)) {}

IntegerHead::Operand IntegerHead::prepare(const StridedMatrix& matrix, const ByteCoding& coding,
                                          float other_step) const {
  const int64_t depth = matrix.depth;
  const int64_t columns = matrix.columns;
  PackedBytes layout{.depth = depth, .columns = columns, .is_signed = false};
  auto* packed = scratch_.take<uint8_t>(layout.bytes());
  auto* zeros = scratch_.take<int32_t>(columns);
  auto* scales = scratch_.take<float>(columns);
  std::fill_n(zeros, columns, coding.zero);
  std::fill_n(scales, columns, coding.step * other_step);

  const Scratch::Frame frame(scratch_);
  auto* codes = scratch_.take<uint8_t>(depth * columns);
  const bool transposed = matrix.depth_stride == 1;
  GemmRows source{.data = matrix.data, .stride = transposed ? matrix.column_stride : matrix.depth_stride};
  if (!transposed && matrix.column_stride != 1) {
    auto* dense = scratch_.take<float>(depth * columns);
    for (int64_t i = 0; i < depth * columns; ++i) {
      dense[i] = matrix.data[i / columns * matrix.depth_stride + i % columns * matrix.column_stride];
    }
    source = {.data = dense, .stride = columns};
  }
  TINFER_DISPATCH(encode_rows)
  (source, transposed ? columns : depth, transposed ? depth : columns, nullptr, {}, coding, codes,
   transposed ? depth : columns);
  pack_byte_strips(codes, transposed, layout, 0, layout.strips(), packed);
  layout.data = packed;
  layout.depth = round_up(depth, 4);  // The GEMM can then read the padded rows on the left where they lie.
  return {.packed = layout, .depth = depth, .zeros = zeros, .scales = scales};
}

void IntegerHead::multiply(int64_t rows, const uint8_t* left, int32_t zero, const Operand& right,
                           IntegerEpilogue epilogue, float* result, int64_t stride) const {
  epilogue.column_scales = right.scales;
  epilogue.gives_floats = true;
  integer_gemm({.rows = rows,
                .a = {.data = left, .stride = right.packed.depth, .is_signed = false, .zero = zero},
                .b = right.packed,
                .b_zeros = right.zeros,
                .c = result,
                .c_stride = stride,
                .epilogue = epilogue},
               scratch_);
}

void IntegerHead::score(int64_t rows, GemmRows queries, float scale, float* scores, int64_t stride) const {
  const Scratch::Frame frame(scratch_);
  auto* codes = scratch_.take<uint8_t>(rows * keys_.packed.depth);
  TINFER_DISPATCH(encode_rows)(queries, rows, keys_.depth, nullptr, {}, coding_.queries, codes, keys_.packed.depth);
  multiply(rows, codes, coding_.queries.zero, keys_,
           {.scale = scale, .product_grid = coding_.scores[0], .biased_grid = coding_.scores[1]}, scores, stride);
}

void IntegerHead::mix(int64_t rows, GemmRows weights, const float* factors, float* output, int64_t stride) const {
  const Scratch::Frame frame(scratch_);
  auto* codes = scratch_.take<uint8_t>(rows * values_.packed.depth);
  TINFER_DISPATCH(encode_rows)(weights, rows, values_.depth, factors, coding_.probabilities, coding_.weights, codes,
                               values_.packed.depth);
  multiply(rows, codes, coding_.weights.zero, values_, {.biased_grid = coding_.output}, output, stride);
}

}  // namespace tinfer::kernels
#endif
