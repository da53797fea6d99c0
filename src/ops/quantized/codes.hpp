// What the quantised operators share.
#pragma once

#include "core/convert.hpp"
#include "kernels/quantize.hpp"
#include "tinfer/op/dtypes.hpp"
#include "tinfer/op/scratch.hpp"
#include "tinfer/tensor.hpp"

namespace tinfer {

inline constexpr DTypeSet kByteCodes{DType::int8, DType::uint8};
inline constexpr DTypeSet kFloat8Codes{DType::float8_e4m3fn, DType::float8_e4m3fnuz, DType::float8_e5m2,
                                       DType::float8_e5m2fnuz};
/// The types of the numbers that codes stand for.
inline constexpr DTypeSet kQuantizedReals = kHalfFloats | DTypeSet{DType::float32};

/// For an integer type of at most 16 bits.
inline kernels::CodeRange code_range(DType dtype) {
  const int32_t count = 1 << bits_of(dtype);
  const int32_t low = (kSigned | DTypeSet{DType::int4, DType::int2}).contains(dtype) ? -count / 2 : 0;
  return {.low = low, .high = low + count - 1};
}

inline const uint8_t* codes_of(const Tensor& tensor) { return reinterpret_cast<const uint8_t*>(tensor.raw()); }
inline uint8_t* codes_of(Tensor& tensor) { return reinterpret_cast<uint8_t*>(tensor.raw()); }

/// `count` elements from `first` on as `T`: the tensor's own, or else converted into the scratch.
template <class T>
const T* elements_as(const Tensor& tensor, int64_t first, int64_t count, Scratch& scratch) {
  if (tensor.dtype() == dtype_of<T>) return tensor.data<T>() + first;
  T* converted = scratch.take<T>(count);
  convert(tensor.dtype(), tensor.raw() + first * size_of(tensor.dtype()), dtype_of<T>,
          reinterpret_cast<std::byte*>(converted), count);
  return converted;
}

}  // namespace tinfer
