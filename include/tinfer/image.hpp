// Images as inputs: decoding, and the steps from pixels to the tensor that a model takes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tinfer/model.hpp"
#include "tinfer/tensor.hpp"

namespace tinfer {

/// Whether the file starts as a PNG or a JPEG does.
TINFER_API bool is_image_file(const std::string& path);

/// A PNG or JPEG file as uint8[H,W,C], turned upright as its EXIF orientation says. C is 1 for a grey image and 3
/// (RGB) for any other: alpha is dropped. Any number of threads may call it at once.
TINFER_API Tensor load_image(const std::string& path);
TINFER_API Tensor decode_image(std::span<const std::byte> bytes);

struct ImageSize {
  int64_t height = 0;
  int64_t width = 0;

  bool operator==(const ImageSize&) const = default;
};

/// The steps from an image to a model's input, in the order of the fields. They give what torchvision's Resize,
/// CenterCrop, ToTensor and Normalize give on a Pillow image. By default, there is only a cast to float32 CHW.
struct TINFER_API Preprocessing {
  /// 1 or 3, to convert between grey and colour; 0 keeps the image's own.
  int64_t channels = 0;
  /// Resizes, with antialiased bilinear weights, so that the shorter side has this length...
  std::optional<int64_t> shorter_side;
  /// ...or to exactly this size.
  std::optional<ImageSize> resize;
  /// Keeps the centre. A smaller image is padded with black.
  std::optional<ImageSize> crop;
  /// Puts blue first. `mean` and `deviation` are in the order that results.
  bool bgr = false;
  /// Each byte becomes `(byte * scale - mean) / deviation`, with one mean and deviation or one for each channel.
  double scale = 1;
  std::vector<float> mean{0};
  std::vector<float> deviation{1};
  /// HWC in place of CHW.
  bool channels_last = false;
  /// An integer type must hold each value exactly, unless there is a `quantization`.
  DType dtype = DType::float32;
  /// Each value becomes the nearest integer code, where `value = (code - zero_point) * scale`.
  struct Quantization {
    float scale = 1;
    float zero_point = 0;
  };
  std::optional<Quantization> quantization;

  /// The shorter side to 256, the central 224 by 224, and ImageNet's mean and deviation on values from 0 to 1.
  static Preprocessing imagenet();

  /// These steps with the layout, channels and dtype of a model's input. If the input has a fixed size and no step
  /// gives a size, images are resized to it; after `shorter_side` alone, they are cropped to it.
  Preprocessing fitted_to(const ValueInfo& input) const;
  /// The same, and with the quantisation that a TFLite model states for the input at this position.
  Preprocessing fitted_to(const Model& model, size_t input = 0) const;

  /// The shape, CHW or HWC, that an image of shape HWC gets.
  Shape shape_for(const Shape& image) const;

  /// The result for one uint8[H,W,C] image, without a batch axis.
  Tensor apply(const Tensor& image) const;

  /// The same, into `batch[index]`. The batch has rank 4, this `dtype`, and items of the shape that results.
  void apply(const Tensor& image, Tensor& batch, int64_t index) const;
};

}  // namespace tinfer
