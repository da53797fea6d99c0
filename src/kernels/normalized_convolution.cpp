#include "kernels/normalized_convolution.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/gemm.hpp"
#include "kernels/pooling.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/normalized_convolution.cpp"
#include <hwy/foreach_target.h>

#include "kernels/bf16-inl.hpp"
#include "kernels/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {

/// With `bf16`, which needs `suits_bf16_bands`, it writes pairs of bfloat16.
void normalize_band(const NormalizedImage& image, Pixels<float> band, int64_t count, bool bf16) {
  constexpr int64_t kPixelsAtOnce = 8;
  const bool clips = image.activation.kind == Activation::Kind::clip;
  const Activation bounds = clips ? image.activation : Activation::clip(-INFINITY, INFINITY);
  for (int64_t first = band.first; first < band.first + count; first += kPixelsAtOnce) {
    const int64_t end = std::min(first + kPixelsAtOnce, band.first + count);
    int64_t channel = 0;
    for (const Pixels<const float> part : image.parts) {
      for_each_vector(part.stride, [&](int64_t i, auto lanes) TINFER_INLINE_LAMBDA {
        const Vector centre = load(image.centre + channel + i, lanes);
        const Vector scale = load(image.scale + channel + i, lanes);
        const Vector shift = load(image.shift + channel + i, lanes);
        for (int64_t pixel = first; pixel < end; ++pixel) {
          __builtin_prefetch(part[pixel + kPixelsAtOnce] + i, 0, 2);
          const Vector value =
              clamp(hn::MulAdd(load(part[pixel] + i, lanes) - centre, scale, shift), bounds.alpha, bounds.beta);
          bf16 ? store_bf16(value, band[pixel], channel + i) : store(value, band[pixel] + channel + i, lanes);
        }
      });
      channel += part.stride;
    }
    if (!clips) activate_rows(image.activation, band[first], end - first, channel, band.stride);
  }
}

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tinfer::kernels {
namespace {

/// Normalises the rows under one row of windows at a time, and averages them while they are in the cache.
void average_band(const NormalizedImage& image, int64_t channels, Pixels<float> band, int64_t count, Scratch& scratch) {
  const Window& window = *image.averaged;
  const int64_t width = window.width().output;
  for (int64_t first = band.first; first < band.first + count; first += width) {
    const Scratch::Frame frame(scratch);
    const int64_t* sources = window.source_pixels(first, width, scratch);
    const int64_t pixels = *std::max_element(sources, sources + width * window.taps()) - sources[0] + 1;
    float* rows = scratch.take<float>(pixels * channels);
    TINFER_DISPATCH(normalize_band)(image, {.data = rows, .stride = channels, .first = sources[0]}, pixels, false);
    pool_range({.window = window,
                .kind = Pooling::Kind::average,
                .channels = channels,
                .input = {.data = rows, .stride = channels, .first = sources[0]},
                .output = band},
               first, first + width, scratch);
  }
}

/// Whether the normalised pixels can go from the registers straight to bfloat16, in whole vectors.
bool suits_bf16_bands(const NormalizedImage& image) {
  return !image.averaged && image.activation.kind == Activation::Kind::clip &&
         std::ranges::all_of(image.parts, [](const Pixels<const float>& part) { return part.stride % 16 == 0; });
}

bool is_sparse_image(const Convolution& conv, const NormalizedImage& image, Scratch& scratch) {
  if (image.averaged) return false;
  const Scratch::Frame frame(scratch);
  float* values = scratch.take<float>(conv.filter.inputs);
  return is_sparse(conv, [&](int64_t pixel) {
    TINFER_DISPATCH(normalize_band)(image, {.data = values, .stride = conv.filter.inputs, .first = pixel}, 1, false);
    return values;
  });
}

}  // namespace

void convolve_normalized(const Convolution& conv, const NormalizedImage& image, ThreadPool& pool) {
  // Weights that stay in the cache cost little to read again, and shorter bands leave them more room there.
  const bool light = conv.filter.packed_size() <= 128 << 10;
  const int64_t pixels = conv.window.output_pixels();
  int64_t bands = ceil_div(pixels, (light ? 2 : 8) * kGemmRowStep + 8);
  if (light || bands > 1) bands = std::max(bands, std::min(round_up(bands, pool.threads()), pixels / 16));
  const int64_t step = image.averaged ? image.averaged->width().output : 8;
  const int64_t steps = ceil_div(pixels, step);
  bands = std::min(bands, steps);
  const bool sparse = is_sparse_image(conv, image, pool.scratch());
  const bool bf16 = conv.filter.bf16 && suits_bf16_bands(image);
  pool.for_each(bands, [&](int64_t index, Scratch& scratch) {
    const int64_t first = steps * index / bands * step;
    const int64_t count = std::min(steps * (index + 1) / bands * step, pixels) - first;
    // An odd number of cache lines for each pixel spreads a column of them over the cache.
    const int64_t stride = round_up(conv.filter.inputs / (bf16 ? 2 : 1), 16) | 16;
    float* band = scratch.take<float>(count * stride);
    const Pixels<float> to{.data = band, .stride = stride, .first = first};
    image.averaged ? average_band(image, conv.filter.inputs, to, count, scratch)
                   : TINFER_DISPATCH(normalize_band)(image, to, count, bf16);
    Convolution on_band = conv;
    on_band.sparse = sparse;
    on_band.bf16_input = bf16;
    on_band.input = {.data = band, .stride = stride, .first = first};
    bands == 1 ? convolve(on_band, pool) : convolve_pixels(on_band, first, first + count, scratch);
  });
}

}  // namespace tinfer::kernels
#endif
