// What the normalisations share. Their parameters may have other float types than their input.
#pragma once

#include "core/convert.hpp"
#include "tinfer/op/attributes.hpp"
#include "tinfer/op/dtypes.hpp"
#include "tinfer/op/scratch.hpp"

namespace tinfer {

inline float read_epsilon(const Attributes& attributes) { return attributes.get<float>("epsilon", 1e-5F); }

/// The elements as doubles, valid until the scratch's frame ends.
inline const double* read_doubles(Scratch& scratch, const Tensor& tensor) {
  auto* values = scratch.take<double>(tensor.size());
  convert(tensor.dtype(), tensor.raw(), DType::float64, reinterpret_cast<std::byte*>(values), tensor.size());
  return values;
}

/// Sets each element of a float32 or float64 tensor to `value(index)`.
template <class Function>
void write_doubles(Tensor& tensor, const Function& value) {
  dispatch_float(tensor.dtype(), [&]<class T>() {
    for (int64_t index = 0; index < tensor.size(); ++index) tensor.data<T>()[index] = static_cast<T>(value(index));
  });
}

}  // namespace tinfer
