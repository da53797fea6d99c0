// The products of Winograd's method: for each point, the transformed tiles times the transformed weights.
//
// The weights are transformed as they are needed, a block at a time: first down the columns of each patch, and along
// the rows only on their way to being multiplied. Storing them transformed would take four times the memory, the time
// to load and the bandwidth.
#if defined(TINFER_KERNELS_WINOGRAD_PRODUCTS_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef TINFER_KERNELS_WINOGRAD_PRODUCTS_INL_HPP
#undef TINFER_KERNELS_WINOGRAD_PRODUCTS_INL_HPP
#else
#define TINFER_KERNELS_WINOGRAD_PRODUCTS_INL_HPP
#endif

#include <span>

#include "kernels/bf16-inl.hpp"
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

/// Fetches some pieces of memory into the second-level cache, a few lines at each step of the multiplications.
class SpanPrefetcher {
 public:
  void add(const float* begin, int64_t size) {
    if (count_ == kCapacity || size <= 0) return;
    spans_[count_++] = {begin, begin + size};
    total_ += size;
  }

  /// Spreads what has been added over this many steps.
  void spread_over(int64_t steps) {
    floats_per_step_ = round_up(ceil_div(total_, std::max<int64_t>(steps - count_, 1)), kLineFloats);
  }

  HWY_INLINE void step() {
    if (current_ == count_) return;
    auto& [begin, end] = spans_[current_];
    const float* stop = std::min(begin + floats_per_step_, end);
    for (const float* line = begin; line < stop; line += kLineFloats) __builtin_prefetch(line, 0, 2);
    begin = stop;
    if (stop == end) ++current_;
  }

 private:
  static constexpr int kCapacity = 32;

  std::pair<const float*, const float*> spans_[kCapacity];
  int count_ = 0;
  int current_ = 0;
  int64_t total_ = 0;
  int64_t floats_per_step_ = 0;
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
void multiply_half_row(const HalfRow& given, int64_t tile, int64_t ahead, SpanPrefetcher& upcoming) {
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
    for (const float* input : inputs)
      __builtin_prefetch(input + ahead + (k & (kLineFloats - 1)) * kLineFloats + (k & -kLineFloats));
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

/// Multiplies transformed tiles by the weights of one group.
class PointProducts {
 public:
  PointProducts(const Filter& filter, const float* weights, const WinogradTiling& tiling,
                std::span<const WinogradPatch> patches)
      : filter_(filter),
        weights_(weights),
        tiling_(tiling),
        patches_(patches),
        depth_(std::ssize(patches) * filter.inputs),
        block_depth_(round_up(even_part(depth_, kTileStride), kLineFloats)),
        by_half_rows_(multiplies_by_half_rows(tiling.tiles())),
        strip_width_(by_half_rows_ ? HalfRow::kVectors * kLanes : kPanelColumns) {}

  int64_t block_depth() const { return block_depth_; }
  int64_t blocks() const { return ceil_div(depth_, block_depth_); }

  /// Transforms all the weights ahead if they then fit in the cache, and says whether they do.
  bool keep_transformed(Scratch& scratch) {
    const int64_t size = ceil_div(filter_.outputs, strip_width_) * blocks() * block_size();
    if (size > kMostKept) return false;
    kept_ = scratch.take<float>(size);
    for_each_block(0, filter_.outputs, [&](const Block& block) { transform(block, kept_ + place_of(block)); });
    return true;
  }

  /// Some tiles, from their inputs for each block of the depth to their products for a slice of the output channels.
  struct Task {
    int64_t first_column;
    int64_t columns;
    int64_t tiles;
    PointMatrices inputs;
    PointMatrices products;
  };

  /// With kept weights, `upcoming` is fetched meanwhile. Otherwise the next weights are.
  void compute(const Task& task, SpanPrefetcher& upcoming, Scratch& scratch) const {
    const Scratch::Frame frame(scratch);
    float* buffer = scratch.take<float>(kept_ ? 0 : block_size());
    float* expanded = scratch.take<float>(by_half_rows_ ? 0 : kTileInputs * block_depth_ * kPanelColumns);
    upcoming.spread_over(steps(task.tiles, depth_, task.columns));
    for_each_block(task.first_column, task.columns, [&](const Block& block) {
      if (!kept_ && block.column % kPanelColumns == 0) upcoming = weights_after(block, task.tiles);
      if (!kept_) transform(block, buffer);
      for (int row = 0; row < tiling_.point_rows(); ++row) {
        const float* taps = (kept_ ? kept_ + place_of(block) : buffer) + row * block.row_size();
        const float* from = task.inputs[block.index * tiling_.points() + row * kTileInputs];
        float* to = task.products[row * kTileInputs] + block.column - task.first_column;
        by_half_rows_ ? multiply_by_half_rows(task, block, taps, from, to, upcoming)
                      : multiply_by_points(task, block, taps, expanded, from, to, upcoming);
      }
    });
  }

 private:
  static constexpr int64_t kMostKept = 80 << 10;

  /// A strip of a panel of the weights, over one block of the depth.
  struct Block {
    const float* taps;
    int64_t panel_width;
    int64_t column;
    int64_t width;
    int64_t index;
    int64_t first;
    int64_t depth;

    int64_t row_size() const { return (depth * kPatchTaps + 1) * width; }
  };

  /// The row of a panel that holds a step of the depth.
  int64_t row_of(int64_t step) const { return step >> int{filter_.bf16}; }

  int64_t block_size() const {
    return tiling_.point_rows() * Block{.width = strip_width_, .depth = block_depth_}.row_size();
  }
  int64_t place_of(const Block& block) const {
    return (block.column / strip_width_ * blocks() + block.index) * block_size();
  }

  void for_each_block(int64_t first_column, int64_t columns, FunctionRef<void(const Block&)> body) const {
    for (int64_t panel = first_column; panel < first_column + columns; panel += kPanelColumns) {
      const int64_t panel_width = std::min(kPanelColumns, round_up(first_column + columns - panel, kLanes));
      for (int64_t first = 0, index = 0; first < depth_; first += block_depth_, ++index) {
        for (int64_t offset = 0; offset < panel_width; offset += strip_width_) {
          body({.taps = weights_ + panel * row_of(filter_.depth()) + offset,
                .panel_width = panel_width,
                .column = panel + offset,
                .width = std::min(strip_width_, panel_width - offset),
                .index = index,
                .first = first,
                .depth = std::min(block_depth_, depth_ - first)});
        }
      }
    }
  }

  /// About how many times the prefetcher is given a turn.
  int64_t steps(int64_t tiles, int64_t depth, int64_t columns) const {
    const int64_t per_row = by_half_rows_
                                ? 2 * ceil_div(tiles, HalfRow::kTiles) * ceil_div(depth, HalfRow::kStepsPerPrefetch)
                                : kTileInputs * ceil_div(depth, block_depth_);
    return per_row * tiling_.point_rows() * ceil_div(columns, strip_width_);
  }

  /// For the next block down the panel, or the first of the next panel.
  SpanPrefetcher weights_after(const Block& block, int64_t tiles) const {
    const bool is_last = block.first + block.depth == depth_;
    const float* panel = block.taps + (is_last ? row_of(filter_.depth()) * block.panel_width : 0);
    const int64_t first = is_last ? 0 : block.first + block.depth;
    SpanPrefetcher upcoming;
    for_each_piece(first, std::min(block_depth_, depth_ - first), filter_.inputs,
                   [&](int64_t patch, int64_t channel, int64_t, int64_t count) {
                     for (int i = 0; i < (tiling_.rank() == 1 ? 1 : kPatchTaps) * kPatchTaps; ++i) {
                       const int64_t tap = patches_[patch].taps[i / kPatchTaps][i % kPatchTaps];
                       if (tap != kPadding)
                         upcoming.add(panel + row_of(tap * filter_.inputs + channel) * block.panel_width,
                                      row_of(count) * block.panel_width);
                     }
                   });
    upcoming.spread_over(steps(tiles, block.depth, block.panel_width));
    return upcoming;
  }

  /// For each row of points and each step of the depth, writes the three arguments of `transform_weights`.
  void transform(const Block& block, float* to) const {
    static constexpr std::array kByFormatAndRank{
        std::array{&PointProducts::transform_columns<1, false>, &PointProducts::transform_columns<2, false>},
        std::array{&PointProducts::transform_columns<1, kMayHaveBf16>,
                   &PointProducts::transform_columns<2, kMayHaveBf16>}};
    const auto columns = kByFormatAndRank[filter_.bf16][tiling_.rank() - 1];
    for_each_piece(block.first, block.depth, filter_.inputs,
                   [&](int64_t patch, int64_t channel, int64_t done, int64_t count) {
                     (this->*columns)(block, patches_[patch], channel, count, to + done * kPatchTaps * block.width);
                   });
  }

  /// Transforms `count` channels of one patch down its columns.
  template <int kRank, bool kBf16>
  void transform_columns(const Block block, const WinogradPatch& patch, int64_t channel, int64_t count,
                         float* weights) const {
    constexpr int kTaps = kRank == 1 ? kPatchTaps : kPatchTaps * kPatchTaps;
    constexpr float kFactorsByMiddles[] = {1, kFarPoint, 2};
    const float* taps[kTaps];
    Vector factors[kTaps];
    TINFER_UNROLL
    for (int i = 0; i < kTaps; ++i) {
      const int64_t tap = patch.taps[i / kPatchTaps][i % kPatchTaps];
      taps[i] = block.taps + row_of(std::max<int64_t>(tap, 0) * filter_.inputs + channel) * block.panel_width;
      factors[i] = broadcast(tap == kPadding ? 0 : kFactorsByMiddles[(i / kPatchTaps == 1) + (i % kPatchTaps == 1)]);
    }
    for (int64_t k = 0; k < count; ++k) {
      for (int64_t column = 0; column < block.width; column += kLanes) {
        const auto tap = [&](int i) TINFER_INLINE_LAMBDA {
          if constexpr (kBf16)
            return half_of_pairs(load(taps[i] + k / 2 * block.panel_width + column), k % 2 != 0) * factors[i];
          return load(taps[i] + k * block.panel_width + column) * factors[i];
        };
        float* to = weights + k * kPatchTaps * block.width + column;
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
  }

  static HWY_INLINE void store_apart(const Line<kTileInputs>& line, float* to, int64_t stride) {
    TINFER_UNROLL
    for (int i = 0; i < kTileInputs; ++i) store(line[i], to + i * stride);
  }

  static void multiply_by_half_rows(const Task& task, const Block& block, const float* weights, const float* from,
                                    float* to, SpanPrefetcher& upcoming) {
    if constexpr (kRegisters == 32) {
      static constexpr auto kKernels = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
        return std::array{multiply_half_row<kIndex / HalfRow::kVectors + 1, kIndex % HalfRow::kVectors + 1>...};
      }(std::make_integer_sequence<int, HalfRow::kTiles * HalfRow::kVectors>());
      for (int half = 0; half < 2; ++half) {
        HalfRow row{.depth = block.depth, .accumulates = block.first > 0};
        for (int i = 0; i < 3; ++i) {
          row.taps[i] = weights + (half == 0 ? i : 2 - i) * block.width;
          row.inputs[i] = from + kHalves[half][i] * task.inputs.stride;
          row.sums[i] = to + kHalves[half][i] * task.products.stride;
        }
        for (int64_t tile = 0; tile < task.tiles; tile += HalfRow::kTiles) {
          const int64_t count = std::min<int64_t>(HalfRow::kTiles, task.tiles - tile);
          const int64_t ahead =
              tile + count < task.tiles ? count * kTileStride : 3 * task.inputs.stride - tile * kTileStride;
          kKernels[(count - 1) * HalfRow::kVectors + block.width / kLanes - 1](row, tile, ahead, upcoming);
        }
      }
    }
  }

  static void multiply_by_points(const Task& task, const Block block, const float* taps, float* weights,
                                 const float* from, float* to, SpanPrefetcher& upcoming) {
    const int64_t width = block.width;
    const int64_t size = block.depth * width;
    for (int64_t k = 0; k < block.depth; ++k, taps += kPatchTaps * width) {
      for (int64_t i = 0; i < width; i += kLanes) {
        store_apart(transform_weights(load(taps + i), load(taps + width + i), load(taps + 2 * width + i)),
                    weights + k * width + i, size);
      }
    }
    for (int point = 0; point < kTileInputs; ++point, from += task.inputs.stride, to += task.products.stride) {
      upcoming.step();
      kernels::gemm({.rows = task.tiles,
                     .a = {.data = from, .stride = kTileStride},
                     .b = {.data = weights + point * size, .depth = block.depth, .columns = block.width},
                     .c = to,
                     .c_stride = kTileStride,
                     .epilogue = {.residual = block.first > 0 ? to : nullptr, .residual_stride = kTileStride}});
    }
  }

  Filter filter_;
  const float* weights_;
  const WinogradTiling& tiling_;
  std::span<const WinogradPatch> patches_;
  int64_t depth_;
  int64_t block_depth_;
  bool by_half_rows_;
  int64_t strip_width_;
  float* kept_ = nullptr;
};

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
