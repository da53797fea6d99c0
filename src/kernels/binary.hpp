// Functions of two or three elements, with NumPy's broadcasting.
#pragma once

#include <cstdint>

#include "tinfer/op/thread_pool.hpp"
#include "tinfer/tensor.hpp"

namespace tinfer::kernels {

// clang-format off
enum class BinaryFunction : uint8_t {
  add, sub, mul,
  div,   ///< Integers round towards zero.
  min, max, prelu, pow,
  mod,   ///< With the sign of the divisor.
  fmod,  ///< With the sign of the dividend.
  bit_and, bit_or, bit_xor,  ///< Of integers or of bools.
  shift_left, shift_right,
  equal, less, less_equal, greater, greater_equal,
};
// clang-format on

constexpr bool is_comparison(BinaryFunction function) { return function >= BinaryFunction::equal; }

/// `a` and `b` broadcast to the shape of `y`, which may be the same memory as one that has its shape. The dtype of `y`
/// is that of `a`, or bool for a comparison. Integers wrap; dividing one by zero is an error.
void binary(ThreadPool& pool, BinaryFunction function, const Tensor& a, const Tensor& b, Tensor& y);

/// The same for float32, and the functions up to `prelu`.
void binary_simd(ThreadPool& pool, BinaryFunction function, const Tensor& a, const Tensor& b, Tensor& y);

/// `condition ? a : b`, for any dtype.
void select(ThreadPool& pool, const Tensor& condition, const Tensor& a, const Tensor& b, Tensor& y);

}  // namespace tinfer::kernels
