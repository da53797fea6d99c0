#include "kernels/pooling.hpp"

#include <algorithm>
#include <limits>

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

}  // namespace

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

void pool_windows(const Pooling& pooling, ThreadPool& pool) {
  const Window& window = pooling.window;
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
