#include "kernels/winograd_line.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "kernels/gemm_weights.hpp"
#include "kernels/winograd_tiling.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/winograd_line.cpp"
#include <hwy/foreach_target.h>  // Before any -inl.hpp header.

#include "kernels/gemm_tile-inl.hpp"
#include "kernels/winograd_transforms-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {
namespace {

constexpr int kLinePoints = 2 * kTileOutputs - 1;
/// With infinity, these lose the fewest digits.
constexpr std::array<double, kLinePoints - 1> kFinitePoints{0.25, -0.25, 0.8, -0.8, 2, -2};

template <int kRows, int kColumns>
using Factors = std::array<std::array<float, kColumns>, kRows>;

/// Evaluates a cubic at each point. Its transpose takes the products to the outputs.
constexpr auto kEvaluation = [] {
  Factors<kLinePoints, kTileOutputs> powers{};
  for (size_t point = 0; point < kFinitePoints.size(); ++point) {
    double power = 1;
    for (float& entry : powers[point]) entry = static_cast<float>(std::exchange(power, power * kFinitePoints[point]));
  }
  powers.back().back() = 1;
  return powers;
}();

/// The coefficients of Lagrange's polynomial for each point, which transform the inputs.
constexpr auto kLagrange = [] {
  Factors<kLinePoints, kLinePoints> rows{};
  for (size_t point = 0; point < kLinePoints; ++point) {
    std::array<double, kLinePoints> product{1};
    for (size_t other = 0; other < kFinitePoints.size(); ++other) {
      if (other == point) continue;
      const double divisor = point < kFinitePoints.size() ? kFinitePoints[point] - kFinitePoints[other] : 1;
      for (int i = kLinePoints - 1; i >= 0; --i) {
        product[i] = ((i > 0 ? product[i - 1] : 0) - kFinitePoints[other] * product[i]) / divisor;
      }
    }
    for (int i = 0; i < kLinePoints; ++i) rows[point][i] = static_cast<float>(product[i]);
  }
  return rows;
}();

/// The sum of `factor(i) * values[i]`.
template <size_t kCount, class Factor>
HWY_INLINE Vector weighted_sum(const std::array<Vector, kCount>& values, const Factor& factor) {
  Vector sum = values[0] * broadcast(factor(0));
  TINFER_UNROLL
  for (size_t i = 1; i < kCount; ++i) sum = plus_times(sum, factor(i), values[i]);
  return sum;
}

/// The outputs of one task, which lie a dilation apart.
struct LineBlock {
  int64_t image;
  int64_t first;
  int64_t outputs;

  int64_t tiles() const { return ceil_div(outputs, kTileOutputs); }
};

class LineConvolution {
 public:
  LineConvolution(const Convolution& conv, ThreadPool& pool)
      : conv_(conv),
        axis_(conv.window.width()),
        quadruples_(ceil_div(axis_.kernel, kTileOutputs)),
        format_{.depth = quadruples_ * conv.filter.inputs, .columns = conv.filter.outputs},
        padding_(pool.scratch().take<float>(conv.filter.inputs)),
        inaccurate_(pool.scratch().take<bool>(conv.window.output_pixels())) {
    format_.paired &= conv.window.output_pixels() >= kLeastPairedPixels;
    std::fill_n(padding_, conv.filter.inputs, 0.0F);
    std::fill_n(inaccurate_, conv.window.output_pixels(), false);
    weights_ = pool.scratch().take<float>(kLinePoints * format_.size());
    for (int point = 0; point < kLinePoints; ++point) {
      format_.pack(weights_ + point * format_.size(), pool,
                   [&](int64_t first, int64_t count, float* to, Scratch&) { transform_taps(point, first, count, to); });
    }
  }

  void run(ThreadPool& pool) const {
    const int64_t tiles = ceil_div(axis_.output, kTileOutputs * axis_.dilation);
    const int64_t length = kTileOutputs * even_part(tiles, kMostBlockTiles);
    const int64_t per_image = ceil_div(axis_.output, length * axis_.dilation) * axis_.dilation;
    pool.for_each(conv_.window.batch * per_image, [&](int64_t task, Scratch& scratch) {
      const int64_t phase = task % axis_.dilation;
      const int64_t first = (task % per_image - phase) * length + phase;
      if (first >= axis_.output) return;
      compute({task / per_image, first, std::min(length, ceil_div(axis_.output - first, axis_.dilation))}, scratch);
    });
    convolve_marked_pixels(conv_, inaccurate_, pool);
  }

 private:
  static constexpr int64_t kMostBlockTiles = 8 * kGemmRowStep;
  static constexpr int64_t kLeastPairedPixels = 2048;  // Pairing is done anew in each run.

  /// From the packed weights of some columns to those of one point, packed alike.
  void transform_taps(int point, int64_t first, int64_t count, float* to) const {
    for (int64_t column = 0; column < count; column += kPanelColumns) {
      const int64_t tap_size = conv_.filter.inputs * round_up(std::min(kPanelColumns, count - column), kLanes);
      const float* from = conv_.weights + (first + column) * conv_.filter.depth();
      for (int64_t tap = 0; tap < axis_.kernel; tap += kTileOutputs) {
        float* sums = to + column * format_.depth + tap / kTileOutputs * tap_size;
        for (int64_t i = 0; i < tap_size; i += kLanes) {
          Vector sum = zeros();
          for (int64_t own = 0; own < std::min<int64_t>(kTileOutputs, axis_.kernel - tap); ++own) {
            sum = plus_times(sum, kEvaluation[point][own], load(from + (tap + own) * tap_size + i));
          }
          store(sum, sums + i);
        }
      }
    }
  }

  void compute(const LineBlock& block, Scratch& scratch) const {
    const Scratch::Frame frame(scratch);
    const int64_t channels = conv_.filter.inputs;
    const int64_t width = round_up(conv_.filter.outputs, kLanes);
    const int64_t input_tiles = block.tiles() + quadruples_ - 1;
    // An odd number of cache lines apart, the points fall in different cache sets.
    const int64_t input_stride = round_up(input_tiles * channels, 32) + 16;
    const int64_t product_stride = round_up(block.tiles() * width, 32) + 16;
    float* inputs = scratch.take<float>(kLinePoints * input_stride);
    float* products = scratch.take<float>(kLinePoints * product_stride);
    for (int64_t tile = 0; tile < input_tiles; ++tile) read_tile(block, tile, inputs + tile * channels, input_stride);
    for (int point = 0; point < kLinePoints; ++point) {
      kernels::gemm({.rows = block.tiles(),
                     .a = {.data = inputs + point * input_stride, .stride = channels},
                     .b = format_.matrix(weights_ + point * format_.size()),
                     .c = products + point * product_stride,
                     .c_stride = width},
                    scratch);
    }
    for (int64_t tile = 0; tile < block.tiles(); ++tile) {
      const int64_t pixel = block.image * axis_.output + block.first + tile * kTileOutputs * axis_.dilation;
      const int64_t count = std::min<int64_t>(kTileOutputs, block.outputs - tile * kTileOutputs);
      if (write_tile(pixel, count, products + tile * width, product_stride)) continue;
      for (int64_t i = 0; i < count; ++i) inaccurate_[pixel + i * axis_.dilation] = true;
    }
  }

  void read_tile(const LineBlock& block, int64_t tile, float* to, int64_t stride) const {
    std::array<const float*, kLinePoints> pixels;
    for (int i = 0; i < kLinePoints; ++i) {
      const int64_t source = axis_.source(block.first, tile * kTileOutputs + i);
      pixels[i] = axis_.contains(source) ? conv_.input[block.image * axis_.input + source] : padding_;
    }
    for_each_vector(conv_.filter.inputs, [&](int64_t at, auto lanes) TINFER_INLINE_LAMBDA {
      Line<kLinePoints> values;
      TINFER_UNROLL
      for (int i = 0; i < kLinePoints; ++i) values[i] = load(pixels[i] + at, lanes);
      TINFER_UNROLL
      for (int point = 0; point < kLinePoints; ++point) {
        store(weighted_sum(values, [&](size_t i) { return kLagrange[point][i]; }), to + point * stride + at, lanes);
      }
    });
  }

  /// Writes `count` outputs from `pixel` on, and says whether they are accurate.
  bool write_tile(int64_t pixel, int64_t count, const float* products, int64_t stride) const {
    float* output = conv_.output[pixel];
    const float* residual = conv_.residual.data ? conv_.residual[pixel] : nullptr;
    const int64_t output_step = axis_.dilation * conv_.output.stride;
    const int64_t residual_step = axis_.dilation * conv_.residual.stride;
    Vector energy = zeros();
    Line<kTileOutputs> output_energies{zeros(), zeros(), zeros(), zeros()};
    for_each_vector(conv_.filter.outputs, [&](int64_t at, auto lanes) TINFER_INLINE_LAMBDA {
      const Vector bias = conv_.bias ? load(conv_.bias + at, lanes) : zeros();
      Line<kLinePoints> values;
      TINFER_UNROLL
      for (int point = 0; point < kLinePoints; ++point) {
        values[point] = load(products + point * stride + at, lanes);
        add_square(energy, values[point] * broadcast(std::max(1.0F, std::abs(kEvaluation[point].back()))));
      }
      TINFER_UNROLL
      for (int i = 0; i < kTileOutputs; ++i) {
        if (i >= count) break;
        Vector value = weighted_sum(values, [&](size_t point) { return kEvaluation[point][i]; });
        add_square(output_energies[i], value);
        value += bias;
        if (residual) value += load(residual + i * residual_step + at, lanes);
        store(value, output + i * output_step + at, lanes);
      }
    });
    if (!conv_.activation.is_none()) activate_rows(conv_.activation, output, count, conv_.filter.outputs, output_step);

    const CancellationCheck check(energy, conv_.bias != nullptr);
    bool accurate = hn::AllTrue(kFloatTag, hn::IsFinite(energy));
    TINFER_UNROLL
    for (int i = 0; i < kTileOutputs; ++i) accurate &= i >= count || check.passes(output_energies[i]);
    return accurate;
  }

  const Convolution& conv_;
  const WindowAxis& axis_;
  int64_t quadruples_;
  WeightsFormat format_;
  float* padding_;
  bool* inaccurate_;  ///< For each output pixel.
  float* weights_;
};

}  // namespace

void convolve_by_winograd_line(const Convolution& conv, ThreadPool& pool) {
  const Scratch::Frame frame(pool.scratch());
  LineConvolution(conv, pool).run(pool);
}

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tinfer::kernels {

bool may_suit_winograd_line(const Window& window) {
  // F(4, 3) covers up to 6 taps with fewer multiplications.
  const WindowAxis& axis = window.width();
  return window.rank == 1 && axis.stride == 1 && axis.kernel >= 7;
}

bool suits_winograd_line(const Convolution& conv) {
  constexpr int64_t kLeastChannels = 16;
  constexpr int64_t kLeastBlock = kTileOutputs * kGemmRowStep / 2;
  constexpr int64_t kLeastPixels = 512;  // Each run transforms the weights.
  const Filter& filter = conv.filter;
  const WindowAxis& axis = conv.window.width();
  return filter.winograd && !filter.bf16 && may_suit_winograd_line(conv.window) && filter.groups == 1 &&
         std::min(filter.inputs, filter.outputs) >= kLeastChannels && axis.output >= kLeastBlock * axis.dilation &&
         conv.window.output_pixels() >= kLeastPixels;
}

void convolve_by_winograd_line(const Convolution& conv, ThreadPool& pool) {
  TINFER_DISPATCH(convolve_by_winograd_line)(conv, pool);
}

}  // namespace tinfer::kernels
#endif
