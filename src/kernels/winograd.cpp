#include "kernels/winograd.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "kernels/winograd_line.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/winograd.cpp"
#include <hwy/foreach_target.h>

#include "kernels/winograd_products-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {
namespace {

/// The tiles that share one transform of the weights.
constexpr int64_t kTileBlock = 100;
/// With weights that are transformed only once, fewer tiles at a time stay in the cache.
constexpr int64_t kSmallTileBlock = 20;

template <int kRank>
void transform_channels(const float* const* sources, int64_t first, int64_t count, float* to, int64_t stride) {
  for (int64_t i = 0; i < count; i += kLanes) {
    const auto transform = [&](auto lanes) TINFER_INLINE_LAMBDA {
      float* place = to + i;
      transform_tile<kRank, kTileInputs, transform_inputs>(
          [&](int pixel) TINFER_INLINE_LAMBDA { return load(sources[pixel] + first + i, lanes); },
          [&](int, Vector value) TINFER_INLINE_LAMBDA { store(value, std::exchange(place, place + stride), lanes); });
    };
    HWY_TARGET > HWY_AVX3&& i + kLanes <= count ? transform(AllLanes()) : transform(std::min(kLanes, count - i));
  }
}

/// Where some channels of a tile go.
struct TileOutput {
  float* output;
  const float* residual;
  const float* bias;
  int64_t channels;
  int64_t rows;
  int64_t columns;
};

/// Writes some channels of a tile, and says whether they are finite and not the remains of much larger products.
template <int kRank>
bool write_tile(const Convolution& conv, const WinogradTiling& tiling, const TileOutput tile, const float* products,
                int64_t stride) {
  const Activation activation = conv.activation;
  const bool clips = activation.kind == Activation::Kind::clip;
  const Vector low = broadcast(clips ? activation.alpha : -INFINITY);
  const Vector high = broadcast(clips ? activation.beta : INFINITY);
  const int64_t output_steps[] = {tiling.row_step() * conv.output.stride, tiling.column_step() * conv.output.stride};
  const int64_t residual_steps[] = {tiling.row_step() * conv.residual.stride,
                                    tiling.column_step() * conv.residual.stride};
  Line<3> product_energies{zeros(), zeros(), zeros()};  // By how many of the point's coordinates are far.
  constexpr int kOutputs = kRank == 1 ? kTileOutputs : kTileOutputs * kTileOutputs;
  Line<kOutputs> output_energies;
  TINFER_UNROLL
  for (Vector& energy : output_energies) energy = zeros();
  for (int64_t i = 0; i < tile.channels; i += kLanes) {
    const auto transform = [&](auto lanes) TINFER_INLINE_LAMBDA {
      const Vector bias = tile.bias ? load(tile.bias + i, lanes) : zeros();
      transform_tile<kRank, kTileOutputs, transform_products>(
          [&](int point) TINFER_INLINE_LAMBDA {
            const Vector product = load(products + point * stride + i);
            add_square(product_energies[is_far(point / kTileInputs) + is_far(point % kTileInputs)], product);
            return product;
          },
          [&](int position, Vector value) TINFER_INLINE_LAMBDA {
            const int y = position / kTileOutputs;
            const int x = position % kTileOutputs;
            if (y >= tile.rows || x >= tile.columns) return;
            add_square(output_energies[position], value);
            value += bias;
            if (tile.residual) value += load(tile.residual + y * residual_steps[0] + x * residual_steps[1] + i, lanes);
            store(at_most(at_least(value, low), high), tile.output + y * output_steps[0] + x * output_steps[1] + i,
                  lanes);
          });
    };
    HWY_TARGET > HWY_AVX3&& i + kLanes <= tile.channels ? transform(AllLanes())
                                                        : transform(std::min(kLanes, tile.channels - i));
  }
  for (int64_t y = 0; y < tile.rows && !clips && !activation.is_none(); ++y) {
    activate_rows(activation, tile.output + y * output_steps[0], tile.columns, tile.channels, output_steps[1]);
  }

  // The interpolation multiplies a far point by up to the square root of 8.
  const Vector energy = plus_times(plus_times(product_energies[0], 8, product_energies[1]), 64, product_energies[2]);
  const CancellationCheck check(energy, tile.bias != nullptr);
  bool accurate = hn::AllTrue(kFloatTag, hn::IsFinite(energy));
  TINFER_UNROLL
  for (int position = 0; position < kOutputs; ++position) {
    if (position / kTileOutputs >= tile.rows || position % kTileOutputs >= tile.columns) continue;
    accurate &= check.passes(output_energies[position]);
  }
  return accurate;
}

class WinogradConvolution {
 public:
  WinogradConvolution(const Convolution& conv, ThreadPool& pool)
      : conv_(conv),
        pool_(pool),
        tiling_(conv.window),
        patches_(pool.scratch().take<WinogradPatch>(tiling_.patches()), tiling_.patches()),
        slices_(ceil_div(conv.filter.outputs, kPackedColumnStep)),
        parts_(conv.filter.groups * slices_),
        accurate_(pool.scratch().take<bool>(tiling_.tiles() * parts_)),
        padding_(pool.scratch().take<float>(tiling_.adjacent_patches() * conv.filter.inputs)) {
    for (size_t number = 0; number < patches_.size(); ++number) patches_[number] = tiling_.patch(number);
    std::fill_n(padding_, tiling_.adjacent_patches() * conv.filter.inputs, 0.0F);
  }

  /// Tasks share nothing that they write. Each has tiles of its own if there are enough to pay for transforming all
  /// the weights, and else transforms the same tiles for output channels of its own.
  void run() const {
    const int64_t tiles = tiling_.tiles();
    const int64_t threads = ceil_div(pool_.threads(), conv_.filter.groups);
    const int64_t slice_parts = tiles >= threads * kSmallTileBlock ? 1 : std::min(slices_, threads);
    const int64_t rounds = threads == 1 ? 1 : std::clamp<int64_t>(tiles / threads / (4 * kTileBlock), 1, 4);
    const int64_t tile_parts = std::clamp<int64_t>(tiles / 8, 1, threads / slice_parts * rounds);
    pool_.for_each(tile_parts * conv_.filter.groups * slice_parts, [&](int64_t task, Scratch& scratch) {
      compute(Range{0, tiles}.part(task / slice_parts / conv_.filter.groups, tile_parts, HalfRow::kTiles),
              task / slice_parts % conv_.filter.groups, Range{0, slices_}.part(task % slice_parts, slice_parts, 1),
              scratch);
    });
    if (std::count(accurate_, accurate_ + tiles * parts_, false) > 0) recompute_inaccurate_tiles();
  }

 private:
  struct Range {
    int64_t size() const { return end - begin; }
    /// One of `parts` nearly equal parts, which are cut at multiples of `step`.
    Range part(int64_t index, int64_t parts, int64_t step) const {
      const auto cut = [&](int64_t at) { return std::min(begin + ceil_div(size(), step) * at / parts * step, end); };
      return {cut(index), cut(index + 1)};
    }

    int64_t begin;
    int64_t end;
  };

  void compute(Range tiles, int64_t group, Range slices, Scratch& scratch) const {
    const Convolution conv = group_of(conv_, group);
    PointProducts multiplier(conv.filter, conv.weights, tiling_, patches_);
    const bool keeps = tiles.size() > 3 * kSmallTileBlock && multiplier.keep_transformed(scratch);
    const int64_t blocks =
        ceil_div(tiles.size(), keeps ? kSmallTileBlock * kTileInputs / tiling_.point_rows() : kTileBlock);
    for (int64_t index = 0; index < blocks; ++index) {
      const Range block = tiles.part(index, blocks, HalfRow::kTiles);
      const Scratch::Frame frame(scratch);
      const std::span places(scratch.take<WinogradTile>(block.size()), block.size());
      const PointMatrices inputs(scratch, block.size(), tiling_.points() * multiplier.blocks());
      for (int64_t i = 0; i < block.size(); ++i) {
        places[i] = tiling_.tile(block.begin + i);
        transform_inputs_of(conv, places[i], multiplier.block_depth(), inputs[0] + i * kTileStride, inputs.stride);
      }
      SpanPrefetcher upcoming =
          keeps && conv.filter.groups == 1 ? pixels_after(block.begin, block.size()) : SpanPrefetcher();
      const PointMatrices products(scratch, block.size(), tiling_.points());
      for (int64_t slice = slices.begin; slice < slices.end; ++slice) {
        const int64_t first = slice * kPackedColumnStep;
        const int64_t channels = std::min(kPackedColumnStep, conv.filter.outputs - first);
        multiplier.compute(
            {.first_column = first, .columns = channels, .tiles = block.size(), .inputs = inputs, .products = products},
            upcoming, scratch);
        write_tiles(conv, places, products, first, channels,
                    accurate_ + block.begin * parts_ + group * slices_ + slice);
      }
    }
  }

  void write_tiles(const Convolution& conv, std::span<const WinogradTile> tiles, const PointMatrices& products,
                   int64_t first, int64_t channels, bool* accurate) const {
    const auto write = tiling_.rank() == 1 ? write_tile<1> : write_tile<2>;
    for (size_t i = 0; i < tiles.size(); ++i) {
      const TileOutput tile{.output = conv.output[tiles[i].first] + first,
                            .residual = conv.residual.data ? conv.residual[tiles[i].first] + first : nullptr,
                            .bias = conv.bias ? conv.bias + first : nullptr,
                            .channels = channels,
                            .rows = tiles[i].rows,
                            .columns = tiles[i].columns};
      accurate[i * parts_] = write(conv, tiling_, tile, products[0] + i * kTileStride, products.stride);
    }
  }

  /// The parts of the images that come next. The tiles go through an image at an even pace, a few rows at a time.
  SpanPrefetcher pixels_after(int64_t first_tile, int64_t count) const {
    SpanPrefetcher upcoming;
    const Window& window = conv_.window;
    const auto add = [&](const float* image, int64_t stride, int64_t pixels, int64_t lead) {
      const int64_t per_tile = ceil_div(pixels, tiling_.tiles());
      const int64_t first = std::min(first_tile * pixels / tiling_.tiles() + lead, pixels);
      if (image) upcoming.add(image + first * stride, std::min(count * per_tile, pixels - first) * stride);
    };
    const int64_t lead = (kTileOutputs - 1) * tiling_.row_step();
    add(conv_.output.data, conv_.output.stride, window.output_pixels(), lead);
    add(conv_.residual.data, conv_.residual.stride, window.output_pixels(), lead);
    const int64_t tile_pixels = window.input_pixels() / tiling_.tiles();
    add(conv_.input.data, conv_.input.stride, window.input_pixels(), count * tile_pixels + tiling_.input_reach());
    return upcoming;
  }

  void transform_inputs_of(const Convolution& conv, const WinogradTile& tile, int64_t block_depth, float* to,
                           int64_t stride) const {
    const int64_t channels = conv.filter.inputs;
    // Patches that are one piece of memory are taken together, which fills the vectors when the channels are few.
    const bool joins = conv.input.stride == channels && tiling_.is_clear_of_row_ends(tile);
    const int64_t joined = joins ? tiling_.adjacent_patches() : 1;
    const auto transform = tiling_.rank() == 1 ? transform_channels<1> : transform_channels<2>;
    const float* sources[kTileInputs * kTileInputs];
    for (int64_t patch = 0; patch < std::ssize(patches_); patch += joined) {
      tiling_.sources(tile, patches_[patch], conv.input, padding_, sources);
      for_each_piece(patch * channels, joined * channels, block_depth,
                     [&](int64_t block, int64_t offset, int64_t done, int64_t count) {
                       transform(sources, done, count, to + block * tiling_.points() * stride + offset, stride);
                     });
    }
  }

  void recompute_inaccurate_tiles() const {
    const int64_t pixels = conv_.window.output_pixels();
    bool* wrong = pool_.scratch().take<bool>(pixels);
    std::fill_n(wrong, pixels, false);
    for (int64_t number = 0; number < tiling_.tiles(); ++number) {
      if (std::count(accurate_ + number * parts_, accurate_ + (number + 1) * parts_, false) == 0) continue;
      const WinogradTile tile = tiling_.tile(number);
      for (int64_t i = 0; i < tile.rows * tile.columns; ++i) {
        wrong[tile.first + i / tile.columns * tiling_.row_step() + i % tile.columns * tiling_.column_step()] = true;
      }
    }
    convolve_marked_pixels(conv_, wrong, pool_);
  }

  const Convolution& conv_;
  ThreadPool& pool_;
  WinogradTiling tiling_;
  std::span<WinogradPatch> patches_;
  int64_t slices_;  ///< Of the output channels of a group.
  int64_t parts_;   ///< The slices of all groups.
  bool* accurate_;  ///< For each tile and part.
  float* padding_;
};

}  // namespace

bool suits_winograd(const Convolution& conv) {
  const Filter& filter = conv.filter;
  // In a slice of very few channels, a pixel is too often small by chance and taken for inaccurate. That costs
  // little only if there are no other channels to be computed again with them.
  const int64_t fewest = filter.output_channels() < 8 ? 2 : 8;
  if (!filter.winograd || (filter.outputs - 1) % kPackedColumnStep + 1 < fewest) return false;

  // In vector multiply-adds for each point, with the transforms at what they were measured to cost.
  const WinogradTiling tiling(conv.window);
  const auto tiles = static_cast<double>(tiling.tiles());
  const int64_t vectors = ceil_div(filter.outputs, kLanes);
  const int64_t joined = filter.groups == 1 ? tiling.adjacent_patches() : 1;
  const auto input_vectors = [&](int64_t together) {
    const int64_t runs = tiling.patches() / together;
    return static_cast<double>(runs * ceil_div(together * filter.inputs, kLanes));
  };
  const double at_row_ends = std::min(2.0 * kTileOutputs / static_cast<double>(conv.window.width().output), 1.0);
  const double transforms =
      11 * (std::lerp(input_vectors(joined), input_vectors(1), at_row_ends) + static_cast<double>(vectors));
  const auto weights = static_cast<double>(tiling.patches() * filter.inputs * vectors);
  const double weight_cost = (multiplies_by_half_rows(tiling.tiles()) ? 4 : 9) * std::ceil(tiles / kTileBlock);
  const double cost = weights * (tiles + weight_cost) + tiles * transforms;
  const auto direct = static_cast<double>(conv.window.output_pixels()) * static_cast<double>(filter.depth() * vectors);
  // The direct method is bound by its loads when it has a single vector of outputs.
  const double margin = vectors == 1 ? 1.2 : 0.95;
  // Only the direct method multiplies in bfloat16: the interpolation would magnify its errors several times.
  return tiling.rank() > 0 && tiling.points() * cost < margin * (filter.bf16 ? 0.58 : 1) * direct;
}

void convolve_by_winograd(const Convolution& conv, ThreadPool& pool) {
  const Scratch::Frame frame(pool.scratch());
  WinogradConvolution(conv, pool).run();
}

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tinfer::kernels {

bool may_suit_winograd(const Window& window) {
  return WinogradTiling(window).multiplications() < 0.62 || may_suit_winograd_line(window);
}

bool suits_winograd(const Convolution& conv) { return TINFER_DISPATCH(suits_winograd)(conv); }

void convolve_by_winograd(const Convolution& conv, ThreadPool& pool) {
  TINFER_DISPATCH(convolve_by_winograd)(conv, pool);
}

}  // namespace tinfer::kernels
#endif
