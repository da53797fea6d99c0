// Both kernels copy a band of rows with its padding, in which each tap lies at a fixed distance from the first.
#include "kernels/planar.hpp"

#include <algorithm>
#include <vector>

#include "core/arithmetic.hpp"
#include "kernels/transpose.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/planar.cpp"
#include <hwy/foreach_target.h>  // Before any -inl.hpp header.

#include "kernels/bf16-inl.hpp"
#include "kernels/epilogue-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {

/// Writes the pairs of bfloat16 of two rows, or of one and zeros.
void pair_rows(const float* first, const float* second, int64_t count, float* to) {
  for_each_vector(count, [&](int64_t i, auto lanes) HWY_ATTR {
    store(pair_up(load(first + i, lanes), second ? load(second + i, lanes) : zeros()), to + i, lanes);
  });
}

namespace {

/// The input under some rows of windows, in some neighbouring planes.
struct PaddedBand {
  /// There is room to read the windows of whole tiles, of the given size in output pixels.
  PaddedBand(const Window& window, int64_t planes, int64_t tile_height, int64_t tile_width, Scratch& scratch)
      : height(window.rank == 2 ? window.axes[0] : WindowAxis{}),
        width(window.width()),
        planes(planes),
        pitch(round_up(width.padded_input() + (tile_width - 1) * width.stride, kLanes)),
        max_rows(round_up(std::clamp<int64_t>(kBandFloats / row_step(), 1, height.output), tile_height)),
        data(scratch.take<float>(rows_under(max_rows) * planes * pitch)),
        offsets(scratch.take<int64_t>(planes * window.taps())) {
    std::fill_n(data, rows_under(max_rows) * planes * pitch, 0.0F);
    int64_t* offset = offsets;
    for (int64_t plane = 0; plane < planes; ++plane) {
      for (int64_t y = 0; y < height.kernel; ++y) {
        const int64_t line = (y * height.dilation * planes + plane) * pitch;
        for (int64_t x = 0; x < width.kernel; ++x) *offset++ = line + x * width.dilation;
      }
    }
  }

  /// From one row of windows to the next.
  int64_t row_step() const { return height.stride * planes * pitch; }

  /// Calls `body(first, count)` on each band of these output rows, with its input in `data`. The rows are numbered
  /// through the images, which each have `input_planes`.
  template <class Body>
  void sweep(const float* input, int64_t begin, int64_t end, const Body& body) {
    while (begin < end) {
      const int64_t y = begin % height.output;
      const int64_t count = std::min({max_rows, height.output - y, end - begin});
      fill(input + begin / height.output * input_planes * height.input * width.input, y, count);
      body(begin, count);
      begin += count;
    }
  }

  int64_t rows_under(int64_t rows) const { return height.source(rows - 1, height.kernel - 1) + height.pad_before + 1; }

  void fill(const float* image, int64_t first, int64_t count) {
    float* to = data + width.pad_before;
    const int64_t top = height.source(first, 0);
    for (int64_t y = top; y < top + rows_under(count); ++y, to += planes * pitch) {
      if (!height.contains(y)) {
        for (int64_t plane = 0; plane < planes; ++plane) std::fill_n(to + plane * pitch, width.input, 0.0F);
      } else if (!splits_pixels) {
        copy_row(image + y * width.input, height.input * width.input, to);
      } else if (const float* pixels = image + y * width.input * input_planes; in_pairs) {
        kernels::transpose(pixels, input_planes, split_row, width.input, width.input, input_planes);
        copy_row(split_row, width.input, to);
      } else {
        kernels::transpose(pixels, input_planes, to, pitch, width.input, input_planes);
      }
    }
    if (links_taps) link_rows(rows_under(count));
  }

  /// Copies a row of each plane of the input, which lie `step` apart.
  void copy_row(const float* row, int64_t step, float* to) const {
    if (links_taps) {
      pair_rows(row, row + step, width.input, to);
      std::copy_n(row + 2 * step, width.input, to + kThird * pitch);
      return;
    }
    for (int64_t plane = 0; plane < planes; ++plane, to += pitch, row += (in_pairs ? 2 : 1) * step) {
      if (in_pairs) {
        pair_rows(row, 2 * plane + 1 < input_planes ? row + step : nullptr, width.input, to);
      } else {
        map_vectors(row, to, width.input, [](Vector values) HWY_ATTR { return values; });
      }
    }
  }

  /// The planes of a band that `links_taps`, after the one with the pairs of the input's first two.
  enum LinkedPlane : uint8_t { kThird = 1, kWithRight, kWithNextLine, kLinkedPlanes };

  /// Points the steps after those of the first plane at the pairs of taps of the input's third.
  void link_offsets(int64_t taps) const {
    for (int64_t pair = 0; pair < ceil_div(taps, 2); ++pair) {
      const int64_t tap = std::min(2 * pair, taps - 2);
      const bool ends_line = (tap + 1) % width.kernel == 0;
      offsets[taps + pair] =
          ends_line ? offsets[tap + 1 - width.kernel] + kWithNextLine * pitch : offsets[tap] + kWithRight * pitch;
    }
  }

  /// Pairs each value of the third plane with the one under the next tap.
  void link_rows(int64_t rows) const {
    const int64_t reach = (width.kernel - 1) * width.dilation;
    for (int64_t y = 0; y < rows; ++y) {
      float* line = data + y * planes * pitch;
      const float* third = line + kThird * pitch;
      if (reach > 0) pair_rows(third, third + width.dilation, pitch - width.dilation, line + kWithRight * pitch);
      if (height.kernel == 1 || y + height.dilation >= rows) continue;
      pair_rows(third + reach, third + height.dilation * planes * pitch, pitch - reach, line + kWithNextLine * pitch);
    }
  }

  static constexpr int64_t kBandFloats = 4096;

  WindowAxis height;
  WindowAxis width;
  int64_t planes;
  int64_t input_planes = planes;
  bool in_pairs = false;       ///< Whether it holds pairs of bfloat16.
  bool links_taps = false;     ///< See `stem_links_taps`.
  bool splits_pixels = false;  ///< See `Filter::splits_pixels`.
  float* split_row = nullptr;  ///< Room for the planes of one such row, before they are paired.
  int64_t pitch;
  int64_t max_rows;
  float* data;
  int64_t* offsets;  ///< Of each tap of each plane.
};

constexpr int kStemTile = kRegisters / 2 - 2;

/// One row of output pixels, for `kVectors` vectors of channels from `channel` on.
template <int kStride, int kVectors, bool kBf16>
void compute_stem_row(const Convolution& conv, const float* input, const int64_t* offsets, float* output,
                      int64_t channel) {
  const int64_t width = conv.window.width().output;
  const int64_t depth = stem_steps(conv.filter);
  const int64_t weight_stride = round_up(conv.filter.outputs, 16);
  const int64_t output_stride = conv.output.stride;
  const int64_t last_lanes = std::min(kLanes, conv.filter.outputs - channel - (kVectors - 1) * kLanes);
  for (int64_t x = 0; x < width; x += kStemTile, input += kStemTile * kStride) {
    Vector sums[kVectors][kStemTile];
    TINFER_UNROLL
    for (int i = 0; i < kVectors; ++i) {
      const int64_t lanes = i + 1 < kVectors ? kLanes : last_lanes;
      const Vector bias = conv.bias ? load(conv.bias + channel + i * kLanes, lanes) : zeros();
      TINFER_UNROLL
      for (Vector& sum : sums[i]) sum = bias;
    }
    const float* weights = conv.weights + channel;
    for (int64_t k = 0; k < depth; ++k, weights += weight_stride) {
      const float* source = input + offsets[k];
      TINFER_UNROLL
      for (int pixel = 0; pixel < kStemTile; ++pixel) {
        const Vector value = broadcast(source[pixel * kStride]);
        TINFER_UNROLL
        for (int i = 0; i < kVectors; ++i)
          sums[i][pixel] = multiply_add<kBf16>(value, load(weights + i * kLanes), sums[i][pixel]);
      }
    }
    TINFER_UNROLL
    for (int i = 0; i < kVectors; ++i) {
      activate_tile(conv.activation, sums[i]);
      float* to = output + x * output_stride + channel + i * kLanes;
      const bool is_whole = i + 1 < kVectors || (HWY_TARGET > HWY_AVX3 && last_lanes == kLanes);
      TINFER_UNROLL
      for (int pixel = 0; pixel < kStemTile; ++pixel, to += output_stride) {
        if (x + pixel >= width) break;
        is_whole ? store(sums[i][pixel], to) : store(sums[i][pixel], to, last_lanes);
      }
    }
  }
}

template <int kVectors, bool kBf16 = false>
auto stem_row_for(int64_t stride, bool bf16) -> decltype(&compute_stem_row<1, 1, false>) {
  if (bf16) return stem_row_for<kVectors, kMayHaveBf16>(stride, false);
  return stride == 1   ? compute_stem_row<1, kVectors, kBf16>
         : stride == 2 ? compute_stem_row<2, kVectors, kBf16>
                       : compute_stem_row<4, kVectors, kBf16>;
}

/// Computes a tile of vectors that lie `step` apart in the band, and `output_step` apart in the output.
struct PlaneTile {
  static constexpr int kSize = 8;

  void compute(const float* input, float* output, int64_t count, int64_t lanes) const {
    Vector sums[kSize];
    TINFER_UNROLL
    for (Vector& sum : sums) sum = broadcast(bias);
    for (int64_t tap = 0; tap < conv.filter.taps; ++tap) {
      const Vector weight = broadcast(weights[tap * round_up(conv.filter.groups, 16)]);
      const float* source = input + offsets[tap];
      TINFER_UNROLL
      for (int i = 0; i < kSize; ++i) sums[i] = hn::MulAdd(load(source + i * step), weight, sums[i]);
    }
    activate_tile(conv.activation, sums);
    TINFER_UNROLL
    for (int i = 0; i < kSize; ++i) {
      if (i < count)
        lanes == kLanes ? store(sums[i], output + i * output_step) : store(sums[i], output + i * output_step, lanes);
    }
  }

  const Convolution& conv;
  const int64_t* offsets;
  const float* weights;
  float bias;
  int64_t step;
  int64_t output_step;
};

}  // namespace

void convolve_stem_rows(const Convolution& conv, int64_t begin, int64_t end, Scratch& scratch) {
  const Scratch::Frame frame(scratch);
  const bool links = stem_links_taps(conv.filter);
  const int64_t planes =
      links ? int64_t{PaddedBand::kLinkedPlanes} : ceil_div(conv.filter.inputs, conv.filter.bf16 ? 2 : 1);
  PaddedBand band(conv.window, planes, 1, kStemTile, scratch);
  band.in_pairs = conv.filter.bf16;
  band.links_taps = links;
  if (links) band.link_offsets(conv.filter.taps);
  band.input_planes = conv.filter.inputs;
  band.splits_pixels = conv.filter.splits_pixels;
  if (band.splits_pixels && band.in_pairs) band.split_row = scratch.take<float>(band.input_planes * band.width.input);
  const int64_t outputs = conv.filter.outputs;
  band.sweep(conv.input.data, begin, end, [&](int64_t first, int64_t count) {
    for (int64_t row = 0; row < count; ++row) {
      for (int64_t channel = 0; channel < outputs; channel += 2 * kLanes) {
        const auto compute = outputs - channel > kLanes ? stem_row_for<2>(band.width.stride, conv.filter.bf16)
                                                        : stem_row_for<1>(band.width.stride, conv.filter.bf16);
        compute(conv, band.data + row * band.row_step(), band.offsets, conv.output[(first + row) * band.width.output],
                channel);
      }
    }
  });
}

void depthwise_plane_rows(const Convolution& conv, int64_t begin, int64_t end, Scratch& scratch) {
  // A tile runs down the rows if there are several, and else along the one.
  const bool is_flat = conv.window.output_rows() == conv.window.batch;
  const int64_t tile_height = is_flat ? 1 : PlaneTile::kSize;
  const int64_t tile_width = is_flat ? PlaneTile::kSize * kLanes : kLanes;
  PaddedBand band(conv.window, 1, tile_height, tile_width, scratch);
  const int64_t width = band.width.output;
  band.sweep(conv.input.data, begin, end, [&](int64_t first, int64_t count) {
    const int64_t channel = first / band.height.output % conv.filter.groups;
    const PlaneTile tile{.conv = conv,
                         .offsets = band.offsets,
                         .weights = conv.weights + channel,
                         .bias = conv.bias ? conv.bias[channel] : 0,
                         .step = is_flat ? kLanes : band.row_step(),
                         .output_step = is_flat ? kLanes : width};
    for (int64_t row = 0; row < count; row += tile_height) {
      for (int64_t x = 0; x < width;) {
        const int64_t lanes = std::min(kLanes, width - x);
        const int64_t vectors = is_flat ? std::min(tile_width, width - x) / lanes : 1;
        tile.compute(band.data + row * band.row_step() + x, conv.output.data + (first + row) * width + x,
                     is_flat ? vectors : count - row, lanes);
        x += vectors * lanes;
      }
    }
  });
}

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tinfer::kernels {

void pack_stem(const Filter& filter, const float* weights, const float* scale, float* packed) {
  // In bfloat16, the even and the odd planes are packed apart, and then paired.
  const int64_t size = filter.packed_size();
  const int64_t halves = filter.bf16 ? 2 : 1;
  std::vector<float> odd_planes((halves - 1) * size);
  std::fill_n(packed, size, 0.0F);
  for (int64_t channel = 0; channel < filter.outputs; ++channel) {
    for (int64_t plane = 0; plane < filter.inputs; ++plane) {
      const bool is_linked = plane == 2 && stem_links_taps(filter);
      for (int64_t tap = 0; tap < filter.taps; ++tap) {
        // A last tap that has no partner takes the one before it again, with a weight of zero.
        const bool is_second = is_linked ? tap % 2 != 0 || tap + 1 == filter.taps : plane % halves != 0;
        const int64_t k = plane / halves * filter.taps + (is_linked ? tap / 2 : tap);
        float* to = is_second ? odd_planes.data() : packed;
        to[k * round_up(filter.outputs, 16) + channel] = *weights++ * (scale ? scale[channel] : 1);
      }
    }
  }
  if (filter.bf16) TINFER_DISPATCH(pair_rows)(packed, odd_planes.data(), size, packed);
}

void convolve_stem_rows(const Convolution& conv, int64_t begin, int64_t end, Scratch& scratch) {
  TINFER_DISPATCH(convolve_stem_rows)(conv, begin, end, scratch);
}

void convolve_stem(const Convolution& conv, ThreadPool& pool) {
  const int64_t cost = conv.window.width().output * conv.filter.outputs * ceil_div(conv.filter.depth(), 8);
  pool.for_ranges(conv.window.output_rows(), cost,
                  [&](int64_t begin, int64_t end, Scratch& scratch) { convolve_stem_rows(conv, begin, end, scratch); });
}

void depthwise_planes(const Convolution& conv, ThreadPool& pool) {
  const int64_t cost = conv.window.width().output * ceil_div(conv.filter.taps, 4);
  pool.for_ranges(conv.window.output_rows() * conv.filter.groups, cost,
                  [&](int64_t begin, int64_t end, Scratch& scratch) {
                    TINFER_DISPATCH(depthwise_plane_rows)(conv, begin, end, scratch);
                  });
}

}  // namespace tinfer::kernels
#endif
