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

/// Quantising and dequantising again: `clamp(round(x / step), low, high) * step`. With a step of 0 it does nothing.
struct Grid {
  float step = 0;
  float low = 0;
  float high = 0;

  friend bool operator==(const Grid&, const Grid&) = default;
};

struct Extremes {
  float low = 0;
  float high = 0;
};

/// The least and the greatest of the elements and 0. NaN is passed over.
Extremes find_extremes(const float* x, int64_t count);

/// Rounds ties to even, and saturates. NaN gives the lowest code.
void quantize(const float* x, int64_t count, Affine affine, CodeRange range, uint8_t* codes);
void dequantize(const uint8_t* codes, int64_t count, Affine affine, CodeRange range, float* y);

}  // namespace tinfer::kernels
