// The order in which TopK and Unique put numbers.
#pragma once

#include <bit>
#include <cstdint>
#include <limits>
#include <type_traits>

namespace tinfer {

/// A key that compares as the number does. The two zeros are equal, and so are all NaNs, which come last.
template <class T>
uint64_t order_key(T value) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  if constexpr (std::is_floating_point_v<T>) {
    if (value != value) return std::numeric_limits<uint64_t>::max();
    const auto bits = std::bit_cast<uint64_t>(static_cast<double>(value) + 0.0);
    return bits ^ (kSign | -(bits >> 63));
  } else {
    return static_cast<uint64_t>(value) ^ (std::is_signed_v<T> ? kSign : 0);
  }
}

}  // namespace tinfer
