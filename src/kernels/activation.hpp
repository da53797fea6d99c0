// The functions that a GEMM or a convolution can apply to its results while they are still at hand.
#pragma once

#include <cstdint>
#include <limits>
#include <string_view>

namespace tinfer::kernels {

/// NaN stays NaN under each of them.
struct Activation {
  enum class Kind : uint8_t {
    none,
    clip,          ///< `min(max(x, alpha), beta)`
    leaky_relu,    ///< `x < 0 ? alpha * x : x`
    hard_sigmoid,  ///< `clip(alpha * x + beta, 0, 1)`
    hard_swish,    ///< `x * clip(alpha * x + beta, 0, 1)`
    sigmoid,
    silu,
    tanh,
    gelu,
    gelu_tanh,
  };

  Kind kind = Kind::none;
  float alpha = 0;
  float beta = 0;

  static constexpr Activation clip(float low, float high) { return {.kind = Kind::clip, .alpha = low, .beta = high}; }
  static constexpr Activation relu() { return clip(0, std::numeric_limits<float>::infinity()); }

  bool is_none() const { return kind == Kind::none; }
  friend bool operator==(const Activation&, const Activation&) = default;
};

/// A name for dumps and profiles, such as "relu".
std::string_view to_string(const Activation& activation);

/// Writes the activation of `count` elements of `x` to `y`, which may be the same memory.
void activate(const Activation& activation, const float* x, float* y, int64_t count);

/// The same in place, for `rows` rows of `columns` elements that start `stride` elements apart.
void activate_rows(const Activation& activation, float* y, int64_t rows, int64_t columns, int64_t stride);

}  // namespace tinfer::kernels
