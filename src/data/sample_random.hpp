#pragma once

#include <cstdint>

namespace tinfer {

/// SplitMix64. The standard's distributions differ between platforms, and its engines are slow to seed.
class SampleRandom {
 public:
  SampleRandom(uint64_t seed, uint64_t index) : state_(mix(mix(seed + kStep) + index)) {}

  /// From 0 to `most`, inclusive.
  int64_t up_to(int64_t most) { return static_cast<int64_t>(mix(state_ += kStep) % (static_cast<uint64_t>(most) + 1)); }

 private:
  static constexpr uint64_t kStep = 0x9e3779b97f4a7c15;

  static uint64_t mix(uint64_t bits) {
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  }

  uint64_t state_;
};

}  // namespace tinfer
