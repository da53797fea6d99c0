// Arithmetic that is defined for every value: integers wrap, and minima and maxima keep NaN.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <type_traits>

namespace tinfer::kernels {

template <class Operation>
struct Wrapping {
  template <class T>
  constexpr T operator()(T a, T b) const {
    if constexpr (std::is_integral_v<T>) {
      using Unsigned = std::make_unsigned_t<decltype(a + b)>;
      return static_cast<T>(Operation()(static_cast<Unsigned>(a), static_cast<Unsigned>(b)));
    } else {
      return Operation()(a, b);
    }
  }
};

inline constexpr Wrapping<std::plus<>> wrapping_add;
inline constexpr Wrapping<std::minus<>> wrapping_sub;
inline constexpr Wrapping<std::multiplies<>> wrapping_mul;
inline constexpr auto wrapping_neg = []<class T>(T x) { return wrapping_sub(T{0}, x); };
inline constexpr auto wrapping_abs = []<class T>(T x) { return x > T{0} ? x : wrapping_neg(x); };

inline constexpr auto min_or_nan = []<class T>(T a, T b) { return std::isnan(a) ? a : std::min(b, a); };
inline constexpr auto max_or_nan = []<class T>(T a, T b) { return std::isnan(a) ? a : std::max(b, a); };

}  // namespace tinfer::kernels
