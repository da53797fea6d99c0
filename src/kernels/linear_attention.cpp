#include "kernels/linear_attention.hpp"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/linear_attention.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {
namespace {

/// Each column of the state evolves on its own, so a strip of them goes through all the steps in the nearest cache.
constexpr int kStateVectors = 4;
constexpr int64_t kStateColumns = kStateVectors * kLanes;

/// Calls `body(vector, offset)` across a strip.
template <class Body>
HWY_INLINE void across_state(const Body& body) {
  TINFER_UNROLL
  for (int vector = 0; vector < kStateVectors; ++vector) body(vector, vector * kLanes);
}

void advance_state(const LinearAttentionHead& head, int64_t step, int64_t column, int64_t columns, float* state) {
  static constexpr float kNoDecay = 1;
  const float* key = head.keys[step];
  const float* decay = head.decays.data ? head.decays[step] : &kNoDecay;
  const int64_t decay_stride = head.decays.data && head.decay_per_feature ? 1 : 0;
  const int64_t features = head.key_features;
  const auto lanes = [&](int64_t i) { return std::clamp<int64_t>(columns - i, 0, kLanes); };
  Vector sums[kStateVectors];
  Vector updates[kStateVectors];
  const auto read = [&](const auto& factor) TINFER_INLINE_LAMBDA {
    across_state([&](int v, int64_t) TINFER_INLINE_LAMBDA { sums[v] = zeros(); });
    for (int64_t k = 0; k < features; ++k) {
      const Vector weight = broadcast(factor(k));
      across_state([&](int v, int64_t i) TINFER_INLINE_LAMBDA {
        sums[v] = hn::MulAdd(weight, load(state + k * kStateColumns + i), sums[v]);
      });
    }
  };

  across_state([&](int v, int64_t i)
                   TINFER_INLINE_LAMBDA { updates[v] = load(head.values[step] + column + i, lanes(i)); });
  if (head.rates.data) {
    read([&](int64_t k) { return key[k] * decay[k * decay_stride]; });
    const Vector rate = broadcast(*head.rates[step]);
    across_state([&](int v, int64_t) TINFER_INLINE_LAMBDA { updates[v] = rate * (updates[v] - sums[v]); });
  }
  for (int64_t k = 0; k < features; ++k) {
    const Vector kept = broadcast(decay[k * decay_stride]);
    const Vector weight = broadcast(key[k]);
    float* row = state + k * kStateColumns;
    across_state([&](int v, int64_t i)
                     TINFER_INLINE_LAMBDA { store(hn::MulAdd(weight, updates[v], kept * load(row + i)), row + i); });
  }
  for (int64_t reader = 0; reader < head.readers; ++reader) {
    const float* query = head.queries[step] + reader * features;
    float* output = head.outputs[step] + reader * head.value_features + column;
    read([&](int64_t k) { return query[k]; });
    across_state([&](int v, int64_t i)
                     TINFER_INLINE_LAMBDA { store(sums[v] * broadcast(head.scale), output + i, lanes(i)); });
  }
}

}  // namespace

void attend_linearly(const LinearAttentionHead& head, Scratch& scratch) {
  const Scratch::Frame frame(scratch);
  float* state = scratch.take<float>(head.key_features * kStateColumns);
  for (int64_t column = 0; column < head.value_features; column += kStateColumns) {
    const int64_t columns = std::min(kStateColumns, head.value_features - column);
    std::fill_n(state, head.key_features * kStateColumns, 0.0f);
    for (int64_t k = 0; head.past && k < head.key_features; ++k) {
      std::copy_n(head.past + k * head.value_features + column, columns, state + k * kStateColumns);
    }
    for (int64_t step = 0; step < head.steps; ++step) advance_state(head, step, column, columns, state);
    for (int64_t k = 0; head.present && k < head.key_features; ++k) {
      std::copy_n(state + k * kStateColumns, columns, head.present + k * head.value_features + column);
    }
  }
}

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tinfer::kernels {

void attend_linearly(const LinearAttentionHead& head, Scratch& scratch) {
  TINFER_DISPATCH(attend_linearly)(head, scratch);
}

}  // namespace tinfer::kernels
#endif
