#include "kernels/softmax.hpp"

#include <algorithm>
#include <cmath>

#include "core/arithmetic.hpp"
#include "kernels/fold.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/softmax.cpp"
#include <hwy/foreach_target.h>  // Before any -inl.hpp header.

#include "kernels/math-inl.hpp"
#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {

/// Each pass covers a group of rows, so that the latency of one row's total hides behind the work on the others.
void softmax_rows(const float* x, int64_t rows, int64_t length, bool logarithm, float* y) {
  constexpr int64_t kGroupElements = 4096;
  constexpr int64_t kSumRun = 2048;  // Sums of more elements than this are carried on in a double.
  const int64_t group = std::clamp<int64_t>(kGroupElements / length, 1, kLanes);
  for (; rows > 0; rows -= group, x += group * length, y += group * length) {
    const int64_t count = std::min(group, rows);
    float peaks[kLanes];
    float totals[kLanes] = {};
    fold(Fold::max, {.rows = count, .columns = length, .stride = length}, x, peaks);

    for (int64_t row = 0; row < count; ++row) {
      const Vector peak = broadcast(peaks[row]);
      double total = 0;
      for (int64_t at = row * length, end = at + length; at < end; at += kSumRun) {
        Vector sum = zeros();
        for_each_vector(std::min(kSumRun, end - at), [&](int64_t i, auto lanes) HWY_ATTR {
          const Vector shifted = first_lanes(load(x + at + i, lanes) - peak, lanes, zeros());
          const Vector power = exp_of_nonpositive(shifted);
          sum = sum + first_lanes(power, lanes, zeros());
          store(logarithm ? shifted : power, y + at + i, lanes);
        });
        total += sum_of_lanes(sum);
      }
      totals[row] = static_cast<float>(total);
    }

    store(logarithm ? log(load(totals)) : broadcast(1) / load(totals), totals);
    for (int64_t row = 0; row < count; ++row) {
      const Vector factor = broadcast(logarithm ? 1 : totals[row]);
      const Vector shift = broadcast(logarithm ? totals[row] : 0);
      float* out = y + row * length;
      map_vectors(out, out, length, [=](Vector v) HWY_ATTR { return hn::MulSub(v, factor, shift); });
    }
  }
}

/// `work` has room for three times the columns.
void softmax_columns(const float* x, const FoldBlock& block, bool logarithm, float* y, float* work) {
  const int64_t columns = block.columns;
  float* peaks = work;
  float* totals = work + columns;
  float* lost = work + 2 * columns;  // What rounding took from the totals, as in Kahan's summation.
  fold(Fold::max, block, x, peaks);
  std::fill_n(totals, 2 * columns, 0.0f);
  for (int64_t at = 0; at < block.rows * block.stride; at += block.stride) {
    for_each_vector(columns, [=](int64_t i, auto lanes) HWY_ATTR {
      const Vector shifted = load(x + at + i, lanes) - load(peaks + i, lanes);
      const Vector power = exp_of_nonpositive(shifted);
      const Vector before = load(totals + i, lanes);
      const Vector term = power + load(lost + i, lanes);
      const Vector after = before + term;
      store(after, totals + i, lanes);
      store(term - (after - before), lost + i, lanes);
      store(logarithm ? shifted : power, y + at + i, lanes);
    });
  }
  map_vectors(totals, totals, columns, [=](Vector v) HWY_ATTR { return logarithm ? log(v) : broadcast(1) / v; });
  for (int64_t at = 0; at < block.rows * block.stride; at += block.stride) {
    for_each_vector(columns, [=](int64_t i, auto lanes) HWY_ATTR {
      const Vector v = load(y + at + i, lanes);
      store(logarithm ? v - load(totals + i, lanes) : v * load(totals + i, lanes), y + at + i, lanes);
    });
  }
}

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tinfer::kernels {
namespace {

/// Rows up to this long would leave most lanes idle, so they are turned into columns.
constexpr int64_t kLongestTurnedRow = 12;

void softmax_short_rows(const float* x, int64_t rows, int64_t length, bool logarithm, float* y, Scratch& scratch) {
  constexpr int64_t kRows = 240;
  float* work = scratch.take<float>(3 * kRows);
  float* turned = scratch.take<float>(length * kRows);
  for (; rows > 0; rows -= kRows, x += kRows * length, y += kRows * length) {
    const FoldBlock block{.rows = length, .columns = std::min(kRows, rows), .stride = kRows, .down = true};
    for (int64_t i = 0; i < length; ++i) {
      for (int64_t row = 0; row < block.columns; ++row) turned[i * kRows + row] = x[row * length + i];
    }
    TINFER_DISPATCH(softmax_columns)(turned, block, logarithm, turned, work);
    for (int64_t i = 0; i < length; ++i) {
      for (int64_t row = 0; row < block.columns; ++row) y[row * length + i] = turned[i * kRows + row];
    }
  }
}

}  // namespace

void softmax(ThreadPool& pool, const float* x, AxisView view, bool logarithm, float* y) {
  constexpr int64_t kCost = 4;
  constexpr int64_t kStrip = 512;
  if (view.size() == 0) return;
  if (view.inner == 1) {
    return pool.for_ranges(view.outer, kCost * view.length, [&](int64_t begin, int64_t end, Scratch& scratch) {
      const int64_t at = begin * view.length;
      if (view.length <= kLongestTurnedRow)
        return softmax_short_rows(x + at, end - begin, view.length, logarithm, y + at, scratch);
      TINFER_DISPATCH(softmax_rows)(x + at, end - begin, view.length, logarithm, y + at);
    });
  }
  const int64_t strips = ceil_div(view.inner, kStrip);
  const int64_t cost = kCost * view.length * std::min(kStrip, view.inner);
  pool.for_ranges(view.outer * strips, cost, [&](int64_t begin, int64_t end, Scratch& scratch) {
    float* work = scratch.take<float>(3 * kStrip);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t column = task % strips * kStrip;
      const int64_t at = task / strips * view.length * view.inner + column;
      const FoldBlock block{
          .rows = view.length, .columns = std::min(kStrip, view.inner - column), .stride = view.inner, .down = true};
      TINFER_DISPATCH(softmax_columns)(x + at, block, logarithm, y + at, work);
    }
  });
}

void softmax(ThreadPool& pool, const double* x, AxisView view, bool logarithm, double* y) {
  constexpr int64_t kCost = 30;
  if (view.size() == 0) return;
  pool.for_ranges(view.outer * view.inner, kCost * view.length, [&](int64_t begin, int64_t end, Scratch&) {
    for (int64_t line = begin; line < end; ++line) {
      const int64_t first = line / view.inner * view.length * view.inner + line % view.inner;
      const int64_t stop = first + view.length * view.inner;
      double peak = x[first];
      double total = 0;
      for (int64_t i = first; i < stop; i += view.inner) peak = std::max(peak, x[i]);
      for (int64_t i = first; i < stop; i += view.inner) {
        const double shifted = x[i] - peak;
        const double power = std::exp(shifted);
        total += power;
        y[i] = logarithm ? shifted : power;
      }
      const double log_total = std::log(total);
      for (int64_t i = first; i < stop; i += view.inner) y[i] = logarithm ? y[i] - log_total : y[i] / total;
    }
  });
}

}  // namespace tinfer::kernels
#endif
