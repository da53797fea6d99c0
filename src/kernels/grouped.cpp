// A GEMM tile that is one vector wide needs a load for each multiply-add. Here a tile is neighbouring pixels of a row,
// and each value that it loads serves all three taps of a line.
#include "kernels/grouped.hpp"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/grouped.cpp"
#include <hwy/foreach_target.h>  // Before any -inl.hpp header.

#include "kernels/epilogue-inl.hpp"
#include "kernels/gemm_tile-inl.hpp"
#include "kernels/sliding_line-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {
namespace {

constexpr int kGroupedKernel = 3;

/// Padded copies of the input rows under one row of windows. A copy is a strip of pixels for each cache line of
/// channels, so that a tile finds its values at fixed distances.
class StripedRows {
 public:
  static constexpr uint64_t kChannels = 16;

  /// There is room for the windows of whole tiles of `tile` pixels.
  StripedRows(const Convolution& conv, int64_t tile, Scratch& scratch)
      : conv_(conv),
        strip_size_((conv.window.width().padded_input() + tile * conv.window.width().stride) * kChannels),
        row_size_(ceil_div(conv.filter.input_channels(), kChannels) * strip_size_),
        data_(scratch.take<float>((kGroupedKernel + 1) * row_size_)) {
    const WindowAxis& width = conv.window.width();
    for (float* strip = data_; strip < data_ + kGroupedKernel * row_size_; strip += strip_size_) {
      std::fill_n(strip, width.pad_before * kChannels, 0.0F);
      std::fill(strip + (width.pad_before + width.input) * kChannels, strip + strip_size_, 0.0F);
    }
    held_.fill(kNoRow);
  }

  void move_under(int64_t output_row) {
    int64_t rows[kGroupedKernel];
    conv_.window.source_rows(output_row, rows);
    for (int line = 0; line < kGroupedKernel; ++line) {
      const int64_t row = rows[line];
      const int64_t slot = row == kPadding ? kGroupedKernel : row % kGroupedKernel;
      lines_[line] = data_ + slot * row_size_;
      if (std::exchange(held_[slot], row) != row) copy(row, data_ + slot * row_size_);
    }
  }

  /// One channel of the first pixel of a padded line. The next pixel is `kChannels` further.
  const float* start(int line, uint64_t channel) const {
    return lines_[line] + channel / kChannels * strip_size_ + channel % kChannels;
  }

 private:
  static constexpr int64_t kNoRow = kPadding - 1;

  void copy(int64_t row, float* to) const {
    if (row == kPadding) return std::fill(to, to + row_size_, 0.0F);
    const WindowAxis width = conv_.window.width();
    const int64_t channels = conv_.filter.input_channels();
    const int64_t strip_size = strip_size_;
    for (int64_t x = 0; x < width.input; ++x) {
      const float* from = conv_.input[row * width.input + x];
      float* pixel = to + (width.pad_before + x) * kChannels;
      for_each_vector(channels, [&](uint64_t channel, auto lanes) HWY_ATTR {
        store(load(from + channel, lanes), pixel + channel / kChannels * strip_size + channel % kChannels);
      });
    }
  }

  const Convolution& conv_;
  int64_t strip_size_;
  int64_t row_size_;
  float* data_;
  std::array<int64_t, kGroupedKernel + 1> held_;  ///< The row in each slot. The last slot is for the padding.
  std::array<const float*, kGroupedKernel> lines_{};
};

/// Up to a vector of the output channels of one group.
struct GroupVector {
  GroupVector(const Convolution& conv, int64_t group, int64_t column)
      : first_input(group * conv.filter.inputs),
        first_output(group * conv.filter.outputs + column),
        lanes(std::min(kLanes, conv.filter.outputs - column)) {
    const int64_t depth = conv.filter.depth();
    const int64_t panel = column / kPanelColumns * kPanelColumns;
    weights = conv.weights + group * packed_size(depth, conv.filter.outputs) + panel * depth + column - panel;
    weight_stride = std::min(kPanelColumns, round_up(conv.filter.outputs - panel, kLanes));
  }

  int64_t first_input;
  int64_t first_output;
  int64_t lanes;
  const float* weights;
  int64_t weight_stride;
};

template <int kStride, int kTile>
void compute_grouped_row(const Convolution& conv, const StripedRows& input, const GroupVector part, int64_t row) {
  const int64_t width = conv.window.width().output;
  const int64_t inputs = conv.filter.inputs;
  const int64_t tap_stride = inputs * part.weight_stride;
  for (int64_t x = 0; x < width; x += kTile) {
    Vector sums[kTile];
    const Vector bias = conv.bias ? load(conv.bias + part.first_output, part.lanes) : zeros();
    TINFER_UNROLL
    for (Vector& sum : sums) sum = bias;
    for (int line = 0; line < kGroupedKernel; ++line) {
      const float* weights = part.weights + line * kGroupedKernel * tap_stride;
      for (int64_t channel = 0; channel < inputs; ++channel, weights += part.weight_stride) {
        const float* source = input.start(line, part.first_input + channel) + x * kStride * StripedRows::kChannels;
        add_sliding_line<kGroupedKernel, kStride>(
            [source](int at) TINFER_INLINE_LAMBDA { return broadcast(source[at * StripedRows::kChannels]); }, weights,
            tap_stride, sums);
      }
    }
    activate_tile(conv.activation, sums);
    const int64_t stride = conv.output.stride;
    float* to = conv.output[row * width + x] + part.first_output;
    TINFER_UNROLL
    for (int pixel = 0; pixel < kTile; ++pixel, to += stride) {
      if (x + pixel >= width) break;
      part.lanes == kLanes ? store(sums[pixel], to) : store(sums[pixel], to, part.lanes);
    }
  }
}

struct GroupedVariant {
  int64_t tile;
  std::array<decltype(&compute_grouped_row<1, 8>), 2> by_stride;
};

template <int kTile>
constexpr GroupedVariant kGroupedVariant{kTile, {compute_grouped_row<1, kTile>, compute_grouped_row<2, kTile>}};

const GroupedVariant& find_grouped_variant(int64_t width) {
  static constexpr std::array kVariants{kGroupedVariant<std::min(14, kRegisters - 4)>, kGroupedVariant<10>,
                                        kGroupedVariant<8>};
  return *std::ranges::min_element(kVariants, {},
                                   [&](const GroupedVariant& variant) { return round_up(width, variant.tile); });
}

bool suits_grouped_tile(const WindowAxis& axis) {
  return axis.kernel == kGroupedKernel && axis.dilation == 1 && axis.stride <= 2 &&
         axis.pad_before + axis.pad_after <= 4;
}

}  // namespace

bool has_narrow_groups(const Convolution& conv) {
  const Window& window = conv.window;
  constexpr int64_t kNarrowestRow = 7;
  if (conv.filter.groups == 1 || conv.residual.data || window.rank != 2 || window.width().output < kNarrowestRow) {
    return false;
  }
  // Without a stride, Winograd's method wins on wider groups.
  const int64_t most_outputs = window.width().stride == 1 ? kLanes : 2 * kLanes;
  return conv.filter.outputs <= most_outputs && suits_grouped_tile(window.axes[0]) &&
         suits_grouped_tile(window.width());
}

void convolve_grouped_rows(const Convolution& conv, int64_t begin, int64_t end, Scratch& scratch) {
  const Scratch::Frame frame(scratch);
  const GroupedVariant& variant = find_grouped_variant(conv.window.width().output);
  const auto compute = variant.by_stride[conv.window.width().stride - 1];
  StripedRows input(conv, variant.tile, scratch);
  for (int64_t row = begin; row < end; ++row) {
    input.move_under(row);
    for (int64_t group = 0; group < conv.filter.groups; ++group) {
      for (int64_t column = 0; column < conv.filter.outputs; column += kLanes) {
        compute(conv, input, GroupVector(conv, group, column), row);
      }
    }
  }
}

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tinfer::kernels {

bool has_narrow_groups(const Convolution& conv) { return TINFER_DISPATCH(has_narrow_groups)(conv); }

void convolve_grouped_rows(const Convolution& conv, int64_t begin, int64_t end, Scratch& scratch) {
  TINFER_DISPATCH(convolve_grouped_rows)(conv, begin, end, scratch);
}

void convolve_grouped(const Convolution& conv, ThreadPool& pool) {
  const int64_t cost = conv.window.width().output * conv.filter.output_channels() * ceil_div(conv.filter.depth(), 8);
  pool.for_ranges(conv.window.output_rows(), cost, [&](int64_t begin, int64_t end, Scratch& scratch) {
    convolve_grouped_rows(conv, begin, end, scratch);
  });
}

}  // namespace tinfer::kernels
#endif
