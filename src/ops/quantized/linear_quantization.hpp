#pragma once

#include "tinfer/op/op.hpp"

namespace tinfer {

/// `real = (code - zero) * scale` in float32, with one scale and zero point for a whole tensor of int8 or uint8. The
/// scale is positive and finite.
struct CodeScale {
  DType dtype;
  float scale;
  int32_t zero;

  void quantize(const float* x, int64_t count, uint8_t* codes) const;
  void dequantize(const uint8_t* codes, int64_t count, float* y) const;

  friend bool operator==(const CodeScale&, const CodeScale&) = default;
};

/// For uint8 codes over a range that includes zero. The scale may be any number.
CodeScale scale_over_range(float low, float high);

/// Quantises to uint8 over the range of `x`, widened to include zero.
CodeScale quantize_over_range(const float* x, int64_t count, uint8_t* codes, ThreadPool& pool);

/// QuantizeLinear or DequantizeLinear, as the optimizer sees them. Inputs: data, scales and optional zero points.
class LinearQuantization : public Op {
 public:
  /// The axis along which the scales vary, if there are several. It may be negative.
  virtual int64_t axis() const = 0;
  /// How many indices of that axis share a scale, or 0 if the scales are a vector.
  virtual int64_t block_size() const = 0;
  /// Whether a quotient is rounded to a half float whatever the type of the scales.
  virtual bool has_half_precision() const { return false; }
  /// Whether these are weights, and the model allows what they multiply to be rounded to 8 bits in each run.
  virtual bool may_round_operand() const { return false; }
};

}  // namespace tinfer
