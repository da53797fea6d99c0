// The packed weights hold, for each slice of the output channels, a matrix of bfloat16 for each point.
#include "kernels/winograd_bf16.hpp"

#include <algorithm>
#include <span>

#include "kernels/gemm.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/winograd_bf16.cpp"
#include <hwy/foreach_target.h>

#include "kernels/bf16-inl.hpp"
#include "kernels/epilogue-inl.hpp"
#include "kernels/winograd_transforms-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kSlice = kPackedColumnStep;

HWY_INLINE Line<4> small_tile_weights(const Line<3>& g) {
  const Vector ends = (g[0] + g[2]) * broadcast(0.5F);
  return {g[0], plus_times(ends, 0.5F, g[1]), plus_times(ends, -0.5F, g[1]), g[2]};
}
HWY_INLINE Line<4> small_tile_inputs(const Line<4>& d) { return {d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]}; }
HWY_INLINE Line<2> small_tile_outputs(const Line<4>& m) { return {m[0] + m[1] + m[2], m[1] - m[2] - m[3]}; }

/// The first of a tile's four output pixels.
struct SmallTile {
  int64_t image;
  int64_t y;
  int64_t x;
};

/// Consecutive tiles, from their inputs to their outputs.
class SmallTileBlock {
 public:
  SmallTileBlock(const Convolution& conv, int64_t first, int64_t count, Scratch& scratch)
      : conv_(conv),
        height_(conv.window.axes[0]),
        width_(conv.window.axes[1]),
        tiles_(scratch.take<SmallTile>(count), count),
        // Odd numbers of cache lines spread the rows and the points over the cache.
        row_floats_(round_up(ceil_div(conv.filter.inputs, 2), 16) | 16),
        input_stride_(count * row_floats_ | 16),
        product_stride_(count * kSlice | 16),
        inputs_(scratch.take<float>(kSmallTilePoints * input_stride_)),
        products_(scratch.take<float>(kSmallTilePoints * product_stride_)) {
    const int64_t across = ceil_div(width_.output, 2);
    const int64_t down = ceil_div(height_.output, 2);
    auto* padding = scratch.take<float>(conv.filter.inputs);
    std::fill_n(padding, conv.filter.inputs, 0.0F);
    SmallTile tile{.image = first / across / down, .y = first / across % down * 2, .x = first % across * 2};
    for (int64_t i = 0; i < count; ++i) {
      tiles_[i] = tile;
      read(tile, padding, inputs_ + i * row_floats_);
      if (tile.x += 2; tile.x >= width_.output) tile = {.image = tile.image, .y = tile.y + 2, .x = 0};
      if (tile.y >= height_.output) tile = {.image = tile.image + 1, .y = 0, .x = 0};
    }
  }

  void compute_slice(int64_t column, Scratch& scratch) const {
    const int64_t depth = conv_.filter.inputs;
    const int64_t columns = std::min(kSlice, conv_.filter.outputs - column);
    const int64_t size = packed_size(ceil_div(depth, 2), columns);
    const float* weights = conv_.weights + column * kSmallTilePoints * ceil_div(depth, 2);
    for (int point = 0; point < kSmallTilePoints; ++point, weights += size) {
      kernels::gemm({.rows = std::ssize(tiles_),
                     .a = {.data = inputs_ + point * input_stride_, .stride = row_floats_, .bf16 = true},
                     .b = {.data = weights, .depth = depth, .columns = columns, .bf16 = true},
                     .c = products_ + point * product_stride_,
                     .c_stride = kSlice,
                     .upcoming = {.data = weights + size, .size = size}},
                    scratch);
    }
    for (size_t i = 0; i < tiles_.size(); ++i) write(tiles_[i], products_ + i * kSlice, column, columns);
  }

 private:
  void read(SmallTile tile, const float* padding, float* rounded) const {
    const float* sources[kSmallTilePoints];
    TINFER_UNROLL
    for (int i = 0; i < kSmallTilePoints; ++i) {
      const int64_t y = tile.y + i / 4 - height_.pad_before;
      const int64_t x = tile.x + i % 4 - width_.pad_before;
      const bool inside = height_.contains(y) && width_.contains(x);
      sources[i] = inside ? conv_.input[(tile.image * height_.input + y) * width_.input + x] : padding;
    }
    for_each_vector(conv_.filter.inputs, [&, stride = input_stride_](int64_t i, auto lanes) TINFER_INLINE_LAMBDA {
      transform_tile<2, 4, small_tile_inputs, 4>(
          [&](int pixel) TINFER_INLINE_LAMBDA { return load(sources[pixel] + i, lanes); },
          [&](int point, Vector value) TINFER_INLINE_LAMBDA { store_bf16(value, rounded + point * stride, i); });
    });
  }

  void write(SmallTile tile, const float* products, int64_t column, int64_t columns) const {
    const int64_t corner = (tile.image * height_.output + tile.y) * width_.output + tile.x;
    const int64_t right = tile.x + 1 < width_.output ? 1 : 0;
    const int64_t below = tile.y + 1 < height_.output ? width_.output : 0;
    // Past an edge, a sum goes to the pixel before it, whose own is stored later.
    const int64_t pixels[] = {corner, corner + right, corner + below, corner + below + right};
    const Convolution conv = conv_;
    for_each_vector(columns, [&, stride = product_stride_](int64_t i, auto lanes) TINFER_INLINE_LAMBDA {
      const Vector bias = conv.bias ? load(conv.bias + column + i, lanes) : zeros();
      Vector sums[4];
      transform_tile<2, 2, small_tile_outputs, 4>(
          [&](int point) TINFER_INLINE_LAMBDA { return load(products + point * stride + i); },
          [&](int at, Vector value) TINFER_INLINE_LAMBDA {
            sums[at] = value + bias;
            if (conv.residual.data) sums[at] += load(conv.residual[pixels[at]] + column + i, lanes);
          });
      activate_tile(conv.activation, sums);
      TINFER_UNROLL
      for (int at = 3; at >= 0; --at) store(sums[at], conv.output[pixels[at]] + column + i, lanes);
    });
  }

  const Convolution& conv_;
  WindowAxis height_;
  WindowAxis width_;
  std::span<SmallTile> tiles_;
  int64_t row_floats_;
  int64_t input_stride_;  ///< From one point to the next.
  int64_t product_stride_;
  float* inputs_;
  float* products_;
};

}  // namespace

/// From a panel whose depth is the nine taps of each input channel.
void transform_small_tile_weights(const float* taps, int64_t inputs, int64_t width, float* packed) {
  const int64_t size = ceil_div(inputs, 2) * width;
  for (int64_t input = 0; input < inputs; input += 2) {
    for (int64_t i = 0; i < width; i += kLanes) {
      Vector points[2][kSmallTilePoints];
      for (int half = 0; half < 2; ++half) {
        const float* from = taps + (input + half) * 9 * width + i;
        transform_tile<2, 4, small_tile_weights, 3>(
            [&](int tap) TINFER_INLINE_LAMBDA { return input + half < inputs ? load(from + tap * width) : zeros(); },
            [&](int point, Vector value) TINFER_INLINE_LAMBDA { points[half][point] = value; });
      }
      for (int point = 0; point < kSmallTilePoints; ++point) {
        store(pair_up(points[0][point], points[1][point]), packed + point * size + input / 2 * width + i);
      }
    }
  }
}

void convolve_small_tiles(const Convolution& conv, int64_t first, int64_t count, int64_t first_slice, int64_t end_slice,
                          Scratch& scratch) {
  const Scratch::Frame frame(scratch);
  const SmallTileBlock block(conv, first, count, scratch);
  for (int64_t slice = first_slice; slice < end_slice; ++slice) block.compute_slice(slice * kSlice, scratch);
}

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tinfer::kernels {

bool suits_small_tiles(const Filter& filter) {
  return filter.groups == 1 && !filter.reads_planes && !filter.on_planes && filter.inputs >= 16 && filter.outputs >= 16;
}

int64_t small_tiles_size(const Filter& filter) {
  return kSmallTilePoints * packed_size(ceil_div(filter.inputs, 2), filter.outputs);
}

void pack_for_small_tiles(const Filter& filter, const float* weights, const float* scale, float* packed,
                          ThreadPool& pool) {
  const int64_t depth = filter.depth();
  const StridedMatrix matrix{.data = weights,
                             .depth = depth,
                             .columns = filter.outputs,
                             .depth_stride = 1,
                             .column_stride = depth,
                             .column_scale = scale};
  pool.for_each(ceil_div(filter.outputs, kPackedColumnStep), [&](int64_t slice, Scratch& scratch) {
    const int64_t first = slice * kPackedColumnStep;
    const int64_t count = std::min(kPackedColumnStep, filter.outputs - first);
    const float* taps =
        pack_matrix(matrix.column_slice(first, count), scratch.take<float>(packed_size(depth, count))).data;
    float* to = packed + first * kSmallTilePoints * ceil_div(filter.inputs, 2);
    TINFER_DISPATCH(transform_small_tile_weights)(taps, filter.inputs, round_up(count, 16), to);
  });
}

void convolve_by_small_tiles(const Convolution& conv, ThreadPool& pool) {
  // Enough to pay for reading the weights, and few enough to stay in the second-level cache.
  constexpr int64_t kBlockTiles = 54;
  const Window& window = conv.window;
  const int64_t tiles = window.batch * ceil_div(window.axes[0].output, 2) * ceil_div(window.axes[1].output, 2);
  const int64_t slices = ceil_div(conv.filter.outputs, kPackedColumnStep);
  // Threads that have too few tiles to pay for reading all the weights transform the same ones for slices of their own.
  const int64_t slice_parts = tiles >= pool.threads() * kBlockTiles ? 1 : std::min<int64_t>(slices, pool.threads());
  const int64_t steps = ceil_div(tiles, kGemmRowStep / 4);
  const int64_t blocks = std::min(steps, round_up(ceil_div(tiles, kBlockTiles), pool.threads() / slice_parts));
  const int64_t cost = kBlockTiles * small_tiles_size(conv.filter) / slice_parts / 8;
  const auto cut = [&](int64_t block) { return std::min(steps * block / blocks * (kGemmRowStep / 4), tiles); };
  pool.for_ranges(blocks * slice_parts, cost, [&](int64_t begin, int64_t end, Scratch& scratch) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t block = task % blocks;
      const int64_t part = task / blocks;
      TINFER_DISPATCH(convolve_small_tiles)(conv, cut(block), cut(block + 1) - cut(block), slices * part / slice_parts,
                                            slices * (part + 1) / slice_parts, scratch);
    }
  });
}

}  // namespace tinfer::kernels
#endif
