// A vector of channels slides along two output rows, with its nine weights in registers. Each column of the input is
// loaded once, and is added to the sums of all the windows that cover it.
#include "kernels/depthwise_3x3.hpp"

#include <algorithm>
#include <limits>

#include "core/arithmetic.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/depthwise_3x3.cpp"
#include <hwy/foreach_target.h>  // Before any -inl.hpp header.

#include "kernels/activation-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {
namespace {

/// The same pixel of the two rows.
struct RowPair {
  Vector upper;
  Vector lower;
};

/// Reads the input under two rows of windows, a column at a time.
template <int kStride, class Lanes>
class ColumnReader {
 public:
  HWY_INLINE ColumnReader(const Convolution& conv, int64_t image, int64_t y, bool has_lower, int64_t channel,
                          Lanes lanes)
      : x_(-conv.window.axes[1].pad_before), width_(conv.window.axes[1].input), lanes_(lanes) {
    alignas(Vector) static constexpr float kPaddingPixel[kLanes] = {};
    const WindowAxis& height = conv.window.axes[0];
    TINFER_UNROLL
    for (int i = 0; i < kRows; ++i) {
      const int64_t row = height.source(y, i);
      const bool is_read = height.contains(row) && (has_lower || i < 3);
      rows_[i] = is_read ? conv.input[(image * height.input + row) * width_] + channel : kPaddingPixel;
      steps_[i] = is_read ? conv.input.stride : 0;
    }
  }

  HWY_INLINE void advance() {
    if (static_cast<uint64_t>(x_++) < static_cast<uint64_t>(width_)) [[likely]] {
      TINFER_UNROLL
      for (int i = 0; i < kRows; ++i) {
        column_[i] = load(rows_[i], lanes_);
        rows_[i] += steps_[i];
      }
    } else {
      TINFER_UNROLL
      for (Vector& value : column_) value = zeros();
    }
  }

  /// Adds the column, times a column of the weights.
  HWY_INLINE RowPair added_to(RowPair sums, const Vector (&weights)[3]) const {
    TINFER_UNROLL
    for (int i = 0; i < 3; ++i) {
      sums = {hn::MulAdd(column_[i], weights[i], sums.upper), hn::MulAdd(column_[i + kStride], weights[i], sums.lower)};
    }
    return sums;
  }

 private:
  static constexpr int kRows = 3 + kStride;

  Vector column_[kRows];
  const float* rows_[kRows];
  int64_t steps_[kRows];
  int64_t x_;
  int64_t width_;
  Lanes lanes_;
};

/// Some rows of one image.
struct ImageRows {
  int64_t image;
  int64_t begin;
  int64_t end;
};

template <int kStride, class Function, class Lanes>
HWY_NOINLINE void slide_3x3(const Convolution& conv, ImageRows rows, int64_t channel, Lanes lanes,
                            Function activation) {
  Vector weights[3][3];
  TINFER_UNROLL
  for (int tap = 0; tap < 9; ++tap) {
    weights[tap % 3][tap / 3] = load(conv.weights + tap * round_up(conv.filter.groups, 16) + channel);
  }
  const Vector bias = conv.bias ? load(conv.bias + channel, lanes) : zeros();
  const int64_t width = conv.window.axes[1].output;
  const int64_t stride = conv.output.stride;

  for (int64_t y = rows.begin; y < rows.end; y += 2) {
    const int64_t row = rows.image * conv.window.axes[0].output + y;
    // Without a lower row, what is stored for it is overwritten by the upper one.
    const int64_t lower = y + 1 < rows.end ? 1 : 0;
    const int64_t lower_offset = lower * width * stride;
    ColumnReader<kStride, Lanes> column(conv, rows.image, y, lower, channel, lanes);
    column.advance();
    RowPair one_added = column.added_to({bias, bias}, weights[0]);
    RowPair two_added;
    const auto add_middle_column = [&]() TINFER_INLINE_LAMBDA {
      column.advance();
      two_added = column.added_to(one_added, weights[1]);
    };
    if constexpr (kStride == 1) {
      add_middle_column();
      one_added = column.added_to({bias, bias}, weights[0]);
    }
    RowPair totals{zeros(), zeros()};
    float* output = conv.output[row * width] + channel;
    for (const float* end = output + width * stride; output != end; output += stride) {
      if constexpr (kStride == 2) add_middle_column();
      column.advance();
      const RowPair sums = column.added_to(two_added, weights[2]);
      if constexpr (kStride == 1) two_added = column.added_to(one_added, weights[1]);
      one_added = column.added_to({bias, bias}, weights[0]);
      const RowPair results{activation(sums.upper), activation(sums.lower)};
      store(results.lower, output + lower_offset, lanes);
      store(results.upper, output, lanes);
      totals = {totals.upper + results.upper, totals.lower + results.lower};
    }
    if (!conv.row_sums.data) continue;
    store(totals.lower, conv.row_sums[row + lower] + channel);
    store(totals.upper, conv.row_sums[row] + channel);
  }
}

template <Activation::Kind kKind>
void slide_channels(const Convolution& conv, ImageRows rows, const Activation& activation) {
  const VectorActivation<kKind> function{activation.alpha, activation.beta};
  for_each_vector(conv.filter.groups, [&](int64_t channel, auto lanes) HWY_ATTR {
    conv.window.width().stride == 1 ? slide_3x3<1>(conv, rows, channel, lanes, function)
                                    : slide_3x3<2>(conv, rows, channel, lanes, function);
  });
}

}  // namespace

void depthwise_3x3_rows(const Convolution& conv, int64_t begin, int64_t end) {
  using Kind = Activation::Kind;
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  /// The input of a band stays in the cache while each vector of channels passes over it.
  constexpr int64_t kBandPixels = 448;
  const Activation activation = conv.activation.is_none() ? Activation::clip(-kInfinity, kInfinity) : conv.activation;
  const auto slide = activation.kind == Kind::clip   ? slide_channels<Kind::clip>
                     : activation.kind == Kind::silu ? slide_channels<Kind::silu>
                                                     : slide_channels<Kind::hard_swish>;
  const int64_t height = conv.window.axes[0].output;
  const int64_t band = 2 * ceil_div(kBandPixels, 2 * conv.window.width().output);
  while (begin < end) {
    const int64_t y = begin % height;
    const int64_t count = std::min({band, height - y, end - begin});
    slide(conv, {.image = begin / height, .begin = y, .end = y + count}, activation);
    begin += count;
  }
}

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tinfer::kernels {

bool suits_depthwise_3x3(const Convolution& conv) {
  using enum Activation::Kind;
  const Activation::Kind kind = conv.activation.kind;
  const auto fits = [&](const WindowAxis& axis) {
    return axis.kernel == 3 && axis.dilation == 1 && axis.stride <= 2 && axis.stride == conv.window.width().stride;
  };
  return conv.window.rank == 2 && fits(conv.window.axes[0]) && fits(conv.window.axes[1]) && conv.filter.inputs == 1 &&
         !conv.residual.data && (kind == none || kind == clip || kind == silu || kind == hard_swish);
}

void depthwise_3x3_rows(const Convolution& conv, int64_t begin, int64_t end) {
  TINFER_DISPATCH(depthwise_3x3_rows)(conv, begin, end);
}

}  // namespace tinfer::kernels
#endif
