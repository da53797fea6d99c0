// The instructions of AVX512_BF16, which Highway lacks. They are in assembly, because the intrinsics would need all
// that is around them compiled for one more target.
//
// A pair is two bfloat16 numbers in the place of one float, the first in the low half.
#if defined(TINFER_KERNELS_BF16_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef TINFER_KERNELS_BF16_INL_HPP
#undef TINFER_KERNELS_BF16_INL_HPP
#else
#define TINFER_KERNELS_BF16_INL_HPP
#endif

#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {

/// Only code for this target may use pairs, and only if `has_bf16_products()`.
inline constexpr bool kMayHaveBf16 = HWY_TARGET <= HWY_AVX3;

#if HWY_TARGET <= HWY_AVX3

/// Adds to each lane the two products of its pairs.
HWY_INLINE Vector add_pair_products(Vector a, Vector b, Vector sum) {
  auto raw = sum.raw;
  asm("vdpbf16ps %2, %1, %0" : "+v"(raw) : "v"(a.raw), "v"(b.raw));
  return {raw};
}

/// Rounds the lanes of `first` and then those of `second` to the nearest bfloat16.
HWY_INLINE __m512i round_to_bf16(Vector first, Vector second) {
  __m512i rounded;
  asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(rounded) : "v"(first.raw), "v"(second.raw));
  return rounded;
}

/// In each lane, the pair of that lane of `first` and of `second`.
HWY_INLINE Vector pair_up(Vector first, Vector second) {
  const hn::RebindToSigned<Floats> tag;
  const auto order = hn::Iota(tag, 0) * hn::Set(tag, 0x10001) + hn::Set(tag, kLanes << 16);
  return {_mm512_castsi512_ps(_mm512_permutexvar_epi16(order.raw, round_to_bf16(first, second)))};
}

/// Writes all the lanes, from the number at `index` of some pairs on.
HWY_INLINE void store_bf16(Vector vector, float* pairs, int64_t index) {
  __m256i rounded;
  asm("vcvtneps2bf16 %1, %0" : "=v"(rounded) : "v"(vector.raw));
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(reinterpret_cast<uint16_t*>(pairs) + index), rounded);
}

/// Writes `count` numbers as bfloat16.
HWY_INLINE void store_rounded(const float* from, int64_t count, uint16_t* to) {
  for (; count >= 2 * kLanes; count -= 2 * kLanes, from += 2 * kLanes, to += 2 * kLanes) {
    _mm512_storeu_si512(to, round_to_bf16(load(from), load(from + kLanes)));
  }
  if (count == 0) return;
  const __mmask32 mask = (1U << count) - 1;
  const Vector first{_mm512_maskz_loadu_ps(static_cast<__mmask16>(mask), from)};
  const Vector second{_mm512_maskz_loadu_ps(static_cast<__mmask16>(mask >> kLanes), from + kLanes)};
  _mm512_mask_storeu_epi16(to, mask, round_to_bf16(first, second));
}

/// The first or the second number of each pair.
HWY_INLINE Vector half_of_pairs(Vector pairs, bool second) {
  const hn::RebindToUnsigned<Floats> tag;
  const auto bits = hn::BitCast(tag, pairs);
  return hn::BitCast(kFloatTag, second ? hn::And(bits, hn::Set(tag, 0xffff0000)) : hn::ShiftLeft<16>(bits));
}

#else

// Never reached. With these, the kernels that use pairs compile to nothing for the other targets.
HWY_INLINE Vector add_pair_products(Vector, Vector, Vector) { __builtin_trap(); }
HWY_INLINE Vector pair_up(Vector, Vector) { __builtin_trap(); }
HWY_INLINE void store_bf16(Vector, float*, int64_t) { __builtin_trap(); }
HWY_INLINE void store_rounded(const float*, int64_t, uint16_t*) { __builtin_trap(); }
HWY_INLINE Vector half_of_pairs(Vector, bool) { __builtin_trap(); }

#endif

/// `a * b + sum`, of floats or of pairs.
template <bool kBf16>
HWY_INLINE Vector multiply_add(Vector a, Vector b, Vector sum) {
  if constexpr (kBf16) return add_pair_products(a, b, sum);
  return hn::MulAdd(a, b, sum);
}

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
