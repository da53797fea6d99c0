#include "kernels/pooling.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "core/arithmetic.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/pooling.cpp"
#include <hwy/foreach_target.h>  // Before any -inl.hpp header.

#include "kernels/math-inl.hpp"
#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {
namespace {

/// Combines the pixels at `taps` addresses, and stores what `finish` makes of the result.
template <class Combine, class Finish>
HWY_INLINE void pool_pixel(const float* const* sources, int64_t taps, int64_t channels, float* output,
                           const Combine& combine, const Finish& finish) {
  constexpr int kVectors = 4;
  int64_t done = 0;
  for (; done + kVectors * kLanes <= channels; done += kVectors * kLanes) {
    Vector results[kVectors];
    TINFER_UNROLL
    for (int i = 0; i < kVectors; ++i) results[i] = load(sources[0] + done + i * kLanes);
    for (int64_t tap = 1; tap < taps; ++tap) {
      const float* source = sources[tap] + done;
      TINFER_UNROLL
      for (int i = 0; i < kVectors; ++i) results[i] = combine(results[i], load(source + i * kLanes));
    }
    TINFER_UNROLL
    for (int i = 0; i < kVectors; ++i) store(finish(results[i]), output + done + i * kLanes);
  }
  for_each_vector(channels - done, [&](int64_t offset, auto lanes) HWY_ATTR {
    Vector result = load(sources[0] + done + offset, lanes);
    for (int64_t tap = 1; tap < taps; ++tap) result = combine(result, load(sources[tap] + done + offset, lanes));
    store(finish(result), output + done + offset, lanes);
  });
}

/// The maxima, or the sums, of `length` elements from each of `count` addresses.
void pool_rows(bool is_max, const float* const* sources, int64_t count, int64_t length, float* output) {
  const auto same = [](Vector v) HWY_ATTR { return v; };
  if (is_max)
    return pool_pixel(sources, count, length, output, [](Vector a, Vector b) HWY_ATTR { return maximum(a, b); }, same);
  pool_pixel(sources, count, length, output, [](Vector a, Vector b) HWY_ATTR { return a + b; }, same);
}

void keep_every(int64_t stride, const float* x, float* y, int64_t count) {
  if (stride == 1) return map_vectors(x, y, count, [](Vector v) HWY_ATTR { return v; });
#if HWY_TARGET != HWY_SCALAR
  if (stride == 2) {
    return for_each_vector(count, [=](int64_t i, auto lanes) HWY_ATTR {
      store(hn::ConcatEven(kFloatTag, load(x + 2 * i + kLanes), load(x + 2 * i)), y + i, lanes);
    });
  }
#endif
  for (int64_t i = 0; i < count; ++i) y[i] = x[i * stride];
}

}  // namespace

/// A band of rows is pooled down its columns into padded rows, and those are then pooled along their length as one.
void pool_plane_rows(const Pooling& pooling, int64_t begin, int64_t end, Scratch& scratch) {
  const Window& window = pooling.window;
  const WindowAxis& width = window.width();
  const bool is_max = pooling.kind == Pooling::Kind::max;
  const bool counts_padding = pooling.kind == Pooling::Kind::average_with_padding;
  const int64_t pitch = round_up(window.width().padded_input(), kLanes);
  const int64_t band = std::max<int64_t>(1, 2048 / pitch);
  const auto blank = [&](int64_t count) {
    float* values = scratch.take<float>(count);
    std::fill_n(values, count, is_max ? -std::numeric_limits<float>::infinity() : 0.0F);
    return values;
  };
  const float* padding = blank(width.input);
  float* columns = blank((band + 1) * pitch);
  float* windows = blank(band * pitch + 2 * kLanes);
  auto* rows = scratch.take<int64_t>(window.lines());
  const auto** sources = scratch.take<const float*>(std::max(window.lines(), width.kernel));

  // The taps that an average counts are those along the row times those on the other axes.
  const Window along{.axes = {width}};
  Window across = window;
  --across.rank;
  float* taps = scratch.take<float>(width.output);
  for (int64_t i = 0; !is_max && i < width.output; ++i)
    taps[i] = static_cast<float>(along.covered_taps(i, counts_padding));

  for (int64_t first = begin; first < end; first += band) {
    const int64_t count = std::min(band, end - first);
    for (int64_t i = 0; i < count; ++i) {
      window.source_rows(first + i, rows);
      std::transform(rows, rows + window.lines(), sources,
                     [&](int64_t row) { return row == kPadding ? padding : pooling.input[row * width.input]; });
      pool_rows(is_max, sources, window.lines(), width.input, columns + i * pitch + width.pad_before);
    }
    for (int64_t tap = 0; tap < width.kernel; ++tap) sources[tap] = columns + tap * width.dilation;
    pool_rows(is_max, sources, width.kernel, count * pitch, windows);
    for (int64_t i = 0; i < count; ++i) {
      float* y = pooling.output[(first + i) * width.output];
      const float* kept = windows + i * pitch;
      if (is_max || width.stride > 1) keep_every(width.stride, std::exchange(kept, y), y, width.output);
      if (is_max) continue;
      const Vector lines = broadcast(static_cast<float>(across.covered_taps(first + i, counts_padding)));
      for_each_vector(width.output, [=](int64_t at, auto lanes) HWY_ATTR {
        store(load(kept + at, lanes) / (lines * load(taps + at, lanes)), y + at, lanes);
      });
    }
  }
}

void pool_pixels(const Pooling& pooling, int64_t first, int64_t count, Scratch& scratch) {
  const Scratch::Frame frame(scratch);
  const bool is_max = pooling.kind == Pooling::Kind::max;
  const int64_t taps = pooling.window.taps();
  float* padding = scratch.take<float>(pooling.channels);
  std::fill_n(padding, pooling.channels, is_max ? -std::numeric_limits<float>::infinity() : 0.0F);
  const float* const* sources = pooling.window.source_addresses(first, count, pooling.input, padding, scratch);

  for (int64_t pixel = first; pixel < first + count; ++pixel, sources += taps) {
    if (is_max) {
      pool_pixel(
          sources, taps, pooling.channels, pooling.output[pixel],
          [](Vector most, Vector x) HWY_ATTR { return hn::IfThenElse(hn::IsNaN(x), x, at_least(most, x)); },
          [](Vector most) HWY_ATTR { return most; });
    } else {
      const bool is_inside = std::find(sources, sources + taps, padding) == sources + taps;
      const bool counts_padding = pooling.kind == Pooling::Kind::average_with_padding;
      const auto divisor = static_cast<float>(is_inside ? taps : pooling.window.covered_taps(pixel, counts_padding));
      pool_pixel(
          sources, taps, pooling.channels, pooling.output[pixel], [](Vector sum, Vector x) HWY_ATTR { return sum + x; },
          [divisor](Vector sum) HWY_ATTR { return sum / broadcast(divisor); });
    }
  }
}

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tinfer::kernels {

namespace {

bool pools_by_rows(const Window& window) {
  return window.width().kernel <= kWidestPlaneWindow &&
         window.width().padded_input() <= 2 * window.width().input + kWidestPlaneWindow;
}

}  // namespace

void pool_windows(const Pooling& pooling, ThreadPool& pool) {
  const Window& window = pooling.window;
  if (pooling.channels == 1 && pooling.input.stride == 1 && pooling.output.stride == 1 && pools_by_rows(window)) {
    return pool.for_ranges(window.output_rows(), window.width().input * window.lines(),
                           [&](int64_t begin, int64_t end, Scratch& scratch) {
                             TINFER_DISPATCH(pool_plane_rows)(pooling, begin, end, scratch);
                           });
  }
  const int64_t block = window.block_size(128);
  const int64_t cost = pooling.channels * window.taps();
  pool.for_ranges(window.output_pixels(), cost, [&](int64_t begin, int64_t end, Scratch& scratch) {
    for (int64_t first = begin; first < end; first += block) {
      TINFER_DISPATCH(pool_pixels)(pooling, first, std::min(block, end - first), scratch);
    }
  });
}

}  // namespace tinfer::kernels
#endif
