// Weighted sums of elements at listed positions: the inner loops of every operator that resamples an image.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "core/error.hpp"
#include "tinfer/op/scratch.hpp"

namespace tinfer::kernels {

/// The position of a tap that reads zero.
inline constexpr int32_t kOutside = -1;

/// Throws unless 32 bits can number this many positions.
inline void expect_tap_positions(int64_t count) {
  if (count > INT32_MAX) fail(ErrorCode::limit, "cannot interpolate among {} positions", count);
}

/// For each of `points` results, the positions and weights of its taps. Both tables are `taps` by `points`.
template <class T>
struct TapTable {
  TapTable(int64_t taps, int64_t points, Scratch& scratch)
      : taps(taps),
        points(points),
        positions(scratch.take<int32_t>(taps * points)),
        weights(scratch.take<T>(taps * points)) {}

  void set(int64_t tap, int64_t point, int64_t position, T weight) {
    positions[tap * points + point] = static_cast<int32_t>(position);
    weights[tap * points + point] = weight;
  }

  /// The taps over one more axis, of `size` positions: each of these paired with each of `inner`.
  TapTable crossed(const TapTable& inner, int64_t size, Scratch& scratch) const {
    TapTable both(taps * inner.taps, points, scratch);
    for (int64_t tap = 0; tap < both.taps; ++tap) {
      const int64_t a = tap / inner.taps * points;
      const int64_t b = tap % inner.taps * points;
      for (int64_t i = 0; i < points; ++i) {
        const bool outside = (positions[a + i] | inner.positions[b + i]) < 0;
        both.set(tap, i, outside ? kOutside : positions[a + i] * size + inner.positions[b + i],
                 weights[a + i] * inner.weights[b + i]);
      }
    }
    return both;
  }

  int64_t taps;
  int64_t points;
  int32_t* positions;
  T* weights;
};

template <class T>
struct SplitCoordinate {
  int64_t below;
  T fraction;
};

/// A coordinate as the pixel at or below it and the rest. One that is NaN or huge becomes a pixel far outside any
/// image.
template <class T>
SplitCoordinate<T> split_coordinate(T coordinate) {
  constexpr int64_t kFar = int64_t{1} << 40;
  if (!(std::abs(coordinate) < kFar)) return {coordinate > 0 ? kFar : -kFar, 0};
  auto below = static_cast<int64_t>(coordinate);
  below -= static_cast<T>(below) > coordinate;
  return {below, coordinate - static_cast<T>(below)};
}

/// The weight of a tap at `distance` in Keys' cubic convolution with the parameter `a`.
template <class T>
T cubic_weight(T distance, T a) {
  const T x = std::abs(distance);
  if (x <= 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? a * (((x - 5) * x + 8) * x - 4) : 0;
}

/// Writes every point of the table, for positions that are elements of `x`.
void interpolate_elements(const TapTable<float>& table, const float* x, float* y);
void interpolate_elements(const TapTable<double>& table, const double* x, double* y);

/// Writes the points from `begin` up to `end`, for positions and points that are blocks of `length` elements.
void interpolate_blocks(const TapTable<float>& table, int64_t begin, int64_t end, int64_t length, const float* x,
                        float* y);
void interpolate_blocks(const TapTable<double>& table, int64_t begin, int64_t end, int64_t length, const double* x,
                        double* y);

/// `y[i] = x[positions[i]]` for any type of four bytes, where each position is the one before it or the next.
void stretch_elements(const float* x, const int32_t* positions, int64_t count, float* y);

}  // namespace tinfer::kernels
