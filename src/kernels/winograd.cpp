// The weights are transformed as they are needed, a block at a time. Storing them transformed would take four times
// the memory, the time to load and the bandwidth, and would tie them to one image size.
#include "kernels/winograd.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/winograd.cpp"
#include <hwy/foreach_target.h>

#include "kernels/gemm_tile-inl.hpp"
#include "kernels/winograd_transforms-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {
namespace {

/// The input channels whose transformed weights stay in the second-level cache.
constexpr int64_t kChannelBlock = 64;
/// The tiles that share one transform of the weights.
constexpr int64_t kTileBlock = 100;
/// The tiles whose sums for one row of points fit in the registers.
constexpr int kTileGroup = 4;

/// How many times the products of a tile may exceed its smallest output pixel. Ordinary data gives about 13, and the
/// limit stands for an error of about 3e-5.
constexpr float kMaxCancellation = 256;
/// Sums of squares below this may have lost terms to underflow.
constexpr float kLeastEnergy = 1e-30F;

/// A matrix for each point. They lie an odd number of cache lines apart, so that they fall in different cache sets.
struct PointMatrices {
  PointMatrices(Scratch& scratch, int64_t size, int64_t sets = 1)
      : stride(round_up(size, 16) | 16), total(sets * kPoints * stride), data(scratch.take<float>(total)) {}

  void clear() const { std::fill_n(data, total, 0.0F); }
  float* operator[](int64_t point) const { return data + point * stride; }

  int64_t stride;
  int64_t total;
  float* data;
};

/// So few tiles cannot pay for storing the transformed weights, which are then used straight from the registers.
bool has_few_tiles(const Window& tiling) { return kRegisters == 32 && tiling.output_pixels() <= 2 * kTileGroup; }

/// One vector of output channels for one group of tiles, over one block of the input channels.
struct GroupProduct {
  static constexpr int64_t kInputStride = 2 * kTileGroup * kChannelBlock | 16;

  const float* taps;
  int64_t tap_stride;
  int64_t width;  ///< Of the panel that holds the taps.
  int64_t depth;
  const float* upcoming;  ///< A share of the next block of the weights, to be fetched.
  const float* inputs;
  float* sums;
  int64_t point_stride;
  int64_t tile_stride;
  bool accumulates;

  /// For the points of rows `kRow` and after.
  template <int kRow = 0>
  void compute() const {
    constexpr int kSums = kTileInputs * kTileGroup;
    Vector products[kSums];
    const auto place = [&](int i) {
      return sums + (kRow * kTileInputs + i / kTileGroup) * point_stride + i % kTileGroup * tile_stride;
    };
    TINFER_UNROLL
    for (int i = 0; i < kSums; ++i) products[i] = accumulates ? load(place(i)) : zeros();
    for (int64_t k = 0; k < depth; ++k) {
      TINFER_UNROLL
      for (int tap = kRow * 3 / 2; tap < (kRow + 1) * 3 / 2; ++tap)
        __builtin_prefetch(upcoming + tap * tap_stride + k * kLanes, 0, 2);
      const auto column = [&](int x) TINFER_INLINE_LAMBDA {
        const float* top = taps + k * width + x * tap_stride;
        return transform_weights({load(top), load(top + 3 * tap_stride), load(top + 6 * tap_stride)})[kRow];
      };
      const Line<kTileInputs> weights = transform_weights({column(0), column(1), column(2)});
      TINFER_UNROLL
      for (int i = 0; i < kSums; ++i) {
        const float input =
            inputs[(kRow * kTileInputs + i / kTileGroup) * kInputStride + i % kTileGroup * kChannelBlock + k];
        products[i] = hn::MulAdd(broadcast(input), weights[i / kTileGroup], products[i]);
      }
    }
    TINFER_UNROLL
    for (int i = 0; i < kSums; ++i) store(products[i], place(i));
    if constexpr (kRow + 1 < kTileInputs) compute<kRow + 1>();
  }
};

/// The window whose output pixels are the tiles, and whose taps are their inputs.
Window tiling_of(Window window) {
  for (int index = 0; index < 2; ++index) {
    WindowAxis& axis = window.axes[index];
    axis.output = ceil_div(axis.output, kTileOutputs);
    axis.kernel = kTileInputs;
    axis.stride = kTileOutputs;
  }
  return window;
}

/// The output pixels of a tile, which may be cut short by the edges of the image.
struct OutputTile {
  OutputTile(const Window& window, const Window& tiling, int64_t tile) : width(window.width().output) {
    const int64_t band = tile / tiling.width().output;
    const int64_t x = tile % tiling.width().output * kTileOutputs;
    const int64_t y = band % tiling.axes[0].output * kTileOutputs;
    first = (band / tiling.axes[0].output * window.axes[0].output + y) * width + x;
    rows = std::min<int64_t>(kTileOutputs, window.axes[0].output - y);
    columns = std::min<int64_t>(kTileOutputs, width - x);
  }

  int64_t width;
  int64_t first;
  int64_t rows;
  int64_t columns;
};

/// Consecutive tiles, from their inputs to their outputs.
class WinogradBlock {
 public:
  WinogradBlock(const Convolution& conv, const Window& tiling, int64_t first, int64_t count, Scratch& scratch)
      : conv_(conv),
        tiling_(tiling),
        first_(first),
        count_(count),
        few_(has_few_tiles(tiling)),
        capacity_(few_ ? 2 * kTileGroup : count),
        channel_block_(few_ ? kChannelBlock : round_up(even_part(conv.filter.inputs, kChannelBlock), 16)),
        slices_(ceil_div(conv.filter.outputs, kPackedColumnStep)),
        inputs_(scratch, capacity_ * channel_block_, ceil_div(conv.filter.inputs, channel_block_)),
        accurate_(scratch.take<bool>(count * slices_)) {}

  /// The loops use all threads if this is the only block.
  void run(ThreadPool& pool, Scratch& scratch) const {
    if (few_ && count_ % kTileGroup != 0) inputs_.clear();
    pool.for_ranges(count_, 2 * kPoints * conv_.filter.inputs,
                    [&](int64_t begin, int64_t end, Scratch& own) { transform_tiles(begin, end, own); });
    pool.for_each(slices_, [&](int64_t slice, Scratch& own) { compute_slice(slice, own); });
    recompute_inaccurate_tiles(scratch);
  }

 private:
  void transform_tiles(int64_t begin, int64_t end, Scratch& scratch) const {
    const int64_t channels = conv_.filter.inputs;
    const int64_t stride = inputs_.stride;
    float* padding = scratch.take<float>(channels);
    std::fill_n(padding, channels, 0.0F);
    const float* const* sources = tiling_.source_addresses(first_ + begin, end - begin, conv_.input, padding, scratch);
    for (int64_t tile = begin; tile < end; ++tile, sources += kPoints) {
      for (int64_t first = 0, block = 0; first < channels; first += channel_block_, ++block) {
        float* to = inputs_[block * kPoints] + tile * channel_block_;
        for_each_vector(std::min(channel_block_, channels - first), [&](int64_t i, auto lanes) TINFER_INLINE_LAMBDA {
          transform_square<6, 6, transform_inputs>(
              [&](int pixel) TINFER_INLINE_LAMBDA { return load(sources[pixel] + first + i, lanes); },
              [&](int point, Vector value) TINFER_INLINE_LAMBDA { store(value, to + point * stride + i); });
        });
      }
    }
  }

  /// Computes `kPackedColumnStep` output channels.
  void compute_slice(int64_t slice, Scratch& scratch) const {
    const int64_t first = slice * kPackedColumnStep;
    const int64_t columns = std::min(kPackedColumnStep, conv_.filter.outputs - first);
    const int64_t row_size = round_up(columns, kLanes);
    const PointMatrices weights(scratch, channel_block_ * kPanelColumns);
    const PointMatrices products(scratch, capacity_ * row_size);
    for (int64_t column = 0; column < row_size; column += kPanelColumns) {
      const float* panel = conv_.weights + (first + column) * conv_.filter.depth();
      const int64_t width = std::min(kPanelColumns, row_size - column);
      few_ ? multiply_in_registers(panel, width, products, column, row_size)
           : multiply_panel(panel, width, weights, products, column, row_size);
    }
    for (int64_t tile = 0; tile < count_; ++tile) {
      accurate_[tile * slices_ + slice] = write_tile(OutputTile(conv_.window, tiling_, first_ + tile),
                                                     products[0] + tile * row_size, products.stride, first, columns);
    }
  }

  void multiply_panel(const float* panel, int64_t width, const PointMatrices weights, const PointMatrices& products,
                      int64_t column, int64_t row_size) const {
    const int64_t channels = conv_.filter.inputs;
    const int64_t tap_stride = channels * width;
    for (int64_t first = 0, block = 0; first < channels; first += channel_block_, ++block) {
      const int64_t depth = std::min(channel_block_, channels - first);
      const float* taps = panel + first * width;
      for (int64_t i = 0; i < depth * width; i += kLanes) {
        transform_square<3, 6, transform_weights>(
            [&](int tap) TINFER_INLINE_LAMBDA { return load(taps + tap * tap_stride + i); },
            [&](int point, Vector value) TINFER_INLINE_LAMBDA { store(value, weights[point] + i); });
      }
      for (int point = 0; point < kPoints; ++point) {
        float* sums = products[point] + column;
        kernels::gemm({.rows = count_,
                       .a = {.data = inputs_[block * kPoints + point], .stride = channel_block_},
                       .b = {.data = weights[point], .depth = depth, .columns = width},
                       .c = sums,
                       .c_stride = row_size,
                       .epilogue = {.residual = first == 0 ? nullptr : sums, .residual_stride = row_size}});
      }
    }
  }

  void multiply_in_registers(const float* panel, int64_t width, const PointMatrices& products, int64_t column,
                             int64_t row_size) const {
    const int64_t channels = conv_.filter.inputs;
    for (int64_t first = 0; first < channels; first += kChannelBlock) {
      const float* upcoming = panel + (first + kChannelBlock < channels ? first + kChannelBlock : 9 * channels) * width;
      for (int64_t i = 0; i < width; i += kLanes) {
        for (int64_t tile = 0; tile < count_; tile += kTileGroup) {
          GroupProduct{.taps = panel + first * width + i,
                       .tap_stride = channels * width,
                       .width = width,
                       .depth = std::min(kChannelBlock, channels - first),
                       .upcoming = upcoming + i * kChannelBlock,
                       .inputs = inputs_[first / kChannelBlock * kPoints] + tile * kChannelBlock,
                       .sums = products[0] + tile * row_size + column + i,
                       .point_stride = products.stride,
                       .tile_stride = row_size,
                       .accumulates = first > 0}
              .compute();
        }
      }
    }
  }

  /// Writes some channels of a tile, and says whether they are finite and not the remains of much larger products.
  bool write_tile(const OutputTile tile, const float* products, int64_t stride, int64_t first, int64_t columns) const {
    const Activation activation = conv_.activation;
    const bool clips = activation.kind == Activation::Kind::clip;
    float* output = conv_.output[tile.first] + first;
    const float* residual = conv_.residual.data ? conv_.residual[tile.first] + first : nullptr;
    const int64_t output_stride = conv_.output.stride;
    const int64_t residual_stride = conv_.residual.stride;
    Line<3> product_energies{zeros(), zeros(), zeros()};  // By how many of the point's coordinates are far.
    Line<kTileOutputs * kTileOutputs> output_energies;
    output_energies.fill(zeros());
    for_each_vector(columns, [&](int64_t i, auto lanes) TINFER_INLINE_LAMBDA {
      const Vector bias = conv_.bias ? load(conv_.bias + first + i, lanes) : zeros();
      transform_square<6, 4, transform_products>(
          [&](int point) TINFER_INLINE_LAMBDA {
            const Vector product = load(products + point * stride + i);
            add_square(product_energies[is_far(point / kTileInputs) + is_far(point % kTileInputs)], product);
            return product;
          },
          [&](int position, Vector value) TINFER_INLINE_LAMBDA {
            if (position / kTileOutputs >= tile.rows || position % kTileOutputs >= tile.columns) return;
            const int64_t pixel = position / kTileOutputs * tile.width + position % kTileOutputs;
            value += bias;
            add_square(output_energies[position], value);
            if (residual) value += load(residual + pixel * residual_stride + i, lanes);
            if (clips) value = clamp(value, activation.alpha, activation.beta);
            store(value, output + pixel * output_stride + i, lanes);
          });
    });

    // The interpolation multiplies a far point by up to the square root of 8.
    const Vector energy = plus_times(plus_times(product_energies[0], 8, product_energies[1]), 64, product_energies[2]);
    const Vector least = broadcast(max_of_lanes(energy) / (kMaxCancellation * kMaxCancellation) + kLeastEnergy);
    bool accurate = hn::AllTrue(kFloatTag, hn::IsFinite(energy));
    for (int64_t y = 0; y < tile.rows; ++y) {
      for (int64_t x = 0; x < tile.columns; ++x) {
        accurate &= !hn::AllTrue(kFloatTag, output_energies[y * kTileOutputs + x] < least);
      }
      if (!clips && !activation.is_none()) {
        activate_rows(activation, output + y * tile.width * output_stride, tile.columns, columns, output_stride);
      }
    }
    return accurate;
  }

  void recompute_inaccurate_tiles(Scratch& scratch) const {
    const auto is_inaccurate = [&](int64_t tile) {
      return tile < count_ && std::count(accurate_ + tile * slices_, accurate_ + (tile + 1) * slices_, false) > 0;
    };
    for (int64_t tile = 0; tile < count_; ++tile) {
      if (!is_inaccurate(tile)) continue;
      // Neighbours are taken together, so that they share each pass over the weights.
      const OutputTile start(conv_.window, tiling_, first_ + tile);
      while ((first_ + tile + 1) % tiling_.width().output != 0 && is_inaccurate(tile + 1)) ++tile;
      const OutputTile last(conv_.window, tiling_, first_ + tile);
      for (int64_t offset = 0; offset < start.rows * start.width; offset += start.width) {
        convolve_pixels(conv_, start.first + offset, last.first + last.columns + offset, scratch);
      }
    }
  }

  const Convolution& conv_;
  const Window& tiling_;
  int64_t first_;
  int64_t count_;
  bool few_;
  int64_t capacity_;  ///< The tiles that the matrices have room for.
  int64_t channel_block_;
  int64_t slices_;
  PointMatrices inputs_;  ///< For each block of channels.
  bool* accurate_;        ///< For each tile and slice.
};

}  // namespace

bool suits_winograd(const Convolution& conv) {
  const auto& [groups, inputs, outputs, taps, unit_3x3, reads_planes] = conv.filter;
  if (groups != 1 || !unit_3x3) return false;
  // In a slice of very few channels, a pixel is too often small by chance and taken for inaccurate.
  if ((outputs - 1) % kPackedColumnStep < 7) return false;

  // In vector multiply-adds, with the transforms at what they were measured to cost.
  const Window tiling = tiling_of(conv.window);
  const auto tiles = static_cast<double>(tiling.output_pixels());
  const auto weights = static_cast<double>(inputs * ceil_div(outputs, kLanes));
  const double transforms = 300 * ceil_div(inputs, kLanes) + 400 * ceil_div(outputs, kLanes);
  const double per_weight =
      has_few_tiles(tiling) ? 7 * std::ceil(tiles / kTileGroup) : tiles + 9 * std::ceil(tiles / kTileBlock);
  const double cost = kPoints * weights * per_weight + tiles * transforms;
  return cost < 0.9 * static_cast<double>(taps * conv.window.output_pixels()) * weights;
}

void convolve_by_winograd(const Convolution& conv, ThreadPool& pool) {
  const Window tiling = tiling_of(conv.window);
  const int64_t tiles = tiling.output_pixels();
  int64_t blocks = ceil_div(tiles, kTileBlock);
  if (blocks > 1 || conv.filter.outputs < pool.threads() * kPackedColumnStep) {
    blocks = std::max(blocks, std::min(round_up(blocks, pool.threads()), tiles / 8));
  }
  pool.for_each(blocks, [&](int64_t block, Scratch& scratch) {
    const int64_t first = tiles * block / blocks;
    WinogradBlock(conv, tiling, first, tiles * (block + 1) / blocks - first, scratch).run(pool, scratch);
  });
}

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tinfer::kernels {

bool suits_winograd(const Convolution& conv) { return TINFER_DISPATCH(suits_winograd)(conv); }

void convolve_by_winograd(const Convolution& conv, ThreadPool& pool) {
  TINFER_DISPATCH(convolve_by_winograd)(conv, pool);
}

}  // namespace tinfer::kernels
#endif
