// Moving and resizing the bytes of uint8[H,W,C] images, with C of 1 or 3.
#pragma once

#include "tinfer/image.hpp"

namespace tinfer {

/// Undoes an EXIF orientation, from 1 to 8.
Tensor turn_upright(const Tensor& image, int orientation);

/// The central `crop` of the image at the size `resized`, with the bytes that Pillow's bilinear filter gives.
/// Only what the crop keeps is computed, and what it has beyond the image is black.
Tensor resize_and_crop(const Tensor& image, ImageSize resized, ImageSize crop);

}  // namespace tinfer
