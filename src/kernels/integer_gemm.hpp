// The product of 8-bit matrices that serves every quantised operator. It is exact, except that sums wrap at 32 bits.
#pragma once

#include <cstdint>

#include "core/arithmetic.hpp"
#include "kernels/activation.hpp"
#include "kernels/quantize.hpp"
#include "tinfer/op/thread_pool.hpp"

namespace tinfer::kernels {

/// Whether instructions for dot products of bytes (VNNI, or Arm's) are used on a CPU that has them. Tests clear it.
extern bool vnni_allowed;
/// Whether they are allowed, and there for the active target.
bool uses_byte_dot_products();

/// The right operand in strips of 16 columns, the same on every CPU. A strip has a cache line of the columns' sums,
/// then a line for every four steps of the depth, with four signed bytes for each column.
struct PackedBytes {
  static constexpr int64_t kStripColumns = 16;
  static constexpr int64_t kLine = 64;

  const uint8_t* data = nullptr;
  int64_t depth;
  int64_t columns;
  bool is_signed;  ///< As it was given. Unsigned bytes are stored less 128.

  int64_t strip_bytes() const { return (ceil_div(depth, 4) + 1) * kLine; }
  int64_t strips() const { return ceil_div(columns, kStripColumns); }
  int64_t bytes() const { return strips() * strip_bytes(); }
};

/// Packs a row-major matrix with the sizes of `layout`, writing `layout.bytes()` bytes.
void pack_bytes(const uint8_t* matrix, const PackedBytes& layout, uint8_t* packed, ThreadPool& pool);
/// The same for one that is given as columns by depth.
void pack_transposed_bytes(const uint8_t* matrix, const PackedBytes& layout, uint8_t* packed, ThreadPool& pool);
/// Either, for some of the strips, on the calling thread.
void pack_byte_strips(const uint8_t* matrix, bool transposed, const PackedBytes& layout, int64_t begin, int64_t end,
                      uint8_t* packed);

/// The left operand. Unsigned bytes in pieces of a multiple of four are read where they lie; others are copied first.
struct ByteRows {
  const uint8_t* data;
  int64_t stride;
  bool is_signed;
  int32_t zero = 0;
  const int32_t* zeros = nullptr;  ///< In place of `zero`, one for each row.

  /// In place of the stride: each row is made of `segments` pieces of equal length, such as the pixels under the lines
  /// of a convolution's window. Piece `s` of row `r` starts at `data + starts[r] + offsets[s]`.
  const int64_t* starts = nullptr;
  const int64_t* offsets = nullptr;
  int64_t segments = 1;
  /// Unsigned rows before this one have only bytes of 0 in their first piece, which a tile may then pass over.
  int64_t blank_first_until = 0;
  /// The same for the last piece of the rows from this one on.
  int64_t blank_last_from = INT64_MAX;
};

/// An addend with the shape of the result: floats, or bytes that stand for `(code - zero) * scale`, or neither.
struct IntegerResidual {
  const float* floats = nullptr;
  const uint8_t* codes = nullptr;
  int64_t stride = 0;
  bool is_signed = false;
  float zero = 0;
  float scale = 1;
};

/// What becomes of a sum, in the order of the members. Each pointer is optional. Without `column_scales`, the sum is
/// stored as int32 once it has its `bias`.
struct IntegerEpilogue {
  const int32_t* bias = nullptr;  ///< One for each column.
  const float* column_scales = nullptr;
  float scale = 1;  ///< A factor of all the column scales.
  const float* row_scales = nullptr;
  Grid product_grid;
  const float* real_bias = nullptr;  ///< One for each column.
  Grid biased_grid;
  IntegerResidual residual;
  Activation activation;
  bool gives_floats = false;  ///< Otherwise `x` is stored as the byte `round(x * output_scale) + zero`, within `range`.
  float output_scale = 1;
  float zero = 0;
  CodeRange range{};

  /// Whether the column scales and the biases are all that it applies before it stores a result.
  bool only_scales_and_shifts() const {
    return !row_scales && product_grid.step == 0 && biased_grid.step == 0 && !residual.floats && !residual.codes &&
           activation.is_none() && output_scale == 1;
  }
  int64_t result_bytes() const { return column_scales && !gives_floats ? 1 : 4; }
};

/// `c = epilogue((a - a.zero) * (b - b_zeros))`.
struct IntegerGemm {
  int64_t rows;
  ByteRows a;
  PackedBytes b;
  const int32_t* b_zeros = nullptr;  ///< One for each column. Without them, the middle of the range: 0 or 128.
  void* c;
  int64_t c_stride;  ///< In elements.
  IntegerEpilogue epilogue;

  /// The part that computes `count` rows from `first` on.
  IntegerGemm row_slice(int64_t first, int64_t count) const;
  /// The part that computes `count` columns from `first` on, which is a multiple of the strips' width.
  IntegerGemm column_slice(int64_t first, int64_t count) const;
};

/// On the calling thread.
void integer_gemm(const IntegerGemm& problem, Scratch& scratch);

/// On as many threads as the size is worth.
void integer_gemm(const IntegerGemm& problem, ThreadPool& pool);

}  // namespace tinfer::kernels
