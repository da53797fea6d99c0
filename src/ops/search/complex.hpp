#pragma once

#include "tinfer/tensor.hpp"

namespace tinfer {

/// A view of a complex tensor as a list of real and imaginary parts. Any other tensor stays as it is.
inline Tensor complex_as_pairs(const Tensor& x) {
  if (x.dtype() != DType::complex64 && x.dtype() != DType::complex128) return x;
  return Tensor::view(x.dtype() == DType::complex64 ? DType::float32 : DType::float64, {2 * x.size()}, x.raw());
}

}  // namespace tinfer
