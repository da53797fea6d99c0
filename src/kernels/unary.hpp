// Functions of one element.
#pragma once

#include <cstdint>
#include <optional>

#include "kernels/activation.hpp"
#include "tinfer/op/thread_pool.hpp"
#include "tinfer/tensor.hpp"

namespace tinfer::kernels {

/// The formula of each kind, and so the meaning of `alpha` and `beta`, is in unary.cpp.
struct UnaryFunction {
  // clang-format off
  enum class Kind : uint8_t {
    abs, neg, sign, ceil, floor, round, reciprocal, sqrt, exp, log, erf, erfc,
    sin, cos, tan, asin, acos, atan, sinh, cosh, tanh, asinh, acosh, atanh,
    relu, leaky_relu, thresholded_relu, shrink, elu, celu, hard_sigmoid, hard_swish,
    sigmoid, swish, gelu, gelu_tanh, softplus, softsign, mish,
    is_nan, is_inf, logical_not, bitwise_not,
  };
  // clang-format on

  Kind kind;
  float alpha = 0;
  float beta = 0;

  /// The same function as an epilogue, if it is one of those.
  std::optional<Activation> activation() const;
};

/// `y` has the shape of `x` and may be the same memory. Its dtype is that of `x`, or bool for a test.
void unary(ThreadPool& pool, const UnaryFunction& function, const Tensor& x, Tensor& y);

/// The same for float32, and the functions up to `mish`.
void unary_simd(const UnaryFunction& function, const float* x, float* y, int64_t count);

/// The standard library's takes several times as long as its other common functions.
void tanh_simd(const double* x, double* y, int64_t count);

}  // namespace tinfer::kernels
