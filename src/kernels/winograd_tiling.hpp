// How a convolution of any kernel, stride and dilation is cut up for Winograd's F(4, 3).
//
// Along each of one or two transformed axes, the outputs are taken four at a time and the taps three at a time. The
// three taps are a stride apart and the four outputs a dilation apart, so that together they read six evenly spaced
// inputs. A patch is one such triple on each transformed axis and one tap on every other. The patches add up as
// channels do, so they lie one after the other in the depth of the products.
#pragma once

#include <array>

#include "kernels/window.hpp"

namespace tinfer::kernels {

inline constexpr int kTileOutputs = 4;
inline constexpr int kTileInputs = 6;
inline constexpr int kPatchTaps = 3;

using AxisPositions = std::array<int64_t, kMaxRank - 2>;

struct WinogradTile {
  int64_t image;
  AxisPositions position;  ///< Of its first output.
  int64_t first;           ///< The number of that pixel.
  int64_t rows;            ///< The edges of the image may cut it short.
  int64_t columns;
};

struct WinogradPatch {
  AxisPositions position;  ///< Of its first tap.
  /// The numbers of its taps, by row and column. Those outside the kernel, or left to another patch, are `kPadding`.
  std::array<std::array<int64_t, kPatchTaps>, kPatchTaps> taps;
};

class WinogradTiling {
 public:
  explicit WinogradTiling(const Window& window);

  /// The multiplications, as a share of those of the direct method. It depends only on the kernel and its spacing.
  double multiplications() const;

  /// The number of transformed axes. With one, a tile is a single row; with none, the method does not apply.
  int rank() const { return (down_ >= 0) + (across_ >= 0); }
  int point_rows() const { return down_ >= 0 ? kTileInputs : 1; }
  int points() const { return point_rows() * kTileInputs; }

  int64_t tiles() const;
  int64_t patches() const;
  WinogradTile tile(int64_t number) const;
  WinogradPatch patch(int64_t number) const;

  /// The output pixels from one row or column of a tile to the next.
  int64_t row_step() const { return row_step_; }
  int64_t column_step() const { return column_step_; }

  /// The input pixels from the first input of a patch to its last.
  int64_t input_reach() const { return input_offsets_.back(); }

  /// How many patches at a time start on adjacent pixels of a row.
  int64_t adjacent_patches() const { return adjacent_patches_; }
  /// Whether those patches of a tile stay within the row.
  bool is_clear_of_row_ends(const WinogradTile& tile) const;

  /// Writes the address of each input of a patch of a tile, or `padding`.
  void sources(const WinogradTile& tile, const WinogradPatch& patch, Pixels<const float> input, const float* padding,
               const float** addresses) const;

 private:
  bool transforms(int index) const { return index == down_ || index == across_; }

  const Window& window_;
  int down_ = -1;
  int across_ = -1;
  AxisPositions tile_counts_;
  AxisPositions patch_counts_;
  int64_t row_step_ = 0;
  int64_t column_step_ = 0;
  int64_t adjacent_patches_ = 1;
  std::array<int64_t, kTileInputs * kTileInputs> input_offsets_{};  ///< In pixels.
};

}  // namespace tinfer::kernels
