// The floating-point formats of 16 bits and fewer.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

namespace tinfer {

/// A sign bit, an exponent and a mantissa, with denormals.
struct Minifloat {
  /// Which codes are not finite numbers.
  enum class Specials : uint8_t {
    ieee,                  ///< The top exponent holds the infinities and NaNs.
    all_ones_is_nan,       ///< No infinities.
    negative_zero_is_nan,  ///< No infinities.
    none,
  };

  int exponent_bits;
  int mantissa_bits;
  int bias;
  Specials specials;

  constexpr float decode(int32_t code) const {
    const int32_t size = code & (sign() - 1);
    const int32_t widened = size << dropped_bits();
    const auto denormal = std::bit_cast<int32_t>(static_cast<float>(size) * power_of_two(1 - bias - mantissa_bits));
    int32_t bits = select(size < (1 << mantissa_bits), denormal, widened + rebias());
    bits = select(size > largest(), widened | kInfinity, bits);
    if (specials == Specials::negative_zero_is_nan) bits = select(code == sign(), kNan, bits);
    return std::bit_cast<float>(bits | ((code & sign()) << (31 - exponent_bits - mantissa_bits)));
  }

  /// Rounds to nearest, ties to even. What is too large becomes the largest number if `saturate` is set, else
  /// infinity or, failing that, NaN.
  constexpr int32_t encode(float value, bool saturate) const {
    const auto bits = std::bit_cast<int32_t>(value);
    const int32_t size = std::min(bits & 0x7fffffff, kInfinity);
    // Adding this leaves a sum whose last place is the format's smallest denormal.
    const float rounder = power_of_two(24 - bias - mantissa_bits);
    const int32_t denormal =
        std::bit_cast<int32_t>(std::bit_cast<float>(size) + rounder) - std::bit_cast<int32_t>(rounder);
    const int32_t tie_break = (size >> dropped_bits()) & 1;
    const int32_t normal = (size - rebias() + (1 << (dropped_bits() - 1)) - 1 + tie_break) >> dropped_bits();

    int32_t code = select(size < rebias() + (1 << 23), denormal, normal);
    code = std::min(code, saturate || specials == Specials::none ? largest() : largest() + 1);
    code = select((bits & 0x7fffffff) > kInfinity, nan(), code);
    const bool unsigned_zero = specials == Specials::negative_zero_is_nan && code == 0;
    return code | select(unsigned_zero, 0, (bits >> 31) & sign());
  }

  constexpr int32_t sign() const { return 1 << (exponent_bits + mantissa_bits); }
  constexpr int dropped_bits() const { return 23 - mantissa_bits; }
  constexpr int32_t rebias() const { return (127 - bias) << 23; }

  /// The code of the largest finite number.
  constexpr int32_t largest() const {
    if (specials == Specials::ieee) return sign() - 1 - (1 << mantissa_bits);
    return specials == Specials::all_ones_is_nan ? sign() - 2 : sign() - 1;
  }

  /// A format with no NaN gives negative zero for it.
  constexpr int32_t nan() const { return largest() + 1 + (specials == Specials::ieee ? 1 << (mantissa_bits - 1) : 0); }

 private:
  static constexpr int32_t kInfinity = 0x7f800000;
  static constexpr int32_t kNan = 0x7fc00000;

  static constexpr float power_of_two(int exponent) { return std::bit_cast<float>((127 + exponent) << 23); }
  static constexpr int32_t select(bool condition, int32_t a, int32_t b) {
    return b ^ ((a ^ b) & -static_cast<int32_t>(condition));
  }
};

/// Arrays of float16, by the CPU's own instructions where it has them.
void decode_float16(const uint16_t* codes, float* values, int64_t count);
void encode_float16(const float* values, uint16_t* codes, int64_t count);

/// bfloat16 is the upper half of a float32.
constexpr float decode_bfloat16(uint16_t code) { return std::bit_cast<float>(uint32_t{code} << 16); }

constexpr uint16_t encode_bfloat16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const bool is_nan = (bits & 0x7fffffff) > 0x7f800000;
  return static_cast<uint16_t>((is_nan ? bits | 0x400000 : bits + 0x7fff + ((bits >> 16) & 1)) >> 16);
}

/// A float32 that rounds to any narrower format just as `value` itself would: an inexact one has its last bit set.
inline float round_to_odd(double value) {
  const auto nearest = static_cast<float>(value);
  if (nearest == value || std::isnan(value)) return nearest;
  const uint32_t towards_zero = std::bit_cast<uint32_t>(nearest) - (std::abs(nearest) > std::abs(value) ? 1 : 0);
  return std::bit_cast<float>(towards_zero | 1);
}

}  // namespace tinfer
