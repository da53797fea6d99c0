// Sets of element types, and the one dispatch from a run-time dtype to a C++ type.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>

#include "tinfer/dtype.hpp"

namespace tinfer {

inline constexpr DType kLastDType = DType::float6_e3m2fn;

class DTypeSet {
 public:
  constexpr DTypeSet() = default;
  constexpr DTypeSet(std::initializer_list<DType> dtypes) {
    for (const DType dtype : dtypes) bits_ |= uint64_t{1} << static_cast<int>(dtype);
  }

  constexpr bool contains(DType dtype) const { return ((bits_ >> static_cast<int>(dtype)) & 1) != 0; }
  constexpr DTypeSet operator|(DTypeSet other) const {
    other.bits_ |= bits_;
    return other;
  }

 private:
  uint64_t bits_ = 0;
};

/// The members, as "float32, float64".
TINFER_API std::string to_string(DTypeSet dtypes);

inline constexpr DTypeSet kHalfFloats{DType::float16, DType::bfloat16};
inline constexpr DTypeSet kNativeFloats{DType::float32, DType::float64};
inline constexpr DTypeSet kFloats = kHalfFloats | kNativeFloats;
inline constexpr DTypeSet kSigned{DType::int8, DType::int16, DType::int32, DType::int64};
inline constexpr DTypeSet kUnsigned{DType::uint8, DType::uint16, DType::uint32, DType::uint64};
inline constexpr DTypeSet kIntegers = kSigned | kUnsigned;
inline constexpr DTypeSet kNumbers = kFloats | kIntegers;
inline constexpr DTypeSet kIndices{DType::int32, DType::int64};
inline constexpr DTypeSet kBool{DType::boolean};
inline constexpr DTypeSet kTinyFloats{DType::float8_e4m3fn,   DType::float8_e4m3fnuz, DType::float8_e5m2,
                                      DType::float8_e5m2fnuz, DType::float4_e2m1fn,   DType::float8_e8m0fnu,
                                      DType::float6_e2m3fn,   DType::float6_e3m2fn};
inline constexpr DTypeSet kTinyIntegers{DType::uint4, DType::int4, DType::uint2, DType::int2};

/// The bits that one element takes when packed, as in a model file.
TINFER_API int bits_of(DType dtype);

[[noreturn, gnu::cold]] TINFER_API void fail_without_kernel(DType dtype);

/// Calls `body.operator()<T>()` for the one of `Types` that stores `dtype`:
///     dispatch<float, double>(x.dtype(), [&]<class T>() { ... x.data<T>() ... });
template <class... Types, class Body>
void dispatch(DType dtype, const Body& body) {
  const bool found = ((dtype == dtype_of<Types> && (body.template operator()<Types>(), true)) || ...);
  if (!found) fail_without_kernel(dtype);
}

template <class Body>
void dispatch_float(DType dtype, const Body& body) {
  dispatch<float, double>(dtype, body);
}

template <class Body>
void dispatch_integer(DType dtype, const Body& body) {
  dispatch<int64_t, int32_t, int16_t, int8_t, uint64_t, uint32_t, uint16_t, uint8_t>(dtype, body);
}

template <class Body>
void dispatch_number(DType dtype, const Body& body) {
  dispatch<float, double, int64_t, int32_t, int16_t, int8_t, uint64_t, uint32_t, uint16_t, uint8_t>(dtype, body);
}

/// Sixteen bytes that move as one.
struct Bytes16 {
  uint64_t low;
  uint64_t high;
};

/// For data movement: calls `body` with a type of the same size as `dtype`, or with std::string.
template <class Body>
void dispatch_size(DType dtype, const Body& body) {
  if (dtype == DType::string) return body.template operator()<std::string>();
  switch (size_of(dtype)) {
    case 1: return body.template operator()<uint8_t>();
    case 2: return body.template operator()<uint16_t>();
    case 4: return body.template operator()<uint32_t>();
    case 8: return body.template operator()<uint64_t>();
    default: return body.template operator()<Bytes16>();
  }
}

}  // namespace tinfer
