#include "kernels/winograd_tiling.hpp"

#include <functional>
#include <numeric>

namespace tinfer::kernels {
namespace {

/// Covers a line with interleaved combs, each of `teeth` positions that lie `spacing` apart.
struct Combs {
  int64_t count(int64_t length) const {
    return length / (teeth * spacing) * spacing + std::min(spacing, length % (teeth * spacing));
  }
  int64_t start(int64_t comb) const {
    return spacing == 1 ? comb * teeth : comb / spacing * teeth * spacing + comb % spacing;
  }

  int64_t teeth;
  int64_t spacing;
};

Combs output_combs(const WindowAxis& axis) { return {.teeth = kTileOutputs, .spacing = axis.dilation}; }
Combs tap_combs(const WindowAxis& axis) { return {.teeth = kPatchTaps, .spacing = axis.stride}; }

/// A triple that overhangs the kernel is moved back, which keeps the triples of a strided kernel together.
int64_t first_tap_of(const WindowAxis& axis, int64_t triple) {
  int64_t first = tap_combs(axis).start(triple);
  while (first + (kPatchTaps - 1) * axis.stride >= axis.kernel && first >= axis.stride) first -= axis.stride;
  return first;
}

double share_of_multiplications(const WindowAxis& axis) {
  return static_cast<double>(tap_combs(axis).count(axis.kernel) * kTileInputs) /
         static_cast<double>(axis.kernel * kTileOutputs);
}

int64_t input_spacing(const WindowAxis& axis) { return axis.stride * axis.dilation; }

/// A bit for each of the six inputs from `first` on that is inside the image.
unsigned inputs_inside(const WindowAxis& axis, int64_t first) {
  if (first >= 0 && first + (kTileInputs - 1) * input_spacing(axis) < axis.input) return ~0U;
  unsigned inside = 0;
  for (int i = 0; i < kTileInputs; ++i) inside |= unsigned{axis.contains(first + i * input_spacing(axis))} << i;
  return inside;
}

}  // namespace

WinogradTiling::WinogradTiling(const Window& window) : window_(window) {
  int64_t inputs = 1;
  int64_t outputs = 1;
  for (int index = window.rank - 1; index >= 0; --index) {
    const WindowAxis& axis = window.axes[index];
    const bool pays = rank() < 2 && std::min(axis.stride, axis.dilation) == 1 && share_of_multiplications(axis) <= 0.75;
    tile_counts_[index] = pays ? output_combs(axis).count(axis.output) : axis.output;
    patch_counts_[index] = pays ? tap_combs(axis).count(axis.kernel) : axis.kernel;
    if (pays) {
      const bool is_across = across_ < 0;
      (is_across ? across_ : down_) = index;
      (is_across ? column_step_ : row_step_) = outputs * axis.dilation;
      for (size_t i = 0; i < input_offsets_.size(); ++i) {
        input_offsets_[i] += (is_across ? i % kTileInputs : i / kTileInputs) * input_spacing(axis) * inputs;
      }
    }
    inputs *= axis.input;
    outputs *= axis.output;
  }
  const int64_t triples = patch_counts_[window.rank - 1];
  if (across_ == window.rank - 1 && window.width().dilation == 1 &&
      first_tap_of(window.width(), triples - 1) == triples - 1) {
    adjacent_patches_ = triples;
  }
}

double WinogradTiling::multiplications() const {
  double share = 1;
  for (const int index : {down_, across_}) share *= index < 0 ? 1 : share_of_multiplications(window_.axes[index]);
  return share;
}

int64_t WinogradTiling::tiles() const {
  return std::accumulate(tile_counts_.begin(), tile_counts_.begin() + window_.rank, window_.batch, std::multiplies());
}

int64_t WinogradTiling::patches() const {
  return std::accumulate(patch_counts_.begin(), patch_counts_.begin() + window_.rank, int64_t{1}, std::multiplies());
}

WinogradTile WinogradTiling::tile(int64_t number) const {
  WinogradTile tile{.first = 0, .rows = 1};
  int64_t pixels = 1;
  for (int index = window_.rank - 1; index >= 0; --index) {
    const WindowAxis& axis = window_.axes[index];
    int64_t position = number % tile_counts_[index];
    number /= tile_counts_[index];
    if (transforms(index)) {
      position = output_combs(axis).start(position);
      int64_t& length = index == down_ ? tile.rows : tile.columns;
      for (length = kTileOutputs; position + (length - 1) * axis.dilation >= axis.output;) --length;
    }
    tile.position[index] = position;
    tile.first += position * pixels;
    pixels *= axis.output;
  }
  tile.image = number;
  tile.first += number * pixels;
  return tile;
}

WinogradPatch WinogradTiling::patch(int64_t number) const {
  WinogradPatch patch{};
  int64_t taps = 1;
  for (int index = window_.rank - 1; index >= 0; --index) {
    const WindowAxis& axis = window_.axes[index];
    const int64_t part = number % patch_counts_[index];
    number /= patch_counts_[index];
    patch.position[index] = transforms(index) ? first_tap_of(axis, part) : part;
    const int64_t first_own = transforms(index) ? tap_combs(axis).start(part) : part;
    for (int y = 0; y < kPatchTaps; ++y) {
      for (int x = 0; x < kPatchTaps; ++x) {
        const int64_t at = patch.position[index] + (index == down_ ? y : index == across_ ? x : 0) * axis.stride;
        int64_t& tap = patch.taps[y][x];
        tap = tap != kPadding && at >= first_own && at < axis.kernel ? tap + at * taps : kPadding;
      }
    }
    taps *= axis.kernel;
  }
  return patch;
}

bool WinogradTiling::is_clear_of_row_ends(const WinogradTile& tile) const {
  const WindowAxis& axis = window_.width();
  const int64_t first = axis.source(tile.position[window_.rank - 1], 0);
  return first >= 0 && first + adjacent_patches_ + (kTileInputs - 1) * axis.stride <= axis.input;
}

void WinogradTiling::sources(const WinogradTile& tile, const WinogradPatch& patch, Pixels<const float> input,
                             const float* padding, const float** addresses) const {
  int64_t corner = tile.image;
  unsigned rows = ~0U;
  unsigned columns = ~0U;
  for (int index = 0; index < window_.rank; ++index) {
    const WindowAxis& axis = window_.axes[index];
    const int64_t source = axis.source(tile.position[index], patch.position[index]);
    corner = corner * axis.input + source;
    if (transforms(index)) {
      (index == down_ ? rows : columns) &= inputs_inside(axis, source);
    } else if (!axis.contains(source)) {
      rows = 0;
    }
  }
  const int64_t* offsets = input_offsets_.data();
  for (int y = point_rows(); y > 0; --y, rows >>= 1, offsets += kTileInputs, addresses += kTileInputs) {
    const unsigned inside = rows & 1 ? columns : 0;
    if (inside == ~0U) {
      for (int x = 0; x < kTileInputs; ++x) addresses[x] = input[corner + offsets[x]];
    } else {
      for (int x = 0; x < kTileInputs; ++x) addresses[x] = inside >> x & 1 ? input[corner + offsets[x]] : padding;
    }
  }
}

}  // namespace tinfer::kernels
