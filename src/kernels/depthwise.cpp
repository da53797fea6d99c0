// A vector holds neighbouring channels, and a tile of neighbouring pixels shares each load of the input.
// In groups of several channels, pass `p` multiplies input channel `c ^ p` into output channel `c`.
#include "kernels/depthwise.hpp"

#include <algorithm>
#include <limits>

#include "core/arithmetic.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/depthwise.cpp"
#include <hwy/foreach_target.h>  // Before any -inl.hpp header.

#include "kernels/math-inl.hpp"
#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {
namespace {

constexpr int kDepthwiseTile = 8;
/// The most pixels of a row whose sources are listed at once.
constexpr int64_t kDepthwiseRun = 16 * kDepthwiseTile;

/// Neighbouring output pixels of one row.
struct DepthwiseRun {
  const float* const* sources;  ///< For each line, the addresses of the input pixels that the run covers.
  int64_t lines;
  int64_t line_length;
  const float* bias;
  int64_t first;
  int64_t count;
};

/// Adds one line of the window to a tile's sums, for one vector of channels.
template <int kKernel, int kStride, class Read>
HWY_INLINE void add_depthwise_line(const float* const* sources, const Read& read, const float* weights,
                                   int64_t tap_stride, Vector (&sums)[kDepthwiseTile]) {
  Vector taps[kKernel];
  TINFER_UNROLL
  for (int tap = 0; tap < kKernel; ++tap) taps[tap] = load(weights + tap * tap_stride);
  TINFER_UNROLL
  for (int x = 0; x < (kDepthwiseTile - 1) * kStride + kKernel; ++x) {
    const Vector value = read(sources[x]);
    TINFER_UNROLL
    for (int pixel = 0; pixel < kDepthwiseTile; ++pixel) {
      const int tap = x - pixel * kStride;
      if (tap >= 0 && tap < kKernel) sums[pixel] = hn::MulAdd(value, taps[tap], sums[pixel]);
    }
  }
}

/// The order that puts lane `i ^ mask` in lane `i`.
HWY_INLINE auto exchanging_lanes(int64_t mask) {
  const hn::RebindToSigned<Floats> tag;
  return hn::IndicesFromVec(kFloatTag, hn::Xor(hn::Iota(tag, 0), hn::Set(tag, static_cast<int32_t>(mask))));
}

template <int kKernel, int kStride, bool kGrouped>
void compute_depthwise_run(const Convolution& conv, const DepthwiseRun run) {
  const int64_t passes = kGrouped ? conv.filter.inputs : 1;
  const int64_t channels = conv.filter.groups * passes;
  const int64_t tap_stride = round_up(channels, 16);
  const float* all_weights = conv.weights;
  const int64_t output_stride = conv.output.stride;
  const int64_t residual_stride = conv.residual.stride;
  const bool clips = conv.activation.kind == Activation::Kind::clip;
  const Vector low = broadcast(clips ? conv.activation.alpha : -std::numeric_limits<float>::infinity());
  const Vector high = broadcast(clips ? conv.activation.beta : std::numeric_limits<float>::infinity());

  for (int64_t x = 0; x < run.count; x += kDepthwiseTile) {
    const int64_t count = std::min<int64_t>(kDepthwiseTile, run.count - x);
    float* output = conv.output[run.first + x];
    const float* residual = conv.residual.data ? conv.residual[run.first + x] : nullptr;
    for_each_vector(channels, [&](int64_t channel, auto lanes) TINFER_INLINE_LAMBDA {
      Vector sums[kDepthwiseTile];
      TINFER_UNROLL
      for (Vector& sum : sums) sum = load(run.bias + channel, lanes);
      const float* weights = all_weights + channel;
      for (int64_t pass = 0; pass < passes; ++pass) {
        const auto order = exchanging_lanes(pass % kLanes);
        const auto read = [&](const float* pixel) TINFER_INLINE_LAMBDA {
          const Vector value = load(pixel + (channel ^ (pass / kLanes * kLanes)), lanes);
          return kGrouped ? hn::TableLookupLanes(value, order) : value;
        };
        const float* const* sources = run.sources + x * kStride;
        for (int64_t line = 0; line < run.lines; ++line, sources += run.line_length, weights += kKernel * tap_stride) {
          add_depthwise_line<kKernel, kStride>(sources, read, weights, tap_stride, sums);
        }
      }
      TINFER_UNROLL
      for (int pixel = 0; pixel < kDepthwiseTile; ++pixel) {
        if (pixel >= count) break;
        Vector sum = sums[pixel];
        if (residual) sum += load(residual + pixel * residual_stride + channel, lanes);
        store(at_most(at_least(sum, low), high), output + pixel * output_stride + channel, lanes);
      }
    });
    if (!clips && !conv.activation.is_none()) activate_rows(conv.activation, output, count, channels, output_stride);
  }
}

struct DepthwiseVariant {
  int64_t kernel;
  int64_t stride;
  bool grouped;
  void (*compute)(const Convolution&, DepthwiseRun);
};

template <int kKernel, int kStride, bool kGrouped = false>
constexpr DepthwiseVariant kVariant{kKernel, kStride, kGrouped, compute_depthwise_run<kKernel, kStride, kGrouped>};

/// The variant for the width of the window, or else the one of kernel 1, to which each tap is a line of its own.
const DepthwiseVariant& find_depthwise_variant(const WindowAxis& width, bool grouped) {
  static constexpr DepthwiseVariant kFitted[] = {kVariant<3, 1>,       kVariant<3, 2>,      kVariant<5, 1>,
                                                 kVariant<5, 2>,       kVariant<7, 1>,      kVariant<7, 2>,
                                                 kVariant<3, 1, true>, kVariant<3, 2, true>};
  for (const DepthwiseVariant& variant : kFitted) {
    const bool fits = variant.kernel == width.kernel && variant.stride == width.stride && width.dilation == 1;
    if (fits && variant.grouped == grouped) return variant;
  }
  return grouped ? kVariant<1, 1, true> : kVariant<1, 1>;
}

/// Lists the addresses of `count` pixels of an input row, `step` apart from `start` on.
void list_depthwise_line(const Convolution& conv, int64_t row, int64_t start, int64_t step, int64_t count,
                         const float* padding, const float** addresses) {
  const int64_t width = conv.window.width().input;
  const uint64_t length = row == kPadding ? 0 : width;
  const float* address = conv.input[row * width + start];
  const int64_t address_step = step * conv.input.stride;
  for (int64_t i = 0; i < count; ++i, start += step, address += address_step) {
    addresses[i] = static_cast<uint64_t>(start) < length ? address : padding;
  }
}

}  // namespace

void depthwise_pixels(const Convolution& conv, int64_t begin, int64_t end, Scratch& scratch) {
  const Scratch::Frame frame(scratch);
  const WindowAxis& width = conv.window.width();
  const int64_t channels = conv.filter.input_channels();
  const DepthwiseVariant& variant = find_depthwise_variant(width, conv.filter.inputs > 1);
  const int64_t step = variant.kernel == 1 ? width.stride : 1;
  const int64_t lines_per_row = width.kernel / variant.kernel;
  const int64_t lines = conv.window.lines() * lines_per_row;
  const auto length_for = [&](int64_t count) {
    return (round_up(count, kDepthwiseTile) - 1) * variant.stride + variant.kernel;
  };

  float* padding = scratch.take<float>(channels);
  std::fill_n(padding, channels, 0.0F);
  int64_t* rows = scratch.take<int64_t>(conv.window.lines());
  const float** sources = scratch.take<const float*>(lines * length_for(std::min(kDepthwiseRun, width.output)));
  while (begin < end) {
    const int64_t x = begin % width.output;
    const int64_t count = std::min({kDepthwiseRun, width.output - x, end - begin});
    const int64_t length = length_for(count);
    conv.window.source_rows(begin / width.output, rows);
    for (int64_t line = 0, row = 0; line < lines; ++row) {
      for (int64_t tap = 0; tap < lines_per_row; ++tap, ++line) {
        list_depthwise_line(conv, rows[row], width.source(x, tap), step, length, padding, sources + line * length);
      }
    }
    variant.compute(conv, {.sources = sources,
                           .lines = lines,
                           .line_length = length,
                           .bias = conv.bias ? conv.bias : padding,
                           .first = begin,
                           .count = count});
    begin += count;
  }
}

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tinfer::kernels {

void pack_depthwise(const Filter& filter, const float* weights, const float* scale, float* packed) {
  const int64_t channels = filter.output_channels();
  std::fill_n(packed, filter.packed_size(), 0.0F);
  for (int64_t channel = 0; channel < channels; ++channel) {
    for (int64_t pass = 0; pass < filter.inputs; ++pass) {
      const float* from = weights + channel * filter.depth() + (channel ^ pass) % filter.inputs * filter.taps;
      for (int64_t tap = 0; tap < filter.taps; ++tap) {
        packed[(pass * filter.taps + tap) * round_up(channels, 16) + channel] =
            from[tap] * (scale ? scale[channel] : 1);
      }
    }
  }
}

void depthwise_pixels(const Convolution& conv, int64_t begin, int64_t end, Scratch& scratch) {
  TINFER_DISPATCH(depthwise_pixels)(conv, begin, end, scratch);
}

void depthwise(const Convolution& conv, ThreadPool& pool) {
  const int64_t pixels = conv.window.output_pixels();
  const int64_t step = std::min<int64_t>(conv.window.width().output, 256);
  const int64_t cost = step * conv.filter.output_channels() * ceil_div(conv.filter.depth(), 4);
  pool.for_ranges(ceil_div(pixels, step), cost, [&](int64_t begin, int64_t end, Scratch& scratch) {
    depthwise_pixels(conv, begin * step, std::min(end * step, pixels), scratch);
  });
}

}  // namespace tinfer::kernels
#endif
