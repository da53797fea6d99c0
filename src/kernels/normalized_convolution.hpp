// A pointwise convolution that normalises its input as it reads it, so that the normalised image is never stored.
#pragma once

#include <span>

#include "kernels/convolution.hpp"

namespace tinfer::kernels {

/// The image `activation((x - centre) * scale + shift)`, where `x` has the channels of each part in turn.
struct NormalizedImage {
  std::span<const Pixels<const float>> parts;  ///< Each has as many channels as its stride.
  const float* centre;
  const float* scale;
  const float* shift;
  Activation activation;
  const Window* averaged = nullptr;  ///< Optional: windows, with no padding, whose means are then taken.
};

/// `image` takes the place of the convolution's input.
void convolve_normalized(const Convolution& conv, const NormalizedImage& image, ThreadPool& pool);

}  // namespace tinfer::kernels
