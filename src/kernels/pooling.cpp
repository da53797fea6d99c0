#include "kernels/pooling.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "core/arithmetic.hpp"
#include "kernels/bands.hpp"
#include "kernels/shares.hpp"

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

/// Pools images of one channel. A band of rows is pooled down its columns into padded rows, and those are then pooled
/// along their length as if they were one.
class PlanePooler {
 public:
  PlanePooler(const Pooling& pooling, Scratch& scratch)
      : pooling_(pooling),
        width_(pooling.window.width()),
        lines_(pooling.window.lines()),
        pitch_(round_up(width_.padded_input(), kLanes)),
        band_(std::max<int64_t>(1, kBandElements / pitch_)),
        padding_(blank(width_.input, scratch)),
        columns_(blank((band_ + 1) * pitch_, scratch)),
        windows_(blank(band_ * pitch_ + 2 * kLanes, scratch)),
        rows_(scratch.take<int64_t>(lines_)),
        sources_(scratch.take<const float*>(std::max(lines_, width_.kernel))),
        counted_lines_(scratch.take<float>(band_)),
        counted_taps_(scratch.take<float>(width_.output)) {
    const Window row{.axes = {width_}};
    for (int64_t i = 0; !is_max() && i < width_.output; ++i) {
      counted_taps_[i] = static_cast<float>(row.covered_taps(i, counts_padding()));
    }
  }

  void run(int64_t begin, int64_t end) {
    for (int64_t first = begin; first < end; first += band_) {
      const int64_t count = std::min(band_, end - first);
      for (int64_t i = 0; i < count; ++i) pool_down(first + i, i);
      for (int64_t tap = 0; tap < width_.kernel; ++tap) sources_[tap] = columns_ + tap * width_.dilation;
      pool_rows(is_max(), sources_, width_.kernel, count * pitch_, windows_);
      for (int64_t i = 0; i < count; ++i) finish(first + i, i);
    }
  }

 private:
  static constexpr int64_t kBandElements = 2048;

  bool is_max() const { return pooling_.kind == Pooling::Kind::max; }
  bool counts_padding() const { return pooling_.kind == Pooling::Kind::average_with_padding; }

  float* blank(int64_t count, Scratch& scratch) const {
    auto* values = scratch.take<float>(count);
    std::fill_n(values, count, is_max() ? -std::numeric_limits<float>::infinity() : 0.0F);
    return values;
  }

  void pool_down(int64_t output_row, int64_t slot) {
    pooling_.window.source_rows(output_row, rows_);
    int64_t counted = 0;
    for (int64_t line = 0; line < lines_; ++line) {
      counted += rows_[line] != kPadding;
      sources_[line] = rows_[line] == kPadding ? padding_ : pooling_.input[rows_[line] * width_.input];
    }
    pool_rows(is_max(), sources_, lines_, width_.input, columns_ + slot * pitch_ + width_.pad_before);
    if (counted < lines_ && counts_padding()) {
      Window across = pooling_.window;
      --across.rank;
      counted = across.covered_taps(output_row, true);
    }
    counted_lines_[slot] = static_cast<float>(counted);
  }

  void finish(int64_t output_row, int64_t slot) const {
    float* y = pooling_.output[output_row * width_.output];
    const float* kept = windows_ + slot * pitch_;
    if (is_max() || width_.stride > 1) keep_every(width_.stride, std::exchange(kept, y), y, width_.output);
    if (is_max()) return;
    for_each_vector(width_.output,
                    [=, lines = counted_lines_[slot], taps = counted_taps_](int64_t i, auto lanes) HWY_ATTR {
                      store(load(kept + i, lanes) / (broadcast(lines) * load(taps + i, lanes)), y + i, lanes);
                    });
  }

  const Pooling& pooling_;
  WindowAxis width_;
  int64_t lines_;
  int64_t pitch_;
  int64_t band_;
  const float* padding_;
  float* columns_;
  float* windows_;
  int64_t* rows_;
  const float** sources_;
  // An average divides by the product of these two.
  float* counted_lines_;
  float* counted_taps_;
};

}  // namespace

void pool_plane_rows(const Pooling& pooling, int64_t begin, int64_t end, Scratch& scratch) {
  PlanePooler(pooling, scratch).run(begin, end);
}

/// The maxima down the columns are taken first, along whole rows of dense pixels, so that no lane is idle.
void maximize_rows(const Pooling& pooling, int64_t begin, int64_t end, Scratch& scratch) {
  const WindowAxis width = pooling.window.width();
  const int64_t channels = pooling.channels;
  const int64_t lines = pooling.window.lines();
  // With room to read a whole vector at the last pixel.
  const int64_t size = width.padded_input() * channels + kLanes;
  auto* padding = scratch.take<float>(size);
  auto* columns = scratch.take<float>(size);
  for (float* row : {padding, columns}) std::fill_n(row, size, -std::numeric_limits<float>::infinity());
  auto* rows = scratch.take<int64_t>(lines);
  auto* sources = scratch.take<const float*>(lines);

  for (int64_t row = begin; row < end; ++row) {
    pooling.window.source_rows(row, rows);
    for (int64_t i = 0; i < lines; ++i)
      sources[i] = rows[i] == kPadding ? padding : pooling.input[rows[i] * width.input];
    pool_rows(true, sources, lines, width.input * channels, columns + width.pad_before * channels);
    for_each_vector(channels, [&, output = pooling.output](int64_t channel, auto lanes) HWY_ATTR {
      for (int64_t x = 0; x < width.output; ++x) {
        const float* first = columns + x * width.stride * channels + channel;
        Vector most = load(first);
        for (int64_t tap = 1; tap < width.kernel; ++tap)
          most = maximum(most, load(first + tap * width.dilation * channels));
        store(most, output[row * width.output + x] + channel, lanes);
      }
    });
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

bool pools_by_rows(const Window& window) {
  return window.width().kernel <= kWidestPlaneWindow &&
         window.width().padded_input() <= 2 * window.width().input + kWidestPlaneWindow;
}

namespace {

bool maximizes_by_rows(const Pooling& pooling) {
  constexpr int64_t kMostRowFloats = 8192;
  const Window& window = pooling.window;
  return pooling.kind == Pooling::Kind::max && pooling.input.stride == pooling.channels && window.lines() > 1 &&
         pools_by_rows(window) && (pooling.channels < 64 || window.width().input * pooling.channels <= kMostRowFloats);
}

}  // namespace

void pool_range(const Pooling& pooling, int64_t begin, int64_t end, Scratch& scratch) {
  const Scratch::Frame frame(scratch);
  const int64_t width = pooling.window.width().output;
  if (maximizes_by_rows(pooling)) return TINFER_DISPATCH(maximize_rows)(pooling, begin / width, end / width, scratch);
  const int64_t block = pooling.window.block_size(128);
  for (int64_t first = begin; first < end; first += block) {
    TINFER_DISPATCH(pool_pixels)(pooling, first, std::min(block, end - first), scratch);
  }
}

void pool_windows(const Pooling& pooling, ThreadPool& pool) {
  const Window& window = pooling.window;
  if (pooling.channels == 1 && pooling.input.stride == 1 && pooling.output.stride == 1 && pools_by_rows(window)) {
    return pool.for_ranges(window.output_rows(), window.width().input * window.lines(),
                           [&](int64_t begin, int64_t end, Scratch& scratch) {
                             TINFER_DISPATCH(pool_plane_rows)(pooling, begin, end, scratch);
                           });
  }
  const int64_t step = maximizes_by_rows(pooling) ? window.width().output : 1;
  pool.for_ranges(
      window.output_pixels() / step, step * pooling.channels * window.taps(),
      [&](int64_t begin, int64_t end, Scratch& scratch) { pool_range(pooling, begin * step, end * step, scratch); });
}

void pool_convolution(const Convolution& conv, const Pooling& pooling, ThreadPool& pool) {
  const Window& window = pooling.window;
  const int64_t width = window.width().output;
  const int64_t band = band_rows(window, pooling.channels);
  for_each_share(window.output_rows(), pool, [&](int64_t first_row, int64_t end_row, Scratch& scratch) {
    RollingRows rows(conv, window, band, pooling.channels, scratch);
    Pooling on_band = pooling;
    for_each_band(window, band, first_row, end_row, [&](int64_t begin, int64_t end) {
      on_band.input = rows.under(begin, end);
      pool_range(on_band, begin * width, end * width, scratch);
    });
  });
}

}  // namespace tinfer::kernels
#endif
