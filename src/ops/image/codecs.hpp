// The one image decoder, behind both ImageDecoder and `load_image`.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "tinfer/tensor.hpp"

namespace tinfer {

/// A header that declares more is refused before anything is allocated.
inline constexpr int64_t kMaxImageSide = int64_t{1} << 20;

struct DecodedImage {
  Tensor pixels;     ///< uint8[H,W,C] as stored, with C of 1 or 3 and without alpha.
  std::string exif;  ///< Empty, or from its "Exif" marker on.
};

bool is_png_or_jpeg(std::string_view bytes);

/// PNG goes to libpng, JPEG to libjpeg, and the rest to Leptonica. Throws if the bytes are not a whole image.
DecodedImage decode_pixels(std::string_view bytes);

/// EXIF's number for the way that the image is stored, from 1 (upright, and the default) to 8.
int exif_orientation(const std::string& exif);

/// The image in grey (1) or in colour (3).
Tensor with_channels(const Tensor& image, int64_t channels);

/// Throws past either limit.
void check_image_size(int64_t height, int64_t width);

}  // namespace tinfer
