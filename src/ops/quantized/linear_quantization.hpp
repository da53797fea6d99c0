#pragma once

#include "tinfer/op/op.hpp"

namespace tinfer {

/// QuantizeLinear or DequantizeLinear, as the optimizer sees them. Inputs: data, scales and optional zero points.
class LinearQuantization : public Op {
 public:
  /// The axis along which the scales vary, if there are several. It may be negative.
  virtual int64_t axis() const = 0;
  /// How many indices of that axis share a scale, or 0 if the scales are a vector.
  virtual int64_t block_size() const = 0;
  /// Whether a quotient is rounded to a half float whatever the type of the scales.
  virtual bool has_half_precision() const { return false; }
};

}  // namespace tinfer
