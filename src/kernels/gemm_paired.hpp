// A GEMM for cores that have vector adders beside their multipliers. Winograd's identity
//
//     a0 b0 + a1 b1 = (a0 + b1) (a1 + b0) - a0 a1 - b0 b1
//
// trades a multiplication for two additions, since its last two terms are summed only once for each row and column.
// One such pair and one plain product keep all the units busy, so the depth is taken in thirds.
//
// Three things keep it nearly as accurate as the plain sum:
// - Each row and each column is scaled by a power of two to a mean square near one, so that no addend swamps the other.
// - Every other `a1` and `b1` is negated, so that the sums of `a0 a1` and `b0 b1` stay small on data of one sign.
// - The error grows with the sizes of the row and of the weights, whatever the size of the result. So a row that is
//   large mostly where the weights are small is multiplied plainly, as is one with NaN, infinity or an extreme scale.
#pragma once

#include <bit>

#include "kernels/gemm_weights.hpp"

namespace tinfer::kernels {

/// The depth is cut into equal blocks, and each block into thirds, with zeros at the end. Paired weights hold:
/// - for each block, the share of the weights' energy at each step of the depth, with `kMaxThird` floats to a third;
/// - for each panel of columns and each block, a row of scales, a row of the sums of `b0 b1`, and rows `b0, b1, b2`.
struct PairedLayout {
  static constexpr int kPanelVectors = 2;
  static constexpr int64_t kMaxThird = 256;
  static constexpr int64_t kEnergies = 3 * kMaxThird;  ///< The floats for those of a block.

  explicit PairedLayout(int64_t depth) : blocks(ceil_div(depth, 3 * kMaxThird)), third(ceil_div(depth, 3 * blocks)) {}

  int64_t block_rows() const { return 2 + 3 * third; }
  int64_t column_floats() const { return blocks * block_rows(); }
  int64_t size(int64_t columns) const { return blocks * kEnergies + packed_size(column_floats(), columns); }

  int64_t blocks;
  int64_t third;
};

/// Both need AVX2 or AVX-512, and weights that are not empty.
void pack_paired(int64_t depth, int64_t columns, float* weights, ThreadPool& pool, PackColumns pack_columns);
void gemm_paired(const Gemm& problem, Scratch& scratch);

/// The power of two that brings a normal, positive mean square to between 1/2 and 2 when the values are divided by it.
inline float scale_for(float mean_square) {
  return std::bit_cast<float>((std::bit_cast<uint32_t>(mean_square) + (128U << 23)) >> 24 << 23);
}

/// The mean squares that can be scaled with no risk of leaving the range of float32. NaN is not among them.
inline bool is_moderate(float mean_square) { return mean_square >= 0x1p-80F && mean_square <= 0x1p80F; }

}  // namespace tinfer::kernels
