// The computation behind Resize, once the sizes are settled.
#pragma once

#include <cstdint>
#include <span>

#include "tinfer/op/attributes.hpp"
#include "tinfer/op/thread_pool.hpp"

namespace tinfer {

struct ResampledAxis {
  int axis = 0;
  int64_t input = 0;
  int64_t output = 0;
  double extent = 0;  ///< The output's size before it was made whole.
  double start = 0;   ///< With `end`, the part of the input that a crop covers.
  double end = 1;

  double scale() const { return extent / static_cast<double>(input); }
  bool is_identity() const { return input == output && scale() == 1 && start == 0 && end == 1; }
};

struct Resampling {
  enum class Mode : uint8_t { nearest, linear, cubic };
  enum class Mapping : uint8_t { half_pixel, symmetric, pytorch, align_corners, asymmetric, crop, pixel_centres };
  enum class Rounding : uint8_t { half_down, half_up, floor, ceil, floor_unless_shrinking };

  Mode mode;
  Mapping mapping;
  Rounding rounding;
  bool antialias;
  bool exclude_outside;
  /// As in TensorFlow: coordinates are products in float32, and for a cubic they are rounded to 1024ths.
  bool coarse_coordinates;
  float cubic_coefficient;
  float extrapolation;

  static Resampling read(const Attributes& attributes);

  /// Fills `y` from `x`, which is not empty. They differ only along `axes`, which this may reorder.
  void apply(const Tensor& x, std::span<ResampledAxis> axes, Tensor& y, ThreadPool& pool) const;
};

}  // namespace tinfer
