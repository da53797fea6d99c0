// The product of 8-bit matrices that serves every quantised operator. It is exact, except that sums wrap at 32 bits.
#pragma once

#include <cstdint>

#include "core/arithmetic.hpp"
#include "kernels/quantize.hpp"
#include "tinfer/op/thread_pool.hpp"

namespace tinfer::kernels {

/// Whether VNNI instructions are used on a CPU that has them. Tests clear it.
extern bool vnni_allowed;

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
  int64_t bytes() const { return ceil_div(columns, kStripColumns) * strip_bytes(); }
};

/// Packs a row-major matrix with the sizes of `layout`, writing `layout.bytes()` bytes.
void pack_bytes(const uint8_t* matrix, const PackedBytes& layout, uint8_t* packed, ThreadPool& pool);

/// The left operand, which is read where it lies.
struct ByteRows {
  const uint8_t* data;
  int64_t stride;
  bool is_signed;
  const int32_t* zeros;  ///< One for each row.

  /// If given, each row is made of `segments` pieces of equal length, such as the pixels under the taps of a
  /// convolution. Piece `s` of row `r` is at row `table[r * segments + s]` of `data`, or is zero points if that is -1.
  const int64_t* table = nullptr;
  int64_t segments = 1;
};

/// What becomes of a sum: it gains the bias and then, given scales, is stored as the byte `round(sum * scales) + zero`.
struct IntegerEpilogue {
  const int32_t* bias = nullptr;  ///< Optional, one for each column.
  const float* column_scales = nullptr;
  const float* row_scales = nullptr;  ///< Optional.
  float zero = 0;
  CodeRange range{};
};

/// `c = epilogue((a - a.zeros) * (b - b_zeros))`.
struct IntegerGemm {
  int64_t rows;
  ByteRows a;
  PackedBytes b;
  const int32_t* b_zeros;  ///< One for each column.
  void* c;                 ///< Of int32, or of bytes if the epilogue has scales.
  int64_t c_stride;        ///< In elements.
  IntegerEpilogue epilogue;
};

/// On the calling thread.
void integer_gemm(const IntegerGemm& problem, Scratch& scratch);

/// On as many threads as the size is worth.
void integer_gemm(const IntegerGemm& problem, ThreadPool& pool);

/// The case of a depthwise convolution, where column `j` takes only element `j` of each piece of a row. It needs a
/// table, one zero point for all rows, and a strip's width of columns or more. Here `b.data` holds a row-major matrix
/// of int32, segments by columns, with its zero points already subtracted.
void integer_depthwise(const IntegerGemm& problem, Scratch& scratch);

}  // namespace tinfer::kernels
