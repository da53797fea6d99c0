// The product of float32 rows with weights that are quantised in blocks along the depth, and that stay at their own
// width in memory. An element of the result has the same bits for any number of threads.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/gemm.hpp"
#include "tinfer/dtype.hpp"

namespace tinfer::kernels {

/// `weight = (code - zero) * scale`, with unsigned codes, and a scale and a zero point for each block of each column.
///
/// Packed weights are a sequence of panels as wide as those of the float32 GEMM, each a sequence of blocks. A block has
/// a row of scales, a row of zero points if they vary, and then lines of one 32-bit word for each column. The codes in
/// the lowest bits of a word's four bytes are its first four, and so on upwards, so one mask gives a quad of bytes.
///
/// Weights of 16 bits are themselves floats of the scales' type. Their blocks have only a row for each step of depth.
struct BlockFormat {
  static constexpr int64_t kLeastBlock = 16;
  static constexpr int64_t kLargestBlock = 128;

  int64_t depth;
  int64_t columns;
  int bits;          ///< 2, 4, 8 or 16.
  int64_t block;     ///< A power of two between the limits above; the least for floats.
  DType scale_type;  ///< float32, float16 or bfloat16.
  DType zero_type;   ///< uint8, float32, or undefined if every zero point is `zero`.
  int zero;

  bool has_floats() const { return bits == 16; }
  int64_t blocks() const { return ceil_div(depth, block); }
  /// The bytes that one column has in a block: of its scale, of its zero point, and in all.
  int64_t scale_bytes() const { return has_floats() ? 0 : scale_type == DType::float32 ? 4 : 2; }
  int64_t zero_bytes() const { return zero_type == DType::float32 ? 4 : zero_type == DType::uint8 ? 1 : 0; }
  int64_t block_bytes() const { return scale_bytes() + zero_bytes() + block * bits / 8; }
  /// The same on every CPU.
  int64_t bytes() const { return round_up(columns, kPackedColumnStep) * blocks() * block_bytes(); }
};

/// Weights as they are given, column after column, with scales and zero points of the format's types.
struct BlockSource {
  const std::byte* codes;  ///< Packed into bytes from the lowest bits up.
  int64_t column_bytes;
  const std::byte* scales;
  const std::byte* zeros;
  int64_t block;  ///< A multiple of the format's, or no less than the depth.
};

void pack_blocks(const BlockFormat& format, const BlockSource& source, std::byte* packed, ThreadPool& pool);

/// `c = activation(a * weights + bias + residual) * gate` on dense rows. Bias, residual and gate are optional.
struct BlockGemm {
  int64_t rows;
  const float* a;
  BlockFormat format;
  const std::byte* weights;
  float* c;
  const float* bias = nullptr;
  const float* residual = nullptr;
  Activation activation;
  const float* gate = nullptr;
  /// Whether `a` may be rounded to 8 bits, with a scale for each block or for each 32 elements of a longer one.
  bool may_round = false;
};

void block_gemm(const BlockGemm& problem, ThreadPool& pool);

}  // namespace tinfer::kernels
