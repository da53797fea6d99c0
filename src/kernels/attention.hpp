// Scaled dot-product attention, a few queries at a time, so that the matrix of scores never exists as a whole.
#pragma once

#include <cstdint>

#include "kernels/gemm.hpp"

namespace tinfer::kernels {

/// `output = softmax(scale * queries * keys + mask) * values`, for one head. Strides are in floats.
struct AttentionHead {
  int64_t rows;
  const float* queries;
  int64_t query_stride;
  StridedMatrix keys;    ///< Features by positions.
  StridedMatrix values;  ///< Positions by features.
  float scale = 1;
  const float* mask = nullptr;  ///< Optional.
  int64_t mask_stride = 0;
  bool zero_nan_weights = false;  ///< Whether weights that are NaN, as when every key is masked, count as zero.
  float* output;
  int64_t output_stride;
};

void attend(const AttentionHead& head, Scratch& scratch);

}  // namespace tinfer::kernels
