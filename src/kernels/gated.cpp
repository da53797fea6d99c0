// The gates go into a copy of the weights or of the image, whichever is the smaller.
#include "kernels/gated.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/gemm_weights.hpp"
#include "kernels/shares.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gated.cpp"
#include <hwy/foreach_target.h>  // Before any -inl.hpp header.

#include "kernels/bf16-inl.hpp"
#include "kernels/gemm_tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {

void gate_weights(const Filter& filter, const float* weights, const float* gates, float* gated) {
  for (int64_t column = 0; column < filter.outputs; column += kPanelColumns) {
    const int64_t width = std::min(kPanelColumns, round_up(filter.outputs - column, kLanes));
    for (int64_t k = 0; k < filter.inputs; ++k, weights += width, gated += width) {
      for (int64_t i = 0; i < width; i += kLanes) store(load(weights + i) * broadcast(gates[k]), gated + i);
    }
  }
}

/// Gates `count` pixels of one image, from the first of `gated` on.
void gate_pixels(const Convolution& conv, const float* gates, Pixels<float> gated, int64_t count) {
  const Pixels<const float> input = conv.input;
  const int64_t channels = conv.filter.inputs;
  const bool bf16 = conv.filter.bf16;
  for (int64_t pixel = gated.first; pixel < gated.first + count; ++pixel) {
    for_each_vector(channels, [&](int64_t i, auto lanes) TINFER_INLINE_LAMBDA {
      const Vector value = load(input[pixel] + i, lanes) * load(gates + i, lanes);
      bf16 ? store_bf16(value, gated[pixel], i) : store(value, gated[pixel] + i, lanes);
    });
  }
}

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tinfer::kernels {
namespace {

/// Other gates could make a weight overflow or vanish, and so move NaN and infinity.
bool are_fractions(const float* gates, int64_t count) {
  return std::all_of(gates, gates + count,
                     [](float gate) { return gate == 0 || (std::abs(gate) >= 0x1p-40F && std::abs(gate) <= 1); });
}

void convolve_with_gated_weights(const Convolution& conv, const float* gates, ThreadPool& pool) {
  const int64_t pixels = conv.window.output_pixels() / conv.window.batch;
  const int64_t parts = ceil_div(pool.threads(), conv.window.batch);
  pool.for_each(conv.window.batch * parts, [&](int64_t task, Scratch& scratch) {
    auto* weights = scratch.take<float>(conv.filter.packed_size());
    TINFER_DISPATCH(gate_weights)(conv.filter, conv.weights, gates + task / parts * conv.filter.inputs, weights);
    Convolution gated = conv;
    gated.weights = weights;
    convolve_pixels(gated, task * pixels / parts, (task + 1) * pixels / parts, scratch);
  });
}

/// The convolution of a gated copy of some of its pixels.
Convolution on_gated_pixels(Convolution conv, const float* gates, int64_t begin, int64_t end, Scratch& scratch) {
  const int64_t image_pixels = conv.window.output_pixels() / conv.window.batch;
  const int64_t channels = conv.filter.inputs;
  const int64_t stride = round_up(channels, 16) / (conv.filter.bf16 ? 2 : 1);
  const Pixels<float> gated{.data = scratch.take<float>((end - begin) * stride), .stride = stride, .first = begin};
  for (int64_t pixel = begin; pixel < end;) {
    const int64_t image = pixel / image_pixels;
    const int64_t count = std::min(end, (image + 1) * image_pixels) - pixel;
    TINFER_DISPATCH(gate_pixels)(conv, gates + image * channels,
                                 {.data = gated[pixel], .stride = stride, .first = pixel}, count);
    pixel += count;
  }
  conv.bf16_input = conv.filter.bf16;
  conv.input = {.data = gated.data, .stride = stride, .first = begin};
  return conv;
}

void convolve_gated_image(const Convolution& conv, const float* gates, ThreadPool& pool) {
  constexpr int64_t kMostBandPixels = 104;
  const int64_t pixels = conv.window.output_pixels();
  if (!fills_shares(pixels, pool) || conv.filter.packed_size() > kMostSharedWeights) {
    const Scratch::Frame frame(pool.scratch());
    return convolve(on_gated_pixels(conv, gates, 0, pixels, pool.scratch()), pool);
  }
  for_each_share(pixels, pool, [&](int64_t begin, int64_t end, Scratch& scratch) {
    const int64_t band = ceil_div(end - begin, ceil_div(end - begin, kMostBandPixels));
    for (; begin < end; begin += band) {
      const Scratch::Frame frame(scratch);
      const int64_t last = std::min(begin + band, end);
      convolve_pixels(on_gated_pixels(conv, gates, begin, last, scratch), begin, last, scratch);
    }
  });
}

}  // namespace

void convolve_gated(const Convolution& conv, const float* gates, ThreadPool& pool) {
  const Filter& filter = conv.filter;
  const bool has_few_weights = conv.window.output_pixels() >= 3 * filter.outputs * conv.window.batch && !filter.bf16 &&
                               !WeightsFormat::pairing_pays(filter.inputs, filter.outputs);
  if (has_few_weights && are_fractions(gates, conv.window.batch * filter.inputs)) {
    return convolve_with_gated_weights(conv, gates, pool);
  }
  convolve_gated_image(conv, gates, pool);
}

}  // namespace tinfer::kernels
#endif
