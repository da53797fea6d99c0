// Seeded augmentations of NCHW batches:
//
//     const tinfer::Tensor changed = tinfer::augment(batch, {.flip = true, .crop = 4, .cutout = 8, .seed = 1});
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "tinfer/tensor.hpp"

namespace tinfer {

/// What to do to each sample, in the order of the fields. The shape is kept.
struct Augmentation {
  /// Mirrors it left to right, half of the time.
  bool flip = false;
  /// Pads each side by reflecting this many pixels, and takes a window of the old size. Less than the height and width.
  int64_t crop = 0;
  /// Sets a square with this side to zero, in all channels. It lies wholly inside the image.
  int64_t cutout = 0;
  uint64_t seed = 0;
};

/// The random choices for one sample. Those of an augmentation that is off are 0.
struct AugmentationDraw {
  bool flip = false;
  int64_t crop_top = 0;  ///< The window's corner in the padded image: from 0 to twice the padding.
  int64_t crop_left = 0;
  int64_t cutout_top = 0;  ///< The square's corner: from 0 to the image's size less the square's.
  int64_t cutout_left = 0;
};

/// The choices for a batch of this shape whose samples are numbered from `first_index`. Those of a sample depend on the
/// seed and its number, and not on the batch, the platform or which other augmentations are on.
TINFER_API std::vector<AugmentationDraw> draw_augmentations(const Shape& shape, const Augmentation& augmentation,
                                                            uint64_t first_index = 0);

/// A changed copy of `batch`, which holds numbers of any type, with the given choices for each sample.
TINFER_API Tensor augment(const Tensor& batch, const Augmentation& augmentation,
                          std::span<const AugmentationDraw> draws);

/// The same, with the choices of `draw_augmentations`.
TINFER_API Tensor augment(const Tensor& batch, const Augmentation& augmentation, uint64_t first_index = 0);

}  // namespace tinfer
