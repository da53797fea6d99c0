// The products of Winograd's method: for each point, the transformed tiles times the transformed weights.
//
// The weights are transformed as they are needed, a block at a time: first down the columns of each patch, and along
// the rows only on their way to being multiplied. Storing them transformed would take four times the memory, the time to load and the bandwidth.
#if defined(TINFER_KERNELS_WINOGRAD_PRODUCTS_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef TINFER_KERNELS_WINOGRAD_PRODUCTS_INL_HPP
#undef TINFER_KERNELS_WINOGRAD_PRODUCTS_INL_HPP
#else
#define TINFER_KERNELS_WINOGRAD_PRODUCTS_INL_HPP
#endif

#include <span>

#include "kernels/convolution.hpp"
#include "kernels/gemm_tile-inl.hpp"
#include "kernels/winograd_transforms-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {

/// The floats from one tile to the next, of the transformed inputs and of the products.
inline constexpr int64_t kTileStride = kPackedColumnStep;
inline constexpr int64_t kLineFloats = kAlignment / sizeof(float);

/// A matrix of tiles for each point. They lie an odd number of cache lines apart, to fall in different cache sets.
struct PointMatrices {
  PointMatrices(Scratch& scratch, int64_t tiles, int64_t points)
      : stride(tiles * kTileStride + kLineFloats), data(scratch.take<float>(points * stride)) {}

  float* operator[](int64_t point) const { return data + point * stride; }

  int64_t stride;
  float* data;
};

/// Calls `body(part, offset, done, count)` for the pieces of a range that lie in different parts of equal `size`.
template <class Body>
HWY_INLINE void for_each_piece(int64_t first, int64_t length, int64_t size, const Body& body) {
  int64_t part = first < size ? 0 : first / size;
  for (int64_t done = 0, offset = first - part * size; done < length; ++part, offset = 0) {
    const int64_t count = std::min(size - offset, length - done);
    body(part, offset, done, count);
    done += count;
  }
}

/// Fetches the weights of the next block into the second-level cache, a few lines at a time.
struct TapPrefetcher {
  HWY_INLINE void step() {
    if (taps == 0) return;
    const int64_t end = std::min(offset + floats_per_step, length);
    for (int64_t at = offset; at < end; at += kLineFloats) __builtin_prefetch(tap + at, 0, 2);
    offset = end;
    if (end < length) return;
    offset = 0;
    tap += tap_stride;
    --taps;
  }

  const float* tap;
  int64_t tap_stride;
  int64_t taps;
  int64_t length;  ///< Of each tap's share.
  int64_t floats_per_step;
  int64_t offset = 0;
};

/// The three points of half a row, for consecutive tiles. The weights are transformed along the row in registers,
/// which takes only additions.
struct HalfRow {
  static constexpr int kTiles = 4;
  static constexpr int kVectors = 2;
  static constexpr int64_t kStepsPerPrefetch = kLineFloats / kTiles;

  const float* taps[3];
  const float* inputs[3];
  float* sums[3];
  int64_t depth;
  bool accumulates;
};

template <int kTiles, int kVectors>
void multiply_half_row(const HalfRow& given, int64_t tile, int64_t ahead, TapPrefetcher& upcoming) {
  const HalfRow row = given;
  Vector sums[3][kTiles][kVectors];
  const auto for_each_sum = [&](const auto& body) TINFER_INLINE_LAMBDA {
    TINFER_UNROLL
    for (int i = 0; i < 3 * kTiles * kVectors; ++i) {
      const int point = i / (kTiles * kVectors), own = i / kVectors % kTiles, vector = i % kVectors;
      body(sums[point][own][vector], row.sums[point] + (tile + own) * kTileStride + vector * kLanes);
    }
  };
  if (row.accumulates) {
    for_each_sum([](Vector& sum, const float* place) TINFER_INLINE_LAMBDA { sum = load(place); });
  } else {
    for_each_sum([](Vector& sum, const float*) TINFER_INLINE_LAMBDA { sum = zeros(); });
  }
  const float* inputs[3] = {row.inputs[0] + tile * kTileStride, row.inputs[1] + tile * kTileStride,
                            row.inputs[2] + tile * kTileStride};
  for (int64_t k = 0; k < row.depth;) {
    upcoming.step();
    TINFER_UNROLL
    for (const float* input : inputs) __builtin_prefetch(input + ahead + (k & (kLineFloats - 1)) * kLineFloats + (k & -kLineFloats));
    for (const int64_t end = std::min(k + HalfRow::kStepsPerPrefetch, row.depth); k < end; ++k) {
      Line<3> weights[kVectors];
      TINFER_UNROLL
      for (int vector = 0; vector < kVectors; ++vector) {
        const int64_t at = (k * kPatchTaps * kVectors + vector) * kLanes;
        weights[vector] = half_of_weights(load(row.taps[0] + at), load(row.taps[1] + at), load(row.taps[2] + at));
      }
      TINFER_UNROLL
      for (int i = 0; i < 3 * kTiles * kVectors; ++i) {
        const int point = i / (kTiles * kVectors), own = i / kVectors % kTiles, vector = i % kVectors;
        Vector& sum = sums[point][own][vector];
        sum = hn::MulAdd(broadcast(inputs[point][own * kTileStride + k]), weights[vector][point], sum);
      }
    }
  }
  for_each_sum([](Vector& sum, float* place) TINFER_INLINE_LAMBDA { store(sum, place); });
}

/// Whether `HalfRow` is faster than a GEMM on fully transformed weights.
inline bool multiplies_by_half_rows(int64_t tiles) {
  return kRegisters == 32 && (tiles <= 2 * HalfRow::kTiles || has_separate_adders());
}

/// The products of some tiles for up to `kPackedColumnStep` output channels of one group.
struct PointProducts {
  const Convolution& conv;
  const WinogradTiling& tiling;
  std::span<const WinogradPatch> patches;
  int64_t tiles;
  int64_t block_depth;
  bool by_half_rows;
  const PointMatrices& inputs;  ///< For each block of the depth.
  const PointMatrices& products;

  void compute(int64_t first_column, int64_t columns, Scratch& scratch) const {
    const int64_t depth = std::ssize(patches) * conv.filter.inputs;
    float* weights = scratch.take<float>(kTileInputs * (kPatchTaps * block_depth + 2) * kPanelColumns);
    float* expanded = scratch.take<float>(by_half_rows ? 0 : kTileInputs * block_depth * kPanelColumns);
    for (int64_t column = 0; column < columns; column += kPanelColumns) {
      const float* panel = conv.weights + (first_column + column) * conv.filter.depth();
      const int64_t panel_width = std::min(kPanelColumns, round_up(columns - column, kLanes));
      const int64_t step = by_half_rows ? HalfRow::kVectors * kLanes : panel_width;
      for (int64_t first = 0, index = 0; first < depth; first += block_depth, ++index) {
        Block block{.panel_width = panel_width, .first = first, .depth = std::min(block_depth, depth - first)};
        TapPrefetcher upcoming = prefetcher_after(panel, block);
        for (int64_t offset = 0; offset < panel_width; offset += step) {
          block.taps = panel + offset;
          block.width = std::min(step, panel_width - offset);
          tiling.rank() == 1 ? transform_columns<1>(block, weights) : transform_columns<2>(block, weights);
          for (int row = 0; row < tiling.point_rows(); ++row) {
            const float* taps = weights + row * block.row_size();
            const float* from = inputs[index * tiling.points() + row * kTileInputs];
            float* to = products[row * kTileInputs] + column + offset;
            by_half_rows ? multiply_by_half_rows(block, taps, from, to, upcoming)
                         : multiply_by_points(block, taps, expanded, from, to, upcoming);
          }
        }
      }
    }
  }

  /// Some columns of a panel of the weights, over one block of the depth.
  struct Block {
    const float* taps;
    int64_t panel_width;
    int64_t width;
    int64_t first;
    int64_t depth;

    int64_t row_size() const { return (depth * kPatchTaps + 1) * width; }
  };

  TapPrefetcher prefetcher_after(const float* panel, const Block& block) const {
    const Filter& filter = conv.filter;
    // With several patches, the next block is not in one piece. The next panel is fetched in equal shares instead.
    const int64_t blocks = ceil_div(std::ssize(patches) * filter.inputs, block_depth);
    const int64_t share = patches.size() == 1 ? block_depth : ceil_div(filter.inputs, blocks);
    int64_t first = block.first / block_depth * share + (patches.size() == 1 ? share : filter.depth());
    if (patches.size() == 1 && first >= filter.inputs) first = filter.depth();
    const int64_t vector_steps = tiling.points() * block.depth * block.panel_width / kLanes;
    const int64_t steps = by_half_rows ? ceil_div(vector_steps, 3 * HalfRow::kVectors * HalfRow::kStepsPerPrefetch) *
                                             ceil_div(tiles, HalfRow::kTiles)
                                       : tiling.points();
    return {.tap = panel + first * block.panel_width,
            .tap_stride = filter.inputs * block.panel_width,
            .taps = filter.taps,
            .length = share * block.panel_width,
            .floats_per_step = round_up(ceil_div(share * block.panel_width, std::max<int64_t>(steps / filter.taps, 1)), kLineFloats)};
  }

  /// For each row of points and each step of the depth, writes the three arguments of `transform_weights`.
  template <int kRank>
  void transform_columns(const Block block, float* weights) const {
    constexpr int kTaps = kRank == 1 ? kPatchTaps : kPatchTaps * kPatchTaps;
    const int64_t channels = conv.filter.inputs;
    for_each_piece(block.first, block.depth, channels, [&](int64_t patch, int64_t channel, int64_t done, int64_t count) TINFER_INLINE_LAMBDA {
      const float* taps[kTaps];
      Vector factors[kTaps];
      TINFER_UNROLL
      for (int i = 0; i < kTaps; ++i) {
        const int64_t tap = patches[patch].taps[i / kPatchTaps][i % kPatchTaps];
        taps[i] = block.taps + (std::max<int64_t>(tap, 0) * channels + channel) * block.panel_width;
        const float middles[] = {1, kFarPoint, 2};
        factors[i] = broadcast(tap == kPadding ? 0 : middles[(i / kPatchTaps == 1) + (i % kPatchTaps == 1)]);
      }
      for (int64_t k = 0; k < count; ++k) {
        for (int64_t column = 0; column < block.width; column += kLanes) {
          const auto tap = [&](int i) TINFER_INLINE_LAMBDA { return load(taps[i] + k * block.panel_width + column) * factors[i]; };
          float* to = weights + (done + k) * kPatchTaps * block.width + column;
          TINFER_UNROLL
          for (int x = 0; x < kPatchTaps; ++x, to += block.width) {
            if constexpr (kRank == 1) {
              store(tap(x), to);
            } else {
              store_apart(transform_weights(tap(x), tap(kPatchTaps + x), tap(2 * kPatchTaps + x)), to, block.row_size());
            }
          }
        }
      }
    });
  }

  static HWY_INLINE void store_apart(const Line<kTileInputs>& line, float* to, int64_t stride) {
    TINFER_UNROLL
    for (int i = 0; i < kTileInputs; ++i) store(line[i], to + i * stride);
  }

  void multiply_by_half_rows(const Block& block, const float* weights, const float* from, float* to,
                             TapPrefetcher& upcoming) const {
    if constexpr (kRegisters == 32) {
      static constexpr auto kKernels = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
        return std::array{multiply_half_row<kIndex / HalfRow::kVectors + 1, kIndex % HalfRow::kVectors + 1>...};
      }(std::make_integer_sequence<int, HalfRow::kTiles * HalfRow::kVectors>());
      for (int half = 0; half < 2; ++half) {
        HalfRow row{.depth = block.depth, .accumulates = block.first > 0};
        for (int i = 0; i < 3; ++i) {
          row.taps[i] = weights + (half == 0 ? i : 2 - i) * block.width;
          row.inputs[i] = from + kHalves[half][i] * inputs.stride;
          row.sums[i] = to + kHalves[half][i] * products.stride;
        }
        for (int64_t tile = 0; tile < tiles; tile += HalfRow::kTiles) {
          const int64_t count = std::min<int64_t>(HalfRow::kTiles, tiles - tile);
          const int64_t ahead = tile + count < tiles ? count * kTileStride : 3 * inputs.stride - tile * kTileStride;
          kKernels[(count - 1) * HalfRow::kVectors + block.width / kLanes - 1](row, tile, ahead, upcoming);
        }
      }
    }
  }

  void multiply_by_points(const Block block, const float* taps, float* weights, const float* from, float* to,
                          TapPrefetcher& upcoming) const {
    const int64_t width = block.width;
    const int64_t size = block.depth * width;
    for (int64_t k = 0; k < block.depth; ++k, taps += kPatchTaps * width) {
      for (int64_t i = 0; i < width; i += kLanes) {
        store_apart(transform_weights(load(taps + i), load(taps + width + i), load(taps + 2 * width + i)), weights + k * width + i, size);
      }
    }
    for (int point = 0; point < kTileInputs; ++point, from += inputs.stride, to += products.stride) {
      upcoming.step();
      kernels::gemm({.rows = tiles,
                     .a = {.data = from, .stride = kTileStride},
                     .b = {.data = weights + point * size, .depth = block.depth, .columns = block.width},
                     .c = to,
                     .c_stride = kTileStride,
                     .epilogue = {.residual = block.first > 0 ? to : nullptr, .residual_stride = kTileStride}});
    }
  }
};

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
