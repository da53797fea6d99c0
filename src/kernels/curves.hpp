// Cheap forms of GELU and SiLU, for results that need only the precision of bfloat16.
#pragma once

#include "kernels/activation.hpp"

namespace tinfer::kernels {

/// An activation as `max(x, 0)` plus a piecewise quadratic of `t = min(|x|, limit)`, to within 4e-4. The pieces are
/// the quarters of the first four octaves of `1 + scale * t`, so they are shortest near zero. The last one is zero.
struct Curve {
  static constexpr int kPieces = 16;

  alignas(64) float coefficients[3][kPieces];  ///< By the power of `t`.
  float scale;
  float limit;
};

/// Null if the activation has no such form.
const Curve* curve_of(const Activation& activation);

}  // namespace tinfer::kernels
