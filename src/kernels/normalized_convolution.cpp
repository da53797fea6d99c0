#include "kernels/normalized_convolution.hpp"

#include <cmath>

#include "kernels/gemm.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/normalized_convolution.cpp"
#include <hwy/foreach_target.h>

#include "kernels/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {

void normalize_band(const NormalizedImage& image, Pixels<float> band, int64_t count) {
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
          const Vector value = hn::MulAdd(load(part[pixel] + i, lanes) - centre, scale, shift);
          store(clamp(value, bounds.alpha, bounds.beta), band[pixel] + channel + i, lanes);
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

void convolve_normalized(const Convolution& conv, const NormalizedImage& image, ThreadPool& pool) {
  // Weights that stay in the cache cost little to read again, and shorter bands leave them more room there.
  const bool light = conv.filter.packed_size() <= 128 << 10;
  const int64_t pixels = conv.window.output_pixels();
  int64_t bands = ceil_div(pixels, (light ? 2 : 8) * kGemmRowStep + 8);
  if (light || bands > 1) bands = std::max(bands, std::min(round_up(bands, pool.threads()), pixels / 16));
  const int64_t eights = ceil_div(pixels, 8);
  pool.for_each(bands, [&](int64_t index, Scratch& scratch) {
    const int64_t first = eights * index / bands * 8;
    const int64_t count = std::min(eights * (index + 1) / bands * 8, pixels) - first;
    // An odd number of cache lines for each pixel spreads a column of them over the cache.
    const int64_t stride = round_up(conv.filter.inputs, 16) | 16;
    float* band = scratch.take<float>(count * stride);
    TINFER_DISPATCH(normalize_band)(image, {.data = band, .stride = stride, .first = first}, count);
    Convolution on_band = conv;
    on_band.input = {.data = band, .stride = stride, .first = first};
    bands == 1 ? convolve(on_band, pool) : convolve_pixels(on_band, first, first + count, scratch);
  });
}

}  // namespace tinfer::kernels
#endif
