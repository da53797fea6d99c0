// The float32 matrix product that serves MatMul, convolution, attention and recurrent cells.
// An element of the result has the same bits however the rows and columns are divided among calls or threads.
#pragma once

#include <cstdint>

#include "core/arithmetic.hpp"
#include "kernels/activation.hpp"
#include "tinfer/op/thread_pool.hpp"

namespace tinfer::kernels {

/// A packed matrix can be cut at any multiple of this many columns.
inline constexpr int64_t kPackedColumnStep = 64;
/// Skipping zeros is fast only on a multiple of this many columns.
inline constexpr int64_t kSparseColumns = 128;
/// Calls are most efficient on a multiple of this many rows.
inline constexpr int64_t kGemmRowStep = 24;

/// The right operand as it is given. Either stride being 1 is fast.
struct StridedMatrix {
  const float* data;
  int64_t depth;
  int64_t columns;
  int64_t depth_stride;
  int64_t column_stride;
  const float* column_scale = nullptr;  ///< Optional factors, applied while packing.

  StridedMatrix column_slice(int64_t first, int64_t count) const {
    StridedMatrix part = *this;
    part.data += first * column_stride;
    part.columns = count;
    if (column_scale) part.column_scale += first;
    return part;
  }
};

/// The right operand in the order in which the kernel reads it.
struct PackedMatrix {
  const float* data;
  int64_t depth;
  int64_t columns;
  const float* energies = nullptr;  ///< Only for paired weights.
  /// Whether each float holds two steps of the depth as bfloat16. The left operand is then rounded to that too.
  bool bf16 = false;

  /// The floats that each column takes, unless the weights are paired.
  int64_t steps() const { return bf16 ? ceil_div(depth, 2) : depth; }
};

/// The number of floats that a matrix takes when packed: the same on every CPU, and a whole number of cache lines.
constexpr int64_t packed_size(int64_t depth, int64_t columns) { return depth * round_up(columns, 16); }

/// Writes `packed_size` floats, preferably aligned to a cache line.
PackedMatrix pack_matrix(const StridedMatrix& matrix, float* packed);
PackedMatrix pack_matrix(const StridedMatrix& matrix, float* packed, ThreadPool& pool);

/// Rounds a matrix from `pack_matrix` to bfloat16, in its own memory or in other. It needs `has_bf16_products`.
PackedMatrix round_matrix(const PackedMatrix& matrix, float* rounded);

/// The left operand, which is read where it lies.
struct GemmRows {
  const float* data = nullptr;
  int64_t stride = 0;

  /// In place of `data`, each row may be made of `segments` pieces of equal length, such as the pixels under the taps
  /// of a convolution. Piece `s` of row `r` starts at `table[r * segments + s]`.
  const float* const* table = nullptr;
  int64_t segments = 1;

  /// Whether `data` holds pairs of bfloat16 already, as the right operand then must. An odd row ends with a zero.
  bool bf16 = false;

  GemmRows from_row(int64_t row) const {
    GemmRows rest = *this;
    if (table) {
      rest.table += row * segments;
    } else {
      rest.data += row * stride;
    }
    return rest;
  }
};

/// What becomes of the product before it leaves the cache: `activation(product + bias + residual)`.
struct Epilogue {
  const float* bias = nullptr;      ///< Optional, one for each column.
  const float* residual = nullptr;  ///< Optional. It may be the result's own memory.
  int64_t residual_stride = 0;
  Activation activation;
};

struct FloatRange {
  const float* data = nullptr;
  int64_t size = 0;
};

/// `c = epilogue(a * b)`. Strides are in floats. Nothing is read or written outside the operands.
struct Gemm {
  int64_t rows;
  GemmRows a;
  PackedMatrix b;
  float* c;
  int64_t c_stride;
  Epilogue epilogue;
  /// Reads the weights from the last column to the first. Alternating this between calls on weights that slightly
  /// overflow the cache starts each call on what the one before left there.
  bool backwards = false;
  /// Whether most of the left operand is zeros, which are then skipped if the weights are paired.
  bool sparse = false;
  /// Optional, for a product of one block: what to fetch into the cache meanwhile, in place of its own weights.
  FloatRange upcoming;

  /// The part that computes `count` rows from `first` on.
  Gemm row_slice(int64_t first, int64_t count) const;
  /// The part that computes `count` columns from `first` on. It is cut at multiples of `kPackedColumnStep`.
  Gemm column_slice(int64_t first, int64_t count) const;
};

/// On the calling thread, for a right operand from `pack_matrix`. It blocks for the cache by itself.
void gemm(const Gemm& problem);

/// On the calling thread, for one from `round_matrix` or `WeightsFormat` too.
void gemm(const Gemm& problem, Scratch& scratch);

/// On as many threads as the size is worth.
void gemm(const Gemm& problem, ThreadPool& pool);

}  // namespace tinfer::kernels
