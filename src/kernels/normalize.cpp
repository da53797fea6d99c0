#include "kernels/normalize.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/normalize.cpp"
#include <hwy/foreach_target.h>  // Before any -inl.hpp header.

#include "kernels/math-inl.hpp"
#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {
namespace {

/// The most elements of a row that are summed in float32. They stay in the cache for a second pass.
constexpr int64_t kMomentRun = 4096;

struct Deviations {
  float sum;
  float squares;
};

/// The totals of `x - centre` and of its square.
HWY_INLINE Deviations deviations(const float* x, int64_t count, float centre) {
  const Vector middle = broadcast(centre);
  Vector sum = zeros();
  Vector squares = zeros();
  for (; count >= 4 * kLanes; count -= 4 * kLanes, x += 4 * kLanes) {
    const Vector a = load(x) - middle;
    const Vector b = load(x + kLanes) - middle;
    const Vector c = load(x + 2 * kLanes) - middle;
    const Vector d = load(x + 3 * kLanes) - middle;
    sum = sum + ((a + b) + (c + d));
    squares = squares + hn::MulAdd(a, a, hn::MulAdd(b, b, hn::MulAdd(c, c, d * d)));
  }
  for_each_vector(count, [&](int64_t i, auto lanes) HWY_ATTR {
    const Vector deviation = first_lanes(load(x + i, lanes) - middle, lanes, zeros());
    sum = sum + deviation;
    squares = hn::MulAdd(deviation, deviation, squares);
  });
  return {sum_of_lanes(sum), sum_of_lanes(squares)};
}

/// One pass does for a mean within about a deviation of zero. Else it finds the centre for a second pass.
HWY_INLINE Moments run_moments(const float* x, int64_t count) {
  const double share = 1.0 / static_cast<double>(count);
  Deviations totals = deviations(x, count, 0);
  float centre = 0;
  if (!(2 * share * totals.sum * totals.sum <= totals.squares) || std::isinf(totals.squares)) {
    centre = static_cast<float>(totals.sum * share);
    if (std::isinf(centre)) return {static_cast<double>(count), centre, NAN};
    totals = deviations(x, count, centre);
  }
  const double offset = totals.sum * share;
  return {static_cast<double>(count), centre + offset, std::max(totals.squares * share - offset * offset, 0.0)};
}

HWY_INLINE double mean_square(const float* x, int64_t count) {
  double total = 0;
  for (int64_t at = 0; at < count; at += kMomentRun)
    total += deviations(x + at, std::min(kMomentRun, count - at), 0).squares;
  return total / static_cast<double>(count);
}

}  // namespace

Moments row_moments(const float* x, int64_t count) {
  Moments moments = run_moments(x, std::min(kMomentRun, count));
  for (int64_t at = kMomentRun; at < count; at += kMomentRun) {
    moments.merge(run_moments(x + at, std::min(kMomentRun, count - at)));
  }
  return moments;
}

/// For rows that stay in the cache for the second pass, which also makes up for the rounding of the first.
void block_moments(const float* x, int64_t rows, int64_t columns, Moments* moments, Scratch& scratch) {
  const Scratch::Frame frame(scratch);
  const int64_t width = round_up(columns, kLanes);
  float* centres = scratch.take<float>(3 * width);
  float* sums = centres + width;
  float* squares = sums + width;
  std::fill_n(centres, 3 * width, 0.0F);
  const double share = 1.0 / static_cast<double>(rows);
  const Vector weight = broadcast(static_cast<float>(share));
  for (const float* row = x; row < x + rows * columns; row += columns) {
    for_each_vector(columns, [=](int64_t i, auto lanes) HWY_ATTR {
      store(hn::MulAdd(load(row + i, lanes), weight, load(centres + i)), centres + i);
    });
  }
  for (const float* row = x; row < x + rows * columns; row += columns) {
    for_each_vector(columns, [=](int64_t i, auto lanes) HWY_ATTR {
      const Vector deviation = load(row + i, lanes) - load(centres + i);
      store(load(sums + i) + deviation, sums + i);
      store(hn::MulAdd(deviation, deviation, load(squares + i)), squares + i);
    });
  }
  for (int64_t i = 0; i < columns; ++i) {
    const double offset = std::isinf(centres[i]) ? 0 : sums[i] * share;
    moments[i] = {static_cast<double>(rows), centres[i] + offset, std::max(squares[i] * share - offset * offset, 0.0)};
  }
}

/// The statistics of a few rows come first, so that their square roots and divisions overlap.
void normalize_rows(const float* x, int64_t rows, const RowNorm& norm, float* y) {
  constexpr int64_t kGroup = 4;
  const auto [length, centred, epsilon, scale, bias] = norm;
  for (int64_t first = 0; first < rows; first += kGroup) {
    const int64_t count = std::min(kGroup, rows - first);
    double means[kGroup];
    float factors[kGroup];
    for (int64_t row = 0; row < count; ++row) {
      const float* in = x + (first + row) * length;
      const Moments moments = centred ? row_moments(in, length) : Moments{.variance = mean_square(in, length)};
      means[row] = moments.mean;
      factors[row] = 1 / std::sqrt(static_cast<float>(moments.variance) + epsilon);
    }
    for (int64_t row = 0; row < count; ++row) {
      const int64_t at = (first + row) * length;
      const auto centre = static_cast<float>(means[row]);
      const Vector middle = broadcast(centre);
      const Vector factor = broadcast(factors[row]);
      const Vector shift = broadcast(centred ? static_cast<float>(centre - means[row]) * factors[row] : 0);
      for_each_vector(length, [=, gains = scale, offsets = bias](int64_t i, auto lanes) HWY_ATTR {
        const Vector standard = hn::MulAdd(load(x + at + i, lanes) - middle, factor, shift);
        const Vector offset = offsets ? load(offsets + i, lanes) : zeros();
        store(hn::MulAdd(standard, load(gains + i, lanes), offset), y + at + i, lanes);
      });
    }
  }
}

/// For the lines from `begin` to `end`: pixels if the channels are innermost, else planes.
void affine_lines(const float* x, AxisView view, int64_t begin, int64_t end, ChannelAffine<float> affine, float low,
                  float high, float* y) {
  const auto apply = [=](Vector v, Vector centre, Vector scale, Vector shift)
                         HWY_ATTR { return clamp(hn::MulAdd(v - centre, scale, shift), low, high); };
  if (view.inner == 1) {
    for (int64_t at = begin * view.length; at < end * view.length; at += view.length) {
      for_each_vector(view.length, [=](int64_t i, auto lanes) HWY_ATTR {
        const Vector v = load(x + at + i, lanes);
        store(apply(v, load(affine.centre + i, lanes), load(affine.scale + i, lanes), load(affine.shift + i, lanes)),
              y + at + i, lanes);
      });
    }
    return;
  }
  for (int64_t plane = begin; plane < end; ++plane) {
    const int64_t channel = plane % view.length;
    const Vector centre = broadcast(affine.centre[channel]);
    const Vector scale = broadcast(affine.scale[channel]);
    const Vector shift = broadcast(affine.shift[channel]);
    map_vectors(x + plane * view.inner, y + plane * view.inner, view.inner,
                [=](Vector v) HWY_ATTR { return apply(v, centre, scale, shift); });
  }
}

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tinfer::kernels {
namespace {

constexpr int64_t kMomentColumns = 64;

/// Two passes in double precision, over at most `kMomentColumns` columns.
template <class T>
void column_moments(const T* x, int64_t rows, int64_t stride, int64_t columns, Moments* moments) {
  const auto count = static_cast<double>(rows);
  double means[kMomentColumns] = {};
  double squares[kMomentColumns] = {};
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0; i < columns; ++i) means[i] += x[row * stride + i];
  }
  for (int64_t i = 0; i < columns; ++i) means[i] /= count;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0; i < columns; ++i) {
      const double deviation = x[row * stride + i] - means[i];
      squares[i] += deviation * deviation;
    }
  }
  for (int64_t i = 0; i < columns; ++i) moments[i] = {count, means[i], squares[i] / count};
}

constexpr int64_t kMomentRows = 128;

/// Reads a tall matrix once, and in order.
void tall_column_moments(ThreadPool& pool, const float* x, int64_t rows, int64_t columns, Moments* moments) {
  const Scratch::Frame frame(pool.scratch());
  const int64_t blocks = ceil_div(rows, kMomentRows);
  auto* parts = pool.scratch().take<Moments>(blocks * columns);
  pool.for_ranges(blocks, kMomentRows * columns, [&](int64_t begin, int64_t end, Scratch& scratch) {
    for (int64_t block = begin; block < end; ++block) {
      const int64_t first = block * kMomentRows;
      TINFER_DISPATCH(block_moments)
      (x + first * columns, std::min(kMomentRows, rows - first), columns, parts + block * columns, scratch);
    }
  });
  std::copy_n(parts, columns, moments);
  for (int64_t block = 1; block < blocks; ++block) {
    for (int64_t i = 0; i < columns; ++i) moments[i].merge(parts[block * columns + i]);
  }
}

}  // namespace

template <class T>
void measure_moments(ThreadPool& pool, const T* x, AxisView view, Moments* moments) {
  if constexpr (std::is_same_v<T, float>) {
    const bool is_tall = view.outer == 1 && view.inner > 1 && view.length >= kMomentRows;
    if (is_tall) return tall_column_moments(pool, x, view.length, view.inner, moments);
  }
  const int64_t strips = ceil_div(view.inner, kMomentColumns);
  const int64_t cost = 2 * view.length * std::min(view.inner, kMomentColumns);
  pool.for_ranges(view.outer * strips, cost, [&](int64_t begin, int64_t end, Scratch&) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t column = task % strips * kMomentColumns;
      const int64_t first = task / strips * view.inner;
      if constexpr (std::is_same_v<T, float>) {
        if (view.inner == 1) {
          moments[task] = TINFER_DISPATCH(row_moments)(x + task * view.length, view.length);
          continue;
        }
      }
      column_moments(x + first * view.length + column, view.length, view.inner,
                     std::min(kMomentColumns, view.inner - column), moments + first + column);
    }
  });
}

template void measure_moments(ThreadPool&, const float*, AxisView, Moments*);
template void measure_moments(ThreadPool&, const double*, AxisView, Moments*);

void apply_affine(ThreadPool& pool, const float* x, AxisView view, const ChannelAffine<float>& affine, float* y,
                  const Activation& activation) {
  if (view.size() == 0) return;
  const bool clips = activation.kind == Activation::Kind::clip;
  const Activation bounds = clips ? activation : Activation::clip(-INFINITY, INFINITY);
  const int64_t line = view.inner == 1 ? view.length : view.inner;
  pool.for_ranges(view.size() / line, line, [&](int64_t begin, int64_t end, Scratch&) {
    TINFER_DISPATCH(affine_lines)(x, view, begin, end, affine, bounds.alpha, bounds.beta, y);
    if (!clips) activate_rows(activation, y + begin * line, end - begin, line, line);
  });
}

void apply_affine(ThreadPool& pool, const double* x, AxisView view, const ChannelAffine<double>& affine, double* y) {
  if (view.size() == 0) return;
  pool.for_ranges(view.outer * view.length, 4 * view.inner, [&](int64_t begin, int64_t end, Scratch&) {
    for (int64_t plane = begin; plane < end; ++plane) {
      const int64_t c = plane % view.length;
      for (int64_t i = plane * view.inner; i < (plane + 1) * view.inner; ++i) {
        y[i] = (x[i] - affine.centre[c]) * affine.scale[c] + affine.shift[c];
      }
    }
  });
}

void normalize_rows(ThreadPool& pool, const float* x, int64_t rows, const RowNorm& norm, float* y) {
  pool.for_ranges(rows, 2 * norm.length, [&](int64_t begin, int64_t end, Scratch&) {
    TINFER_DISPATCH(normalize_rows)(x + begin * norm.length, end - begin, norm, y + begin * norm.length);
  });
}

}  // namespace tinfer::kernels
#endif
