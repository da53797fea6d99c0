#pragma once

#include <cstdint>

namespace tinfer::kernels {

/// `y = x / (bias + scale * energy) ^ power`, where that base is positive.
struct ResponseNorm {
  float bias;
  float scale;
  float power;
};

/// For one plane of `area` elements. The energy is the sum of squares over the `planes` planes from `near` on.
void normalize_response(const ResponseNorm& norm, const float* x, const float* near, int64_t planes, int64_t area,
                        float* y);

}  // namespace tinfer::kernels
