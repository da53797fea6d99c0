#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "tinfer/export.h"

namespace tinfer {

/// An element type, numbered as in ONNX. Types narrower than a byte take the low bits of one byte per element,
/// as in Python's `ml_dtypes`.
enum class DType : uint8_t {
  undefined,
  float32,
  uint8,
  int8,
  uint16,
  int16,
  int32,
  int64,
  string,
  boolean,
  float16,
  float64,
  uint32,
  uint64,
  complex64,
  complex128,
  bfloat16,
  float8_e4m3fn,
  float8_e4m3fnuz,
  float8_e5m2,
  float8_e5m2fnuz,
  uint4,
  int4,
  float4_e2m1fn,
  float8_e8m0fnu,
  uint2,
  int2,
  float6_e2m3fn,
  float6_e3m2fn,
};

/// The bytes that one element takes in memory.
TINFER_API size_t size_of(DType dtype);

/// NumPy's name for the type, such as "float32" or "bool".
TINFER_API std::string_view to_string(DType dtype);

/// The type that `to_string` names so, if there is one.
TINFER_API std::optional<DType> parse_dtype(std::string_view name);

/// The element type that the C++ type `T` stores.
template <class T>
inline constexpr DType dtype_of = DType::undefined;
// clang-format off
template <> inline constexpr DType dtype_of<float> = DType::float32;
template <> inline constexpr DType dtype_of<double> = DType::float64;
template <> inline constexpr DType dtype_of<int8_t> = DType::int8;
template <> inline constexpr DType dtype_of<int16_t> = DType::int16;
template <> inline constexpr DType dtype_of<int32_t> = DType::int32;
template <> inline constexpr DType dtype_of<int64_t> = DType::int64;
template <> inline constexpr DType dtype_of<uint8_t> = DType::uint8;
template <> inline constexpr DType dtype_of<uint16_t> = DType::uint16;
template <> inline constexpr DType dtype_of<uint32_t> = DType::uint32;
template <> inline constexpr DType dtype_of<uint64_t> = DType::uint64;
template <> inline constexpr DType dtype_of<bool> = DType::boolean;
template <> inline constexpr DType dtype_of<std::string> = DType::string;
// clang-format on

}  // namespace tinfer
