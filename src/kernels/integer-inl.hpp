// Vectors of 32-bit integers beside those of floats, and the only integer instructions that Highway lacks.
#if defined(TINFER_KERNELS_INTEGER_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef TINFER_KERNELS_INTEGER_INL_HPP
#undef TINFER_KERNELS_INTEGER_INL_HPP
#else
#define TINFER_KERNELS_INTEGER_INL_HPP
#endif

#include <cstring>

#include "kernels/quantize.hpp"
#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {

inline constexpr hn::Rebind<int32_t, Floats> kIntTag;
inline constexpr hn::Rebind<uint8_t, Floats> kCodeTag;
using IntVector = hn::Vec<hn::Rebind<int32_t, Floats>>;

HWY_INLINE IntVector broadcast_int(int32_t value) { return hn::Set(kIntTag, value); }

template <class Lanes = AllLanes>
HWY_INLINE IntVector load_ints(const void* from, Lanes lanes = {}) {
  return hn::BitCast(kIntTag, load(static_cast<const float*>(from), lanes));
}

template <class Lanes>
HWY_INLINE void store_ints(IntVector vector, void* to, Lanes lanes) {
  store(hn::BitCast(kFloatTag, vector), static_cast<float*>(to), lanes);
}

HWY_INLINE IntVector load_codes(const uint8_t* from, CodeRange range, int64_t lanes) {
#if HWY_TARGET <= HWY_AVX3
  const hn::Vec128<uint8_t> loaded{_mm_maskz_loadu_epi8((1U << lanes) - 1, from)};
#else
  uint8_t padded[kLanes] = {};
  if (lanes < kLanes) from = static_cast<const uint8_t*>(std::memcpy(padded, from, lanes));
  const auto loaded = hn::LoadU(kCodeTag, from);
#endif
  const IntVector low = broadcast_int(range.low);
  const IntVector bytes = hn::PromoteTo(kIntTag, loaded);
  return hn::And(bytes - low, broadcast_int(range.high - range.low)) + low;
}

/// The greater of the two, or `low` for NaN, which is what the maximum of x86 gives.
HWY_INLINE Vector max_dropping_nan(Vector x, Vector low) {
  return HWY_TARGET <= HWY_AVX2 ? hn::Max(x, low) : hn::IfThenElse(x > low, x, low);
}

/// Stores `round(x) + zero`, saturated.
HWY_INLINE void store_codes(Vector x, Vector zero, CodeRange range, uint8_t* to, int64_t lanes) {
  // Adding this rounds to a whole number, which is then in the low bits.
  const Vector rounder = broadcast(0x1.8p23f);
  const Vector low = broadcast(static_cast<float>(range.low)) - zero;
  const Vector high = broadcast(static_cast<float>(range.high)) - zero;
  const Vector whole = hn::Min(max_dropping_nan(x, low), high) + rounder + zero;
  const IntVector codes = hn::And(hn::BitCast(kIntTag, whole), broadcast_int(range.high - range.low));
#if HWY_TARGET <= HWY_AVX3
  _mm_mask_storeu_epi8(to, (1U << lanes) - 1, _mm512_maskz_cvtepi32_epi8(0xffff, codes.raw));
#else
  const auto bytes = hn::U8FromU32(hn::BitCast(hn::Rebind<uint32_t, Floats>(), codes));
  if (kLanes == 1 || lanes == kLanes) return hn::StoreU(bytes, kCodeTag, to);
  uint8_t padded[kLanes];
  hn::StoreU(bytes, kCodeTag, padded);
  std::memcpy(to, padded, lanes);
#endif
}

#if HWY_TARGET <= HWY_AVX2
/// The int8 or uint8 codes of two to four vectors, in order at the start of one.
template <int kCount>
HWY_INLINE auto narrow_to_bytes(const Vector (&x)[kCount], int32_t zero, bool is_signed) {
  // NaN and what is too low become the lowest integer, so only the top needs a bound.
  const auto bounded = [&](int i)
                           TINFER_INLINE_LAMBDA { return hn::Min(broadcast(512), x[std::min(i, kCount - 1)]).raw; };
  const auto offset =
      hn::Set(hn::Repartition<int16_t, Floats>(), static_cast<int16_t>(zero + (is_signed ? 128 : 0))).raw;
#if HWY_TARGET <= HWY_AVX3
  const auto pair = [&](int i) TINFER_INLINE_LAMBDA {
    return _mm512_adds_epi16(_mm512_packs_epi32(_mm512_maskz_cvtps_epi32(0xffff, bounded(i)),
                                                _mm512_maskz_cvtps_epi32(0xffff, bounded(i + 1))),
                             offset);
  };
  const __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
  const IntVector bytes{
      _mm512_maskz_permutexvar_epi32(0xffff, order, _mm512_packus_epi16(pair(0), pair(kCount > 2 ? 2 : 0)))};
#else
  const auto pair = [&](int i) TINFER_INLINE_LAMBDA {
    return _mm256_adds_epi16(_mm256_packs_epi32(_mm256_cvtps_epi32(bounded(i)), _mm256_cvtps_epi32(bounded(i + 1))),
                             offset);
  };
  const __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
  const IntVector bytes{_mm256_permutevar8x32_epi32(_mm256_packus_epi16(pair(0), pair(kCount > 2 ? 2 : 0)), order)};
#endif
  return hn::Xor(bytes, broadcast_int(is_signed ? static_cast<int32_t>(0x80808080) : 0)).raw;
}
#endif

/// The same for several vectors, of which the last has `lanes`. Bytes are narrowed together.
template <int kCount>
HWY_INLINE void store_codes(const Vector (&x)[kCount], float zero, CodeRange range, uint8_t* to, int64_t lanes) {
#if HWY_TARGET <= HWY_AVX2
  if constexpr (kCount >= 2 && kCount <= 4) {
    if (range.high - range.low == 255 && (HWY_TARGET <= HWY_AVX3 || lanes == kLanes)) {
      const auto bytes = narrow_to_bytes(x, static_cast<int32_t>(zero), range.low < 0);
#if HWY_TARGET <= HWY_AVX3
      if (lanes < kLanes)
        return _mm512_mask_storeu_epi8(to, (uint64_t{1} << ((kCount - 1) * kLanes + lanes)) - 1, bytes);
#endif
      std::memcpy(to, &bytes, kCount * kLanes);
      return;
    }
  }
#endif
  TINFER_UNROLL
  for (int i = 0; i < kCount; ++i) {
    store_codes(x[i], broadcast(zero), range, to + i * kLanes, i + 1 < kCount ? kLanes : lanes);
  }
}

/// Stores the codes of `function(vector)` for `count` elements.
template <class Function>
HWY_INLINE void map_to_codes(const float* x, int64_t count, float zero, CodeRange range, uint8_t* to,
                             const Function& function) {
  for (; count >= 4 * kLanes; count -= 4 * kLanes, x += 4 * kLanes, to += 4 * kLanes) {
    const Vector values[] = {function(load(x)), function(load(x + kLanes)), function(load(x + 2 * kLanes)),
                             function(load(x + 3 * kLanes))};
    store_codes(values, zero, range, to, kLanes);
  }
  for_each_vector(count, [&](int64_t i, auto lanes) TINFER_INLINE_LAMBDA {
    store_codes(function(load(x + i, lanes)), broadcast(zero), range, to + i, lanes);
  });
}

/// NaN goes to the lowest point of the grid, as it does to the lowest code.
HWY_INLINE Vector whole_steps(Vector steps, const Grid& grid) {
  return hn::Round(hn::Min(max_dropping_nan(steps, broadcast(grid.low)), broadcast(grid.high)));
}

HWY_INLINE Vector snap(Vector x, const Grid& grid) {
  // Codes have no minus zero, and adding zero removes the one that rounding gives.
  return hn::MulAdd(whole_steps(x * broadcast(1 / grid.step), grid), broadcast(grid.step), broadcast(0));
}

/// The products of bytes and 16-bit numbers, each in a lane of its own.
HWY_INLINE IntVector multiply_small(IntVector bytes, IntVector b) {
#if HWY_TARGET <= HWY_AVX3
  return {_mm512_madd_epi16(bytes.raw, b.raw)};
#elif HWY_TARGET <= HWY_AVX2
  return {_mm256_madd_epi16(bytes.raw, b.raw)};
#else
  return bytes * b;
#endif
}

inline constexpr bool kMayHaveVnni = HWY_TARGET <= HWY_AVX2;

/// Adds to each lane the four products of its unsigned bytes in `a` and its signed bytes in `b`. It never saturates.
template <bool kVnni>
HWY_INLINE IntVector add_byte_products(IntVector sum, IntVector a, IntVector b) {
#if HWY_TARGET <= HWY_AVX2
  // Assembly, because the intrinsic would need all that is around it compiled for one more target.
  if constexpr (kVnni) {
    auto raw = sum.raw;
#if HWY_TARGET <= HWY_AVX3
    asm("vpdpbusd %2, %1, %0" : "+v"(raw) : "v"(a.raw), "v"(b.raw));
#else
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(raw) : "x"(a.raw), "x"(b.raw));
#endif
    return {raw};
  }
  const auto add_pairs = [](auto x, auto y) TINFER_INLINE_LAMBDA {
#if HWY_TARGET <= HWY_AVX3
    return IntVector{_mm512_madd_epi16(x.raw, y.raw)};
#else
    return IntVector{_mm256_madd_epi16(x.raw, y.raw)};
#endif
  };
  const auto left = hn::BitCast(hn::Repartition<uint16_t, Floats>(), a);
  const auto right = hn::BitCast(hn::Repartition<int16_t, Floats>(), b);
  return sum + add_pairs(hn::And(a, broadcast_int(0x00ff00ff)), hn::ShiftRight<8>(hn::ShiftLeft<8>(right))) +
         add_pairs(hn::ShiftRight<8>(left), hn::ShiftRight<8>(right));
#else
  TINFER_UNROLL
  for (int shift = 0; shift < 32; shift += 8) {
    sum += hn::And(hn::ShiftRightSame(a, shift), broadcast_int(0xff)) *
           hn::ShiftRight<24>(hn::ShiftLeftSame(b, 24 - shift));
  }
  return sum;
#endif
}

inline constexpr bool kHasPairProducts = HWY_TARGET <= HWY_AVX2;

/// The same, faster than it is without VNNI, but exact only if the `pairs_fit`: it sums each two products in 16 bits.
HWY_INLINE IntVector add_pair_products(IntVector sum, IntVector a, IntVector b) {
#if HWY_TARGET <= HWY_AVX3
  return sum + multiply_small({_mm512_maddubs_epi16(a.raw, b.raw)}, broadcast_int(0x00010001));
#elif HWY_TARGET <= HWY_AVX2
  return sum + multiply_small({_mm256_maddubs_epi16(a.raw, b.raw)}, broadcast_int(0x00010001));
#else
  return add_byte_products<false>(sum, a, b);
#endif
}

/// Whether each two neighbouring signed bytes sum to at most 128 either way.
HWY_INLINE bool pairs_fit([[maybe_unused]] IntVector b) {
#if HWY_TARGET <= HWY_AVX2
  constexpr hn::Repartition<int16_t, Floats> kPairTag;
  const auto pairs = hn::BitCast(kPairTag, b);
  const auto sums = hn::ShiftRight<8>(hn::ShiftLeft<8>(pairs)) + hn::ShiftRight<8>(pairs);
  return hn::AllFalse(kPairTag, hn::Abs(sums) > hn::Set(kPairTag, 128));
#else
  return true;
#endif
}

#if HWY_ARCH_ARM_A64 && HWY_TARGET == HWY_NEON
/// As `add_byte_products`, for signed bytes in both, on a CPU that has dot products.
HWY_INLINE IntVector add_signed_byte_products(IntVector sum, IntVector a, IntVector b) {
  asm(
#ifndef __ARM_FEATURE_DOTPROD
      ".arch armv8.2-a+dotprod\n\t"
#endif
      "sdot %0.4s, %1.16b, %2.16b"
      : "+w"(sum.raw)
      : "w"(a.raw), "w"(b.raw));
  return sum;
}
#endif

#if HWY_TARGET <= HWY_AVX2
/// Adds the products of unsigned bytes in `a` and signed bytes in `b` to the 16-bit halves of each lane, two to a half.
/// The bytes must be too small to overflow them.
HWY_INLINE IntVector add_byte_pairs(IntVector halves, IntVector a, IntVector b) {
#if HWY_TARGET <= HWY_AVX3
  return {_mm512_add_epi16(halves.raw, _mm512_maddubs_epi16(a.raw, b.raw))};
#else
  return {_mm256_add_epi16(halves.raw, _mm256_maddubs_epi16(a.raw, b.raw))};
#endif
}
#endif

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
