// What every SIMD kernel shares. A kernel's source file is compiled once for each target, and has this form:
//
//     #include "kernels/scale.hpp"
//
//     #undef HWY_TARGET_INCLUDE
//     #define HWY_TARGET_INCLUDE "kernels/scale.cpp"
//     #include <hwy/foreach_target.h>  // Before any -inl.hpp header.
//
//     #include "kernels/simd-inl.hpp"
//
//     HWY_BEFORE_NAMESPACE();
//     namespace tinfer::kernels::HWY_NAMESPACE {
//     void scale(float* x, int64_t count, float factor) {
//       for_each_vector(count, [&](int64_t i, auto lanes) HWY_ATTR {
//         store(load(x + i, lanes) * broadcast(factor), x + i, lanes);
//       });
//     }
//     }  // namespace tinfer::kernels::HWY_NAMESPACE
//     HWY_AFTER_NAMESPACE();
//
//     #if HWY_ONCE
//     namespace tinfer::kernels {
//     void scale(float* x, int64_t count, float factor) { TINFER_DISPATCH(scale)(x, count, factor); }
//     }  // namespace tinfer::kernels
//     #endif
//
// There is no HWY_EXPORT (see target.hpp). Vectors have a size known at compile time, which may be a single lane.
#if defined(TINFER_KERNELS_SIMD_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef TINFER_KERNELS_SIMD_INL_HPP
#undef TINFER_KERNELS_SIMD_INL_HPP
#else
#define TINFER_KERNELS_SIMD_INL_HPP
#endif

#include <hwy/highway.h>

#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include "kernels/target.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;

inline constexpr Floats kFloatTag;
inline constexpr int64_t kLanes = hn::MaxLanes(kFloatTag);
inline constexpr int kRegisters = HWY_TARGET <= HWY_AVX3 || HWY_ARCH_ARM_A64 ? 32 : 16;

/// A count of lanes that is known to fill a vector.
using AllLanes = std::integral_constant<int64_t, kLanes>;

HWY_INLINE Vector zeros() { return hn::Zero(kFloatTag); }
HWY_INLINE Vector broadcast(float value) { return hn::Set(kFloatTag, value); }
HWY_INLINE Vector load(const float* from, AllLanes = {}) { return hn::LoadU(kFloatTag, from); }
HWY_INLINE void store(Vector vector, float* to, AllLanes = {}) { hn::StoreU(vector, kFloatTag, to); }

/// The first `count` lanes, from none to all, and zeros after them. No other memory is touched. It may be unaligned.
HWY_INLINE Vector load(const float* from, int64_t count) {
#if HWY_TARGET <= HWY_AVX2
  return hn::MaskedLoad(hn::FirstN(kFloatTag, count), kFloatTag, from);
#else
  float lanes[kLanes] = {};
  const auto* const bytes = reinterpret_cast<const char*>(from);
  for (int64_t lane = 0; lane < kLanes && lane < count; ++lane) std::memcpy(lanes + lane, bytes + 4 * lane, 4);
  return load(lanes);
#endif
}

/// Writes the first `count` lanes, from none to all. No other memory is touched.
HWY_INLINE void store(Vector vector, float* to, int64_t count) {
#if HWY_TARGET <= HWY_AVX2
  hn::BlendedStore(vector, hn::FirstN(kFloatTag, count), kFloatTag, to);
#else
  float lanes[kLanes];
  store(vector, lanes);
  for (int64_t lane = 0; lane < kLanes && lane < count; ++lane) to[lane] = lanes[lane];
#endif
}

/// The first `count` lanes of `vector`, and `rest` in the others.
HWY_INLINE Vector first_lanes(Vector vector, int64_t count, Vector rest) {
  return hn::IfThenElse(hn::FirstN(kFloatTag, count), vector, rest);
}
HWY_INLINE Vector first_lanes(Vector vector, AllLanes, Vector) { return vector; }

HWY_INLINE float sum_of_lanes(Vector vector) { return hn::GetLane(hn::SumOfLanes(kFloatTag, vector)); }
HWY_INLINE float max_of_lanes(Vector vector) {
#if HWY_TARGET == HWY_EMU128
  // This target's maximum starts from the lowest finite number, and so would never be minus infinity.
  if (hn::AllTrue(kFloatTag, vector == broadcast(hn::GetLane(vector)))) return hn::GetLane(vector);
#endif
  return hn::GetLane(hn::MaxOfLanes(kFloatTag, vector));
}

/// Calls `body(offset, lanes)` for each vector of `count` elements: with `AllLanes`, then with a number for a tail.
template <class Body>
HWY_INLINE void for_each_vector(int64_t count, const Body& body) {
  int64_t offset = 0;
  for (; offset + kLanes <= count; offset += kLanes) body(offset, AllLanes());
  if (offset < count) body(offset, count - offset);
}

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

/// Goes before a loop of constant length over an array of vectors, which stays in registers only if it is unrolled.
#define TINFER_UNROLL _Pragma("GCC unroll 32")
/// In place of HWY_ATTR, for a lambda that works on such an array.
#define TINFER_INLINE_LAMBDA HWY_ATTR __attribute__((always_inline))

#endif
