// Each source type is widened exactly to one of five carriers, a block at a time, and each carrier is narrowed to
// every target. A source that is a carrier itself, or a target that is the source's carrier, takes one step.
#include "core/convert.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <functional>
#include <limits>
#include <string>

#include "core/error.hpp"
#include "core/minifloat.hpp"
#include "core/vectorized.hpp"
#include "tinfer/op/dtypes.hpp"

namespace tinfer {
namespace {

constexpr int64_t kConvertBlock = 512;

template <class From, class To, class Function>
void transform_as(const void* source, void* target, int64_t count, Function function) {
  const auto* from = static_cast<const From*>(source);
  auto* to = static_cast<To*>(target);
  const auto loop = [=] {
    for (int64_t i = 0; i < count; ++i) to[i] = static_cast<To>(function(from[i]));
  };
  // Only the conversions that are a few instructions gain from wider vectors.
  if constexpr (std::is_empty_v<Function> && sizeof(From) + sizeof(To) <= 8) {
    vectorized(loop);
  } else {
    loop();
  }
}

Minifloat tiny_float_format(DType dtype) {
  using Specials = Minifloat::Specials;
  switch (dtype) {
    case DType::float8_e4m3fn: return {4, 3, 7, Specials::all_ones_is_nan};
    case DType::float8_e4m3fnuz: return {4, 3, 8, Specials::negative_zero_is_nan};
    case DType::float8_e5m2: return {5, 2, 15, Specials::ieee};
    case DType::float8_e5m2fnuz: return {5, 2, 16, Specials::negative_zero_is_nan};
    case DType::float6_e2m3fn: return {2, 3, 1, Specials::none};
    case DType::float6_e3m2fn: return {3, 2, 3, Specials::none};
    default: return {2, 1, 1, Specials::none};
  }
}

constexpr uint32_t kE8m0Nan = 0xff;

float decode_e8m0(uint32_t code) {
  if (code == kE8m0Nan) return std::numeric_limits<float>::quiet_NaN();
  return std::bit_cast<float>(std::max(code << 23, 1U << 22));  // 2^-127 is a denormal.
}

uint32_t encode_e8m0(float value, const ConvertOptions& options) {
  using Rounding = ConvertOptions::Rounding;
  constexpr uint32_t kSmallest = 1U << 22;
  if (std::isnan(value)) return kE8m0Nan;
  const uint32_t size = std::bit_cast<uint32_t>(value) & 0x7fffffff;
  if (size <= kSmallest) return size == kSmallest || options.saturate ? 0 : kE8m0Nan;
  const Rounding rounding = options.power_of_two;
  const uint32_t halfway = size < (1U << 23) ? 1U << 21 : 1U << 22;
  const uint32_t carry = rounding == Rounding::up ? (1U << 23) - 1 : rounding == Rounding::nearest ? halfway : 0;
  return std::min((size + carry) >> 23, options.saturate ? kE8m0Nan - 1 : kE8m0Nan);
}

/// Drops the fraction. NaN gives 0. A value beyond 32 bits, or 64 for the wide types, is clamped to them first.
template <class To, class From>
To truncate_to(From value) {
  if constexpr (std::is_same_v<To, uint64_t>) {
    if (value >= From{0x1p63}) return value < From{0x1p64} ? static_cast<To>(value) : ~To{0};
  }
  using Wide = std::conditional_t<std::numeric_limits<To>::digits <= 31, int32_t, int64_t>;
  constexpr auto kLowest = static_cast<From>(std::numeric_limits<Wide>::min());
  if (std::abs(value) < -kLowest) return static_cast<To>(static_cast<Wide>(value));
  if (std::isnan(value)) return 0;
  return static_cast<To>(value < 0 ? std::numeric_limits<Wide>::min() : std::numeric_limits<Wide>::max());
}

template <class To, class From>
To cast_number(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
    return truncate_to<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

template <class From, class To>
void cast_numbers(const From* source, To* target, int64_t count) {
  if constexpr (std::is_same_v<From, float> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
    // With no value to clamp, as is usual, both loops vectorise.
    int32_t unusual = 0;
    for (int64_t i = 0; i < count; ++i) unusual |= !(std::abs(source[i]) < 0x1p31F);
    if (unusual == 0)
      return transform_as<From, To>(source, target, count, [](From x) { return static_cast<int32_t>(x); });
  }
  transform_as<From, To>(source, target, count, [](From x) { return cast_number<To>(x); });
}

class TinyInteger {
 public:
  explicit TinyInteger(DType dtype)
      : mask_((1 << bits_of(dtype)) - 1), sign_(dtype == DType::int4 || dtype == DType::int2 ? (mask_ + 1) / 2 : 0) {}

  int decode(int code) const { return ((code & mask_) ^ sign_) - sign_; }

  /// Integers wrap. ONNX leaves a float that is out of range undefined; its published test files have that wrap too.
  template <class T>
  int encode(T value) const {
    return cast_number<int32_t>(value) & mask_;
  }

 private:
  int mask_;
  int sign_;
};

template <class T>
std::string print_number(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(value)) return "NaN";
    if (std::isinf(value)) return value < 0 ? "-INF" : "INF";
  }
  return fmt::format("{}", value);
}

void encode_floats(const float* source, DType to, void* target, int64_t count, const ConvertOptions& options) {
  if (to == DType::float16) {
    encode_float16(source, static_cast<uint16_t*>(target), count);
  } else if (to == DType::bfloat16) {
    transform_as<float, uint16_t>(source, target, count, [](float x) { return encode_bfloat16(x); });
  } else if (to == DType::float8_e8m0fnu) {
    transform_as<float, uint8_t>(source, target, count, [&](float x) { return encode_e8m0(x, options); });
  } else {
    const Minifloat format = tiny_float_format(to);
    transform_as<float, uint8_t>(source, target, count, [=](float x) { return format.encode(x, options.saturate); });
  }
}

void decode_floats(DType from, const void* source, float* target, int64_t count) {
  if (from == DType::float16) {
    decode_float16(static_cast<const uint16_t*>(source), target, count);
  } else if (from == DType::bfloat16) {
    transform_as<uint16_t, float>(source, target, count, [](uint16_t code) { return decode_bfloat16(code); });
  } else if (from == DType::float8_e8m0fnu) {
    transform_as<uint8_t, float>(source, target, count, decode_e8m0);
  } else {
    const Minifloat format = tiny_float_format(from);
    transform_as<uint8_t, float>(source, target, count, [=](uint8_t code) { return format.decode(code); });
  }
}

/// The first step, for at most one block.
template <class Carrier>
void widen_block(DType from, const void* source, Carrier* target, int64_t count) {
  if constexpr (std::is_same_v<Carrier, float>) {
    decode_floats(from, source, target, count);
  } else if constexpr (std::is_same_v<Carrier, int64_t>) {
    std::copy_n(static_cast<const uint32_t*>(source), count, target);
  } else if (from == DType::boolean) {
    transform_as<uint8_t, Carrier>(source, target, count, [](uint8_t byte) { return byte != 0; });
  } else if (kTinyIntegers.contains(from)) {
    const TinyInteger format(from);
    transform_as<uint8_t, Carrier>(source, target, count, [=](uint8_t code) { return format.decode(code); });
  } else {
    dispatch<int8_t, uint8_t, int16_t, uint16_t>(
        from, [&]<class T>() { transform_as<T, Carrier>(source, target, count, std::identity()); });
  }
}

/// The second step, for at most one block.
template <class Carrier>
void narrow_block(const Carrier* source, DType to, void* target, int64_t count, const ConvertOptions& options) {
  if (to == DType::string) {
    transform_as<Carrier, std::string>(source, target, count, print_number<Carrier>);
  } else if (kTinyIntegers.contains(to)) {
    const TinyInteger format(to);
    transform_as<Carrier, uint8_t>(source, target, count, [=](Carrier x) { return format.encode(x); });
  } else if (!(kHalfFloats | kTinyFloats).contains(to)) {
    dispatch<float, double, int64_t, int32_t, int16_t, int8_t, uint64_t, uint32_t, uint16_t, uint8_t, bool>(
        to, [&]<class T>() { cast_numbers(source, static_cast<T*>(target), count); });
  } else if constexpr (std::is_same_v<Carrier, float>) {
    encode_floats(source, to, target, count, options);
  } else {
    std::array<float, kConvertBlock> floats;
    transform_as<Carrier, float>(source, floats.data(), count,
                                 [](Carrier x) { return round_to_odd(static_cast<double>(x)); });
    encode_floats(floats.data(), to, target, count, options);
  }
}

template <class Carrier>
void convert_through(DType from, const std::byte* source, DType to, std::byte* target, int64_t count,
                     const ConvertOptions& options) {
  const size_t source_size = size_of(from);
  const size_t target_size = size_of(to);
  std::array<Carrier, kConvertBlock> carried;
  for (int64_t first = 0; first < count; first += kConvertBlock) {
    const int64_t length = std::min(kConvertBlock, count - first);
    const auto* input = reinterpret_cast<const Carrier*>(source + first * source_size);
    void* output = target + first * target_size;
    if constexpr (!std::is_same_v<Carrier, double> && !std::is_same_v<Carrier, uint64_t>) {
      if (from != dtype_of<Carrier>) {
        Carrier* wide = to == dtype_of<Carrier> ? static_cast<Carrier*>(output) : carried.data();
        widen_block(from, input, wide, length);
        input = wide;
      }
    }
    if (to != dtype_of<Carrier>) narrow_block(input, to, output, length, options);
  }
}

/// Converts `text` if all of it is a `T`.
template <class T>
bool parse_as(std::string_view text, DType to, std::byte* target, const ConvertOptions& options) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return false;
  narrow_block(&value, to, target, 1, options);
  return true;
}

void parse_number(const std::string& string, DType to, std::byte* target, const ConvertOptions& options) {
  constexpr std::string_view kSpaces = " \t\r\n";
  std::string_view text = string;
  text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
  text = text.substr(0, text.find_last_not_of(kSpaces) + 1);
  if (text.starts_with('+')) text.remove_prefix(1);
  // Integers are read as such, since a double would lose the low digits of long ones.
  const bool parsed = (kIntegers.contains(to) && (parse_as<int64_t>(text, to, target, options) ||
                                                  parse_as<uint64_t>(text, to, target, options))) ||
                      parse_as<double>(text, to, target, options);
  require(parsed, "cannot read \"{}\" as {}", string, to);
}

}  // namespace

void convert(DType from, const std::byte* source, DType to, std::byte* target, int64_t count,
             const ConvertOptions& options) {
  constexpr DTypeSet kNotConvertible{DType::undefined, DType::complex64, DType::complex128};
  if (from == DType::string) {
    const auto* strings = reinterpret_cast<const std::string*>(source);
    if (to == from) {
      std::copy_n(strings, count, reinterpret_cast<std::string*>(target));
    } else {
      for (int64_t i = 0; i < count; ++i) parse_number(strings[i], to, target + i * size_of(to), options);
    }
  } else if (from == to) {
    if (source != target) std::copy_n(source, count * size_of(from), target);
  } else if (kNotConvertible.contains(from) || kNotConvertible.contains(to)) {
    fail(ErrorCode::unsupported, "cannot convert {} to {}", from, to);
  } else if (from == DType::float64) {
    convert_through<double>(from, source, to, target, count, options);
  } else if (from == DType::uint64) {
    convert_through<uint64_t>(from, source, to, target, count, options);
  } else if (from == DType::int64 || from == DType::uint32) {
    convert_through<int64_t>(from, source, to, target, count, options);
  } else if ((kFloats | kTinyFloats).contains(from)) {
    convert_through<float>(from, source, to, target, count, options);
  } else {
    convert_through<int32_t>(from, source, to, target, count, options);
  }
}

}  // namespace tinfer
