#pragma once

#include <cstdint>
#include <optional>
#include <random>

namespace tinfer {

/// The source of all operators' random numbers. With a seed, they are those of NumPy's `RandomState(seed)`.
/// Operators keep no state, so each evaluation makes its own: a seeded one gives the same numbers every time.
class RandomGenerator {
 public:
  explicit RandomGenerator(std::optional<uint32_t> seed) : bits_(seed ? *seed : std::random_device()()) {}

  /// At least 0 and less than 1.
  double uniform() {
    const auto high_bits = static_cast<int64_t>(bits_() >> 5);
    return static_cast<double>(high_bits << 26 | static_cast<int64_t>(bits_() >> 6)) * 0x1p-53;
  }

  /// With mean 0 and variance 1.
  double normal();

 private:
  std::mt19937 bits_;
  std::optional<double> spare_normal_;
};

}  // namespace tinfer
