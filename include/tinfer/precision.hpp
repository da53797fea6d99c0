#pragma once

#include <cstdint>

#include "tinfer/export.h"

namespace tinfer {

/// The arithmetic of matrix products, convolutions, attention and recurrent cells.
enum class Precision : uint8_t {
  f32,
  /// Their operands are rounded to bfloat16 wherever that is faster. Sums, and every tensor, keep their own types.
  bf16
};

/// What a request comes to on this CPU: `f32` if it has no instructions for the precision.
TINFER_API Precision available_precision(Precision requested);

}  // namespace tinfer
