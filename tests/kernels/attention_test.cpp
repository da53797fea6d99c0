#include "kernels/attention.hpp"

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "kernels/targets.hpp"

namespace tinfer::kernels {
namespace {

/// The largest difference from attention as defined, in float64. The second query has all its keys masked.
double attention_error(int64_t rows, int64_t keys, int64_t features, bool zero_nan_weights) {
  std::minstd_rand engine;
  const auto random = [&](int64_t count) {
    std::vector<float> values(count);
    for (float& value : values) value = static_cast<float>(engine() % 4096) / 1000 - 2;
    return values;
  };
  const std::vector<float> q = random(rows * features), k = random(keys * features), v = random(keys * features);
  std::vector<float> mask = random(rows * keys);
  std::fill_n(&mask[keys], keys + keys / 2, -INFINITY);
  std::vector<float> output(rows * features);
  Scratch scratch;
  attend({.rows = rows,
          .queries = q.data(),
          .query_stride = features,
          .keys = {k.data(), features, keys, 1, features},
          .values = {v.data(), keys, features, features, 1},
          .scale = 0.25f,
          .mask = mask.data(),
          .mask_stride = keys,
          .zero_nan_weights = zero_nan_weights,
          .output = output.data(),
          .output_stride = features},
         scratch);

  double worst = 0;
  for (int64_t row = 0; row < rows; ++row) {
    std::vector<double> sums(features);
    double total = 0;
    for (int64_t key = 0; key < keys; ++key) {
      double score = mask[row * keys + key];
      for (int64_t i = 0; i < features; ++i) score += 0.25 * q[row * features + i] * k[key * features + i];
      total += std::exp(score);
      for (int64_t i = 0; i < features; ++i) sums[i] += std::exp(score) * v[key * features + i];
    }
    for (int64_t i = 0; i < features; ++i) {
      const double expected = total == 0 && zero_nan_weights ? 0 : sums[i] / total;
      const float actual = output[row * features + i];
      if (std::isnan(expected) != std::isnan(actual)) return INFINITY;
      worst = std::fmax(worst, std::abs(actual - expected));
    }
  }
  return worst;
}

TEST_CASE("attention matches its definition") {
  for_each_target([] {
    for (const bool zero_nan_weights : {false, true}) {
      CHECK(attention_error(3, 1, 1, zero_nan_weights) < 1e-5);
      CHECK(attention_error(7, 16, 32, zero_nan_weights) < 1e-5);
      CHECK(attention_error(53, 77, 21, zero_nan_weights) < 1e-5);
    }
  });
}

}  // namespace
}  // namespace tinfer::kernels
