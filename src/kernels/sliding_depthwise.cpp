// A vector of channels slides along two output rows. Each column of the input is loaded once, and is added to the sums
// of all the windows that cover it. A column of padding costs no multiplications. A dilation makes interleaved
// images of every few rows and columns, each of which is passed over by itself.
#include "kernels/sliding_depthwise.hpp"

#include <algorithm>
#include <limits>

#include "core/arithmetic.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/sliding_depthwise.cpp"
#include <hwy/foreach_target.h>  // Before any -inl.hpp header.

#include "kernels/activation-inl.hpp"
#include "kernels/bf16-inl.hpp"
#include "kernels/curves-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {
namespace {

/// The same pixel of the two rows.
struct RowPair {
  Vector upper;
  Vector lower;
};

/// One vector of channels of the weights, by column and then by row.
template <int kKernel>
struct SlidingWeights {
  HWY_INLINE SlidingWeights(const Convolution& conv, int64_t channel, auto lanes)
      : bias(conv.bias ? load(conv.bias + channel, lanes) : zeros()) {
    const int64_t stride = round_up(conv.filter.groups, 16);
    TINFER_UNROLL
    for (int x = 0; x < kKernel; ++x) {
      padding[x] = zeros();
      TINFER_UNROLL
      for (int y = 0; y < kKernel; ++y) {
        taps[x][y] = load(conv.weights + (y * kKernel + x) * stride + channel);
        padding[x] = hn::MulAdd(taps[x][y], zeros(), padding[x]);
      }
    }
  }

  Vector bias;
  Vector taps[kKernel][kKernel];
  Vector padding[kKernel];  ///< What a column of zeros adds: NaN under a weight that is not finite.
};

/// The output columns that lie a dilation apart from `first` on, and the input columns that they read.
struct Comb {
  Comb(const WindowAxis& width, int64_t first)
      : pad_before(width.pad_before), input(width.input), output(width.output) {
    if (width.dilation == 1) return;
    pad_before = ceil_div(std::max<int64_t>(width.pad_before - first, 0), width.dilation);
    first_input = width.source(first, pad_before);
    input = ceil_div(std::max<int64_t>(width.input - first_input, 0), width.dilation);
    output = ceil_div(width.output - first, width.dilation);
  }

  int64_t first_input = 0;
  int64_t pad_before;
  int64_t input;
  int64_t output;
};

/// The windows of two output rows that are partly summed.
template <int kKernel, int kStride>
class OpenWindows {
 public:
  HWY_INLINE OpenWindows(const Convolution& conv, const Comb& comb, int64_t image, int64_t y, bool has_lower,
                         int64_t channel)
      : x_(-comb.pad_before), width_(comb.input) {
    alignas(Vector) static constexpr float kPaddingPixel[kLanes] = {};
    const WindowAxis& height = conv.window.axes[0];
    TINFER_UNROLL
    for (int i = 0; i < kRows; ++i) {
      const int64_t row = height.source(y, i);
      const bool is_read = height.contains(row) && (has_lower || i < kKernel);
      rows_[i] = is_read
                     ? conv.input[(image * height.input + row) * conv.window.axes[1].input + comb.first_input] + channel
                     : kPaddingPixel;
      steps_[i] = is_read ? conv.input.stride * height.dilation : 0;
    }
    TINFER_UNROLL
    for (RowPair& sums : sums_) sums = {zeros(), zeros()};
  }

  /// Adds the next column of the input, which lies under the taps `kPhase`, `kPhase + kStride` and so on.
  template <int kPhase>
  HWY_INLINE void add_column(const SlidingWeights<kKernel>& weights, auto lanes) {
    if (static_cast<uint64_t>(x_++) >= static_cast<uint64_t>(width_)) [[unlikely]] {
      return for_each_tap<kPhase>(weights.bias, [&](RowPair& sums, int tap) TINFER_INLINE_LAMBDA {
        sums = {sums.upper + weights.padding[tap], sums.lower + weights.padding[tap]};
      });
    }
    Vector column[kRows];
    TINFER_UNROLL
    for (int i = 0; i < kRows; ++i) {
      column[i] = load(rows_[i], lanes);
      rows_[i] += steps_[i];
    }
    for_each_tap<kPhase>(weights.bias, [&](RowPair& sums, int tap) TINFER_INLINE_LAMBDA {
      TINFER_UNROLL
      for (int y = 0; y < kKernel; ++y) {
        const Vector weight = weights.taps[tap][y];
        sums = {hn::MulAdd(column[y], weight, sums.upper), hn::MulAdd(column[y + kStride], weight, sums.lower)};
      }
    });
  }

  /// The windows that the last column of phase 0 has completed.
  HWY_INLINE RowPair closed() const { return sums_[kKernel - 1]; }

 private:
  static constexpr int kRows = kKernel + kStride;

  template <int kPhase>
  HWY_INLINE void for_each_tap(Vector bias, const auto& add) {
    TINFER_UNROLL
    for (int tap = kKernel - 1 - kPhase; tap >= 0; tap -= kStride) {
      sums_[tap] = tap == 0 ? RowPair{bias, bias} : sums_[tap - 1];
      add(sums_[tap], tap);
    }
  }

  RowPair sums_[kKernel];  ///< By the last column of the weights that they hold.
  const float* rows_[kRows];
  int64_t steps_[kRows];
  int64_t x_;
  int64_t width_;
};

/// Some rows of one image.
struct ImageRows {
  int64_t image;
  int64_t begin;
  int64_t end;
  bool gives_bf16;
};

template <int kKernel, int kStride, class Lanes, class Function>
HWY_NOINLINE void slide_vector(const Convolution& conv, ImageRows rows, int64_t channel, Lanes lanes,
                               Function activation) {
  const SlidingWeights<kKernel> weights(conv, channel, lanes);
  const int64_t width = conv.window.axes[1].output;
  const int64_t stride = conv.output.stride;
  const int64_t dilation = conv.window.axes[1].dilation;
  const bool gives_bf16 = kMayHaveBf16 && rows.gives_bf16;
  const auto put = [&](Vector result, float* to)
                       TINFER_INLINE_LAMBDA { gives_bf16 ? store_bf16(result, to, 0) : store(result, to, lanes); };
  for (int64_t y = rows.begin, next_pairs = y + dilation; y < rows.end; ++y) {
    if (y == next_pairs) {  // These rows were the lower ones.
      y += dilation;
      next_pairs = y + dilation;
      if (y >= rows.end) break;
    }
    const int64_t row = rows.image * conv.window.axes[0].output + y;
    // Without a lower row, what is stored for it is overwritten by the upper one.
    const int64_t lower = y + dilation < rows.end ? dilation : 0;
    RowPair totals{zeros(), zeros()};
    for (int64_t first = 0; first < std::min(dilation, width); ++first) {
      const Comb comb(conv.window.axes[1], first);
      OpenWindows<kKernel, kStride> windows(conv, comb, rows.image, y, lower, channel);
      float* output = conv.output[row * width + first] + (gives_bf16 ? channel / 2 : channel);
      for (int64_t x = -(kKernel - 1) / kStride;;) {
        windows.template add_column<0>(weights, lanes);
        if (x++ >= 0) [[likely]] {
          const RowPair results{activation(windows.closed().upper), activation(windows.closed().lower)};
          put(results.lower, output + lower * width * stride);
          put(results.upper, output);
          totals = {totals.upper + results.upper, totals.lower + results.lower};
          output += stride * dilation;
          if (x == comb.output) break;
        }
        if constexpr (kStride == 2) windows.template add_column<1>(weights, lanes);
      }
    }
    if (!conv.row_sums.data) continue;
    store(totals.lower, conv.row_sums[row + lower] + channel);
    store(totals.upper, conv.row_sums[row] + channel);
  }
}

template <int kKernel, int kStride>
void slide_channels(const Convolution& conv, ImageRows rows) {
  using enum Activation::Kind;
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const Activation function = conv.activation.is_none() ? Activation::clip(-kInfinity, kInfinity) : conv.activation;
  const Curve* curve = conv.filter.bf16 ? curve_of(function) : nullptr;
  const auto slide = [&](int64_t channel, auto lanes) HWY_ATTR {
    const auto with = [&](auto activation)
                          HWY_ATTR { slide_vector<kKernel, kStride>(conv, rows, channel, lanes, activation); };
    if (function.kind == clip) with(VectorActivation<clip>{function.alpha, function.beta});
    if (function.kind == hard_swish) with(VectorActivation<hard_swish>{function.alpha, function.beta});
    if (function.kind == silu && !curve) with(VectorActivation<silu>{});
    if constexpr (kMayHaveBf16) {
      if (curve) with([curve](Vector x) TINFER_INLINE_LAMBDA { return follow_curve(*curve, x); });
    }
  };
  for_each_vector(conv.filter.groups, [&](int64_t channel, auto lanes) HWY_ATTR {
    // With AVX-512 a mask costs nothing, so one copy of the code serves for all.
    slide(channel, std::conditional_t<HWY_TARGET <= HWY_AVX3, int64_t, decltype(lanes)>(lanes));
  });
}

}  // namespace

void slide_depthwise(const Convolution& conv, int64_t begin, int64_t end, bool gives_bf16) {
  /// The input of a band stays in the cache while each vector of channels passes over it.
  constexpr int64_t kBandPixels = 448;
  const WindowAxis& height = conv.window.axes[0];
  const auto slide = height.kernel == 3 ? (height.stride == 1 ? slide_channels<3, 1> : slide_channels<3, 2>)
                                        : (height.stride == 1 ? slide_channels<5, 1> : slide_channels<5, 2>);
  const int64_t band = round_up(ceil_div(kBandPixels, conv.window.width().output), 2 * height.dilation);
  while (begin < end) {
    const int64_t y = begin % height.output;
    const int64_t count = std::min({band, height.output - y, end - begin});
    slide(conv, {.image = begin / height.output, .begin = y, .end = y + count, .gives_bf16 = gives_bf16});
    begin += count;
  }
}

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tinfer::kernels {

bool suits_sliding_depthwise(const Convolution& conv) {
  using enum Activation::Kind;
  const Activation::Kind kind = conv.activation.kind;
  const WindowAxis& height = conv.window.axes[0];
  const WindowAxis& width = conv.window.width();
  const bool is_square = conv.window.rank == 2 && height.kernel == width.kernel && height.stride == width.stride &&
                         height.dilation == width.dilation;
  // A row must have enough columns a dilation apart to pay for starting on them.
  const bool slides_far =
      width.dilation == 1 || (width.stride == 1 && width.dilation <= 4 && width.output >= 7 * width.dilation);
  return is_square && slides_far && (width.kernel == 3 || width.kernel == 5) && width.stride <= 2 &&
         conv.filter.inputs == 1 && !conv.residual.data &&
         (kind == none || kind == clip || kind == silu || kind == hard_swish);
}

void slide_depthwise(const Convolution& conv, int64_t begin, int64_t end, bool gives_bf16) {
  TINFER_DISPATCH(slide_depthwise)(conv, begin, end, gives_bf16);
}

}  // namespace tinfer::kernels
#endif
