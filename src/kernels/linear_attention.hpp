// Attention through a recurrent state of key features by value features.
#pragma once

#include <cstdint>

#include "tinfer/op/scratch.hpp"

namespace tinfer::kernels {

/// Something for each step of a sequence.
template <class T>
struct Stepped {
  T* data = nullptr;
  int64_t stride = 0;

  T* operator[](int64_t step) const { return data + step * stride; }
};

/// At each step the state decays, gains `key x update`, and is read by each query. The update is the value or, with
/// rates, `rate * (value - key * state)`.
struct LinearAttentionHead {
  int64_t steps;
  int64_t key_features;
  int64_t value_features;
  int64_t readers;  ///< The query heads, which lie side by side, as do their outputs.
  Stepped<const float> queries;
  Stepped<const float> keys;
  Stepped<const float> values;
  Stepped<const float> decays;  ///< Optional factors.
  bool decay_per_feature;
  Stepped<const float> rates;  ///< Optional.
  float scale;
  const float* past;  ///< Zeros if null.
  float* present;     ///< Optional.
  Stepped<float> outputs;
};

void attend_linearly(const LinearAttentionHead& head, Scratch& scratch);

}  // namespace tinfer::kernels
