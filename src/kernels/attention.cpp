#include "kernels/attention.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/attention.cpp"
#include <hwy/foreach_target.h>

#include "kernels/math-inl.hpp"
#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kQueriesAtOnce = 2 * kGemmRowStep;

/// Scales and masks a row of scores, and returns the largest. The row is padded to whole vectors with minus infinity.
HWY_INLINE float finish_scores(float* scores, int64_t count, float scale, const float* mask) {
  const Vector lowest = broadcast(-std::numeric_limits<float>::infinity());
  Vector largest = lowest;
  for_each_vector(count, [&](int64_t i, auto lanes) HWY_ATTR {
    const Vector score = hn::MulAdd(load(scores + i, lanes), broadcast(scale), mask ? load(mask + i, lanes) : zeros());
    const Vector padded = first_lanes(score, lanes, lowest);
    store(padded, scores + i);
    largest = hn::Max(largest, padded);
  });
  return max_of_lanes(largest);
}

/// Turns a padded row of scores into weights, and returns their sum.
HWY_INLINE float exponentiate_scores(float* scores, int64_t count, float largest) {
  Vector sum = zeros();
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vector weight = exp_of_nonpositive(load(scores + i) - broadcast(largest));
    store(weight, scores + i);
    sum += weight;
  }
  return sum_of_lanes(sum);
}

/// Leaves the weights of `rows` queries from `first` on, and for each the factor that makes them sum to one.
void weigh_keys(const AttentionHead& head, int64_t first, int64_t rows, float* scores, int64_t stride, float* factors) {
  const int64_t keys = head.keys.columns;
  // Separate loops let the CPU overlap the reductions of neighbouring rows.
  float largest[kQueriesAtOnce];
  for (int64_t row = 0; row < rows; ++row) {
    const float* mask = head.mask ? head.mask + (first + row) * head.mask_stride : nullptr;
    largest[row] = finish_scores(scores + row * stride, keys, head.scale, mask);
  }
  for (int64_t row = 0; row < rows; ++row) {
    factors[row] = 1 / exponentiate_scores(scores + row * stride, keys, largest[row]);
  }
  for (int64_t row = 0; row < rows; ++row) {
    if (keys > 0 && !(head.zero_nan_weights && std::isnan(factors[row]))) continue;
    std::fill_n(scores + row * stride, keys, 0.0f);
    factors[row] = 1;
  }
}

PackedMatrix pack_in_scratch(const StridedMatrix& matrix, Scratch& scratch) {
  return kernels::pack_matrix(matrix, scratch.take<float>(packed_size(matrix.depth, matrix.columns)));
}

}  // namespace

void attend(const AttentionHead& head, Scratch& scratch) {
  const Scratch::Frame frame(scratch);
  const PackedMatrix keys = pack_in_scratch(head.keys, scratch);
  const PackedMatrix values = pack_in_scratch(head.values, scratch);
  const int64_t stride = round_up(keys.columns, kLanes);
  float* scores = scratch.take<float>(kQueriesAtOnce * stride);
  float factors[kQueriesAtOnce];
  for (int64_t first = 0; first < head.rows; first += kQueriesAtOnce) {
    const int64_t rows = std::min(kQueriesAtOnce, head.rows - first);
    const GemmRows queries{.data = head.queries + first * head.query_stride, .stride = head.query_stride};
    kernels::gemm({.rows = rows, .a = queries, .b = keys, .c = scores, .c_stride = stride});
    weigh_keys(head, first, rows, scores, stride, factors);

    float* output = head.output + first * head.output_stride;
    const GemmRows weights{.data = scores, .stride = stride};
    kernels::gemm({.rows = rows, .a = weights, .b = values, .c = output, .c_stride = head.output_stride});
    for (int64_t row = 0; row < rows; ++row, output += head.output_stride) {
      const Vector factor = broadcast(factors[row]);
      for_each_vector(values.columns, [&](int64_t i, auto lanes)
                                          HWY_ATTR { store(load(output + i, lanes) * factor, output + i, lanes); });
    }
  }
}

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tinfer::kernels {

void attend(const AttentionHead& head, Scratch& scratch) { TINFER_DISPATCH(attend)(head, scratch); }

}  // namespace tinfer::kernels
#endif
