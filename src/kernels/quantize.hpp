// Between float32 and integers of at most a byte: `real = (code - zero) * scale`.
#pragma once

#include <cstdint>

namespace tinfer::kernels {

/// The values of an integer type, whose number is a power of two.
struct CodeRange {
  int32_t low;
  int32_t high;
};

/// The scale and zero point of some elements: one of each for all, or one of each for each.
struct Affine {
  const float* scales;
  const float* zeros;
  bool varies;
};

/// Rounds ties to even, and saturates. NaN gives the lowest code.
void quantize(const float* x, int64_t count, Affine affine, CodeRange range, uint8_t* codes);
void dequantize(const uint8_t* codes, int64_t count, Affine affine, CodeRange range, float* y);

}  // namespace tinfer::kernels
