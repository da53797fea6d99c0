// Some rows of an image of bytes with their padding, so that a window over them needs no test of its position.
#pragma once

#include <optional>

#include "kernels/window.hpp"

namespace tinfer::kernels {

/// A batch of channels-last images of 8-bit codes, or of three planes each.
struct CodeImage {
  static constexpr int64_t kPlanes = 3;

  const uint8_t* data;
  int64_t channels;
  bool is_planar = false;
  bool is_signed;
  int32_t zero;  ///< The code of the padding.

  int32_t unsigned_zero() const { return zero + (is_signed ? 128 : 0); }
};

/// Consecutive output positions along the first spatial axis of one image.
struct BandRange {
  int64_t image;
  int64_t first;
  int64_t count;
};

/// The unsigned channels-last pixels under the windows of a range. Signed codes gain 128.
class CodeBand {
 public:
  /// A kernel may read as far as if the range had `spare` more positions, and then one cache line further. If `spare`
  /// is absent it reads only what is under the windows, and the band is the image itself where that will do.
  CodeBand(const Window& window, const CodeImage& image, BandRange range, std::optional<int64_t> spare,
           Scratch& scratch);

  /// The first tap of the first window.
  const uint8_t* data() const { return data_; }
  /// The bytes between neighbours along an axis.
  int64_t step(int axis) const { return steps_[axis]; }

  /// The distance from `data` of the window of each output pixel.
  const int64_t* window_starts(Scratch& scratch) const;
  /// The distance from a window's start of each tap of its first `axes` axes.
  const int64_t* tap_offsets(int axes, Scratch& scratch) const;

 private:
  void set_steps(bool padded);
  /// Writes `length` positions of an axis from `first` on, within the input's block numbered `outer`.
  void copy_axis(int axis, int64_t outer, int64_t first, int64_t length, uint8_t* to) const;
  void copy_pixels(int64_t first, int64_t count, uint8_t* to) const;

  const Window& window_;
  const CodeImage& image_;
  BandRange range_;
  std::array<int64_t, kMaxRank> steps_{};
  const uint8_t* data_;
};

}  // namespace tinfer::kernels
