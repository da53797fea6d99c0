// Scaled dot-product attention, a few queries at a time, so that the matrix of scores never exists as a whole.
#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/gemm.hpp"

namespace tinfer::kernels {

struct AttentionCoding;

/// A head's queries give the same bits in any number of calls, if each has at least this many and starts at a multiple.
inline constexpr int64_t kQueriesAtOnce = 2 * kGemmRowStep;

/// The keys that each query sees: for query `i`, from `i + begin` up to, but not including, `i + end`.
struct KeyBand {
  static constexpr int64_t kUnbounded = int64_t{1} << 60;

  int64_t begin = -kUnbounded;
  int64_t end = kUnbounded;

  int64_t first_key(int64_t query, int64_t keys) const { return std::clamp<int64_t>(query + begin, 0, keys); }
  int64_t end_key(int64_t query, int64_t keys) const { return std::clamp<int64_t>(query + end, 0, keys); }
};

/// Puts a constant in place of some scaled scores, as a Where does.
struct ScoreFill {
  const bool* condition = nullptr;  ///< Optional, one for each query and key.
  int64_t stride = 0;
  bool where = true;  ///< The condition under which a score is replaced.
  float value = 0;
  bool after_mask = false;
};

/// `output = softmax(scale * queries * keys + mask) * values`, for one head. Strides are in floats.
struct AttentionHead {
  int64_t rows;
  const float* queries;
  int64_t query_stride;
  StridedMatrix keys;    ///< Features by positions.
  StridedMatrix values;  ///< Positions by features.
  float scale = 1;
  float softcap = 0;  ///< If positive, a scaled score `s` becomes `softcap * tanh(s / softcap)`.
  KeyBand band;
  const float* mask = nullptr;  ///< Optional.
  int64_t mask_stride = 0;
  ScoreFill fill;
  const float* sinks = nullptr;  ///< Optional: for each query, the score of one more key, whose value is zero.
  int64_t sink_stride = 0;
  bool zero_nan_weights = false;  ///< Whether weights that are NaN, as when every key is masked, count as zero.
  bool zero_masked_rows = false;  ///< The same, but only for a query whose every key is masked.
  const AttentionCoding* coding = nullptr;  ///< If given, the products are of bytes, and the band is unbounded.
  bool bf16 = false;                        ///< Whether the operands of both products may be rounded to bfloat16.
  float* output;
  int64_t output_stride;
};

void attend(const AttentionHead& head, Scratch& scratch);

}  // namespace tinfer::kernels
