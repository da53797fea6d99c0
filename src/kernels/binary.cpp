#include "kernels/binary.hpp"

#include <cmath>
#include <string>

#include "core/convert.hpp"
#include "core/error.hpp"
#include "kernels/blocks.hpp"
#include "kernels/wrapping.hpp"
#include "tinfer/op/dtypes.hpp"

namespace tinfer::kernels {
namespace {

/// Whether the CPU's division would overflow on this divisor, for the lowest dividend. Zero is an error.
template <class T>
bool is_minus_one(T divisor) {
  require(divisor != 0, "integer division by zero");
  return std::is_signed_v<T> && divisor == static_cast<T>(-1);
}

template <class T>
T quotient(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    if (is_minus_one(b)) return wrapping_neg(a);
  }
  return a / b;
}

template <class T>
T truncated_remainder(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return is_minus_one(b) ? 0 : a % b;
  } else {
    return std::fmod(a, b);
  }
}

template <class T>
T floored_remainder(T a, T b) {
  const T rest = truncated_remainder(a, b);
  if (rest == 0) return static_cast<T>(std::copysign(0, b));
  return (rest < T{0}) != (b < T{0}) ? rest + b : rest;
}

template <class T>
T power(T base, T exponent) {
  if constexpr (std::is_integral_v<T>) {
    if (exponent < T{0}) return exponent % 2 != 0 ? quotient(T{1}, base) : wrapping_abs(quotient(T{1}, base));
    T result = 1;
    for (; exponent != 0; exponent /= 2, base = wrapping_mul(base, base)) {
      if (exponent % 2 != 0) result = wrapping_mul(result, base);
    }
    return result;
  } else {
    return std::pow(base, exponent);
  }
}

template <class T>
bool shifts_all_out(T distance) {
  return static_cast<uint64_t>(distance) >= 8 * sizeof(T);
}

template <class T>
void map_bits(BinaryFunction function, const Block& block) {
  using enum BinaryFunction;
  const auto map = [&](auto f) { block.map<T, T, T>(f); };
  // clang-format off
  switch (function) {
    case bit_and:    return map(std::bit_and<>());
    case bit_or:     return map(std::bit_or<>());
    case bit_xor:    return map(std::bit_xor<>());
    case shift_left: return map([](T a, T b) { return shifts_all_out(b) ? 0 : a << b; });
    default:         return map([](T a, T b) { return shifts_all_out(b) ? static_cast<T>(-(a < T{0})) : a >> b; });
  }
  // clang-format on
}

template <class T>
void map_numbers(BinaryFunction function, const Block& block) {
  using enum BinaryFunction;
  const auto map = [&](auto f) { block.map<T, T, T>(f); };
  // clang-format off
  switch (function) {
    case add:        return map(wrapping_add);
    case sub:        return map(wrapping_sub);
    case mul:        return map(wrapping_mul);
    case div:        return map([](T a, T b) { return quotient(a, b); });
    case min:        return map(min_or_nan);
    case max:        return map(max_or_nan);
    case prelu:      return map([](T a, T b) { return a < T{0} ? wrapping_mul(a, b) : a; });
    case pow:        return map(power<T>);
    case mod:        return map(floored_remainder<T>);
    case fmod:       return map(truncated_remainder<T>);
    case equal:      return block.map<bool, T, T>(std::equal_to<>());
    case less:       return block.map<bool, T, T>(std::less<>());
    case less_equal: return block.map<bool, T, T>(std::less_equal<>());
    default:         if constexpr (std::is_integral_v<T>) map_bits<T>(function, block);
  }
  // clang-format on
}

void binary_in(ThreadPool& pool, DType carrier, BinaryFunction function, const Tensor& a, const Tensor& b, Tensor& y) {
  void (*map)(BinaryFunction, const Block&) = map_numbers<uint8_t>;
  if (carrier == DType::string) {
    map = [](BinaryFunction, const Block& block) { block.map<bool, std::string, std::string>(std::equal_to<>()); };
  } else if (carrier != DType::boolean) {
    dispatch<float, double, int64_t, int32_t, uint64_t, uint8_t>(carrier, [&]<class T>() { map = map_numbers<T>; });
  }
  const int64_t cost = function >= BinaryFunction::pow && function <= BinaryFunction::fmod ? 30 : 3;
  for_each_block(pool, {{a, carrier}, {b, carrier}}, y, is_comparison(function) ? DType::boolean : carrier, cost,
                 [&](const Block& block) { map(function, block); });
}

void raise_to_power(ThreadPool& pool, const Tensor& base, const Tensor& exponent, Tensor& y) {
  const bool real = kFloats.contains(base.dtype()) || kFloats.contains(exponent.dtype());
  if (real && exponent.size() == 1) {
    double value = 0;
    convert(exponent.dtype(), exponent.raw(), DType::float64, reinterpret_cast<std::byte*>(&value), 1);
    if (value == 2) return binary(pool, BinaryFunction::mul, base, base, y);
    if (value == 3 && base.dtype() == DType::float32) {
      return for_each_block(pool, {{base, DType::float32}}, y, DType::float32, 2,
                            [](const Block& block) { block.map<float, float>([](float x) { return x * x * x; }); });
    }
  }
  const DType mixed = real ? DType::float64 : DType::int64;
  const DType carrier = base.dtype() == exponent.dtype() ? arithmetic_carrier(base.dtype()) : mixed;
  binary_in(pool, carrier, BinaryFunction::pow, base, exponent, y);
}

}  // namespace

void binary(ThreadPool& pool, BinaryFunction function, const Tensor& a, const Tensor& b, Tensor& y) {
  using enum BinaryFunction;
  if (function <= prelu && a.dtype() == DType::float32) return binary_simd(pool, function, a, b, y);
  if (function == pow) return raise_to_power(pool, a, b, y);
  if (function == greater) return binary(pool, less, b, a, y);
  if (function == greater_equal) return binary(pool, less_equal, b, a, y);
  binary_in(pool, arithmetic_carrier(a.dtype()), function, a, b, y);
}

void select(ThreadPool& pool, const Tensor& condition, const Tensor& a, const Tensor& b, Tensor& y) {
  const DType dtype = y.dtype();
  for_each_block(pool, {{condition, DType::boolean}, {a, dtype}, {b, dtype}}, y, dtype, 3, [=](const Block& block) {
    dispatch_size(dtype, [&]<class T>() {
      // NOLINTNEXTLINE(performance-unnecessary-value-param): with both loaded, the choice vectorises.
      block.map<T, uint8_t, T, T>([](uint8_t first, T one, T other) { return first != 0 ? one : other; });
    });
  });
}

}  // namespace tinfer::kernels
