// A vector holds neighbouring channels, and a tile of neighbouring pixels shares each load of the input.
// Tiles are taken down a column, so that the rows which they share are still in the first-level cache.
// In groups of several channels, pass `p` multiplies input channel `c ^ p` into output channel `c`.
#include "kernels/depthwise.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"
#include "kernels/sliding_depthwise.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/depthwise.cpp"
#include <hwy/foreach_target.h>  // Before any -inl.hpp header.

#include "kernels/epilogue-inl.hpp"
#include "kernels/sliding_line-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {
namespace {

/// The most pixels of a row, and of a patch, whose sources are listed at once.
constexpr int64_t kDepthwiseRun = 112;
constexpr int64_t kDepthwisePatch = 4 * kDepthwiseRun;

/// The same output pixels of neighbouring rows.
struct DepthwisePatch {
  /// For each line of the window in each row, the addresses of the input pixels that it passes over.
  const float* const* const* sources;
  int64_t lines;
  const float* bias;
  int64_t first_row;
  int64_t rows;
  int64_t first_column;
  int64_t columns;
};

/// The order that puts lane `i ^ mask` in lane `i`.
HWY_INLINE auto exchanging_lanes(int64_t mask) {
  const hn::RebindToSigned<Floats> tag;
  return hn::IndicesFromVec(kFloatTag, hn::Xor(hn::Iota(tag, 0), hn::Set(tag, static_cast<int32_t>(mask))));
}

/// The part of the output that a tile covers.
struct DepthwiseTilePlace {
  int64_t row;
  bool starts_row;
  int64_t pixel;
  int64_t count;
  int64_t channel;
};

template <int kTile, class Lanes>
HWY_INLINE void finish_depthwise_tile(const Convolution& conv, Vector (&sums)[kTile], DepthwiseTilePlace place,
                                      Lanes lanes) {
  if (conv.residual.data) [[unlikely]] {
    TINFER_UNROLL
    for (int i = 0; i < kTile; ++i) {
      if (i < place.count) sums[i] += load(conv.residual[place.pixel + i] + place.channel, lanes);
    }
  }
  activate_tile(Activation(conv.activation), sums);
  float* output = conv.output[place.pixel] + place.channel;
  Vector total = zeros();
  TINFER_UNROLL
  for (int i = 0; i < kTile; ++i, output += conv.output.stride) {
    if (i >= place.count) break;
    store(sums[i], output, lanes);
    total += sums[i];
  }
  if (!conv.row_sums.data) return;
  float* row_sum = conv.row_sums[place.row] + place.channel;
  store(place.starts_row ? total : load(row_sum) + total, row_sum);
}

template <int kKernel, int kStride, int kTile, bool kGrouped>
void compute_depthwise_patch(const Convolution& convolution, const DepthwisePatch patch) {
  const Convolution conv = convolution;  // A copy, which the stores cannot be suspected of changing.
  const int64_t passes = kGrouped ? conv.filter.inputs : 1;
  const int64_t channels = conv.filter.groups * passes;
  const int64_t tap_stride = round_up(channels, 16);
  const int64_t width = conv.window.width().output;

  for (int64_t x = 0; x < patch.columns; x += kTile) {
    const int64_t column = patch.first_column + x;
    const int64_t count = std::min<int64_t>(kTile, patch.columns - x);
    for_each_vector(channels, [&](int64_t channel, auto lanes) TINFER_INLINE_LAMBDA {
      const Vector bias = load(patch.bias + channel, lanes);
      for (int64_t row = 0; row < patch.rows; ++row) {
        Vector sums[kTile];
        TINFER_UNROLL
        for (Vector& sum : sums) sum = bias;
        const float* weights = conv.weights + channel;
        for (int64_t pass = 0; pass < passes; ++pass) {
          const auto order = exchanging_lanes(pass % kLanes);
          const auto read = [&](const float* pixel) TINFER_INLINE_LAMBDA {
            const Vector value = load(pixel + (channel ^ (pass / kLanes * kLanes)), lanes);
            return kGrouped ? hn::TableLookupLanes(value, order) : value;
          };
          for (int64_t line = 0; line < patch.lines; ++line, weights += kKernel * tap_stride) {
            const float* const* sources = patch.sources[row * patch.lines + line] + x * kStride;
            add_sliding_line<kKernel, kStride>([&](int at) TINFER_INLINE_LAMBDA { return read(sources[at]); }, weights,
                                               tap_stride, sums);
          }
        }
        const int64_t output_row = patch.first_row + row;
        finish_depthwise_tile(conv, sums,
                              {.row = output_row,
                               .starts_row = column == 0,
                               .pixel = output_row * width + column,
                               .count = count,
                               .channel = channel},
                              lanes);
      }
    });
  }
}

struct DepthwiseVariant {
  int64_t kernel;
  int64_t stride;
  int64_t tile;
  bool grouped;
  void (*compute)(const Convolution&, DepthwisePatch);
};

template <int kKernel, int kStride, int kTile, bool kGrouped = false>
constexpr DepthwiseVariant kVariant{kKernel, kStride, kTile, kGrouped,
                                    compute_depthwise_patch<kKernel, kStride, kTile, kGrouped>};

/// The variant for the width of the window, or else the one of kernel 1, to which each tap is a line of its own.
const DepthwiseVariant& find_depthwise_variant(const WindowAxis& width, bool grouped) {
  static constexpr DepthwiseVariant kFitted[] = {kVariant<3, 1, 8>,       kVariant<3, 2, 7>,      kVariant<5, 1, 8>,
                                                 kVariant<7, 1, 8>,       kVariant<7, 1, 7>,      kVariant<7, 2, 7>,
                                                 kVariant<3, 1, 8, true>, kVariant<3, 2, 7, true>};
  const DepthwiseVariant* best = grouped ? &kVariant<1, 1, 8, true> : &kVariant<1, 1, 8>;
  for (const DepthwiseVariant& variant : kFitted) {
    const bool fits = variant.kernel == width.kernel && variant.stride == width.stride && width.dilation == 1;
    const bool wastes_less = round_up(width.output, variant.tile) < round_up(width.output, best->tile);
    if (fits && variant.grouped == grouped && (best->kernel == 1 || wastes_less)) best = &variant;
  }
  return *best;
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

/// Fills in the sources of a patch. A row shares the lists of the input rows that the one above it has too.
void list_depthwise_sources(const Convolution& conv, const DepthwiseVariant& variant, const float* padding,
                            DepthwisePatch& patch, Scratch& scratch) {
  const Window& window = conv.window;
  const WindowAxis& width = window.width();
  const int64_t lines = window.lines();
  const int64_t parts = width.kernel / variant.kernel;
  const int64_t step = variant.kernel == 1 ? width.stride : 1;
  const int64_t length = (round_up(patch.columns, variant.tile) - 1) * variant.stride + variant.kernel;
  const int64_t lag = window.rank == 1 ? 0 : lines - window.axes[window.rank - 2].stride;

  auto* rows = scratch.take<int64_t>(patch.rows * lines);
  auto* sources = scratch.take<const float* const*>(patch.rows * lines * parts);
  auto* addresses = scratch.take<const float*>(patch.rows * lines * parts * length);
  for (int64_t row = 0; row < patch.rows; ++row) window.source_rows(patch.first_row + row, rows + row * lines);
  for (int64_t line = 0; line < patch.rows * lines; ++line) {
    const bool is_listed = lag > 0 && line >= lag && rows[line - lag] == rows[line];
    for (int64_t part = 0; part < parts; ++part) {
      sources[line * parts + part] = is_listed ? sources[(line - lag) * parts + part] : addresses;
      if (is_listed) continue;
      list_depthwise_line(conv, rows[line], width.source(patch.first_column, part), step, length, padding, addresses);
      addresses += length;
    }
  }
  patch.sources = sources;
  patch.lines = lines * parts;
}

}  // namespace

void depthwise_pixels(const Convolution& conv, int64_t begin, int64_t end, Scratch& scratch) {
  const Scratch::Frame frame(scratch);
  const int64_t width = conv.window.width().output;
  const DepthwiseVariant& variant = find_depthwise_variant(conv.window.width(), conv.filter.inputs > 1);
  const int64_t max_rows = conv.window.block_size(kDepthwisePatch / std::min(width, kDepthwiseRun));
  auto* padding = scratch.take<float>(conv.filter.input_channels());
  std::fill_n(padding, conv.filter.input_channels(), 0.0F);

  while (begin < end) {
    const int64_t left = begin % width;
    const int64_t right = std::min(width, left + end - begin);
    const int64_t rows = right - left == width ? std::min(max_rows, (end - begin) / width) : 1;
    for (int64_t x = left; x < right; x += kDepthwiseRun) {
      const Scratch::Frame patch_frame(scratch);
      DepthwisePatch patch{.bias = conv.bias ? conv.bias : padding,
                           .first_row = begin / width,
                           .rows = rows,
                           .first_column = x,
                           .columns = std::min(kDepthwiseRun, right - x)};
      list_depthwise_sources(conv, variant, padding, patch, scratch);
      variant.compute(conv, patch);
    }
    begin += rows * (right - left);
  }
}

void average_row_sums(const Convolution& conv, float* averages) {
  const int64_t channels = conv.filter.output_channels();
  const int64_t rows = conv.window.output_rows() / conv.window.batch;
  const Vector pixels = broadcast(static_cast<float>(rows * conv.window.width().output));
  for (int64_t image = 0; image < conv.window.batch; ++image) {
    for_each_vector(channels, [&](int64_t channel, auto lanes) HWY_ATTR {
      Vector total = zeros();
      for (int64_t row = 0; row < rows; ++row) total += load(conv.row_sums[image * rows + row] + channel);
      store(total / pixels, averages + image * channels + channel, lanes);
    });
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
  const int64_t width = conv.window.width().output;
  if (suits_sliding_depthwise(conv)) return slide_depthwise(conv, begin / width, end / width);
  TINFER_DISPATCH(depthwise_pixels)(conv, begin, end, scratch);
}

void average_row_sums(const Convolution& conv, float* averages) { TINFER_DISPATCH(average_row_sums)(conv, averages); }

void depthwise(const Convolution& conv, ThreadPool& pool) {
  const int64_t pixels = conv.window.output_pixels();
  const int64_t width = conv.window.width().output;
  int64_t step = conv.row_sums.data ? width : std::min<int64_t>(width, 256);
  if (suits_sliding_depthwise(conv)) step = 2 * conv.window.width().dilation * width;
  const int64_t cost = step * conv.filter.output_channels() * ceil_div(conv.filter.depth(), 4);
  pool.for_ranges(ceil_div(pixels, step), cost, [&](int64_t begin, int64_t end, Scratch& scratch) {
    depthwise_pixels(conv, begin * step, std::min(end * step, pixels), scratch);
  });
}

}  // namespace tinfer::kernels
#endif
