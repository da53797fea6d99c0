// A depthwise convolution with the pointwise ones around it, whose wide images then never leave the cache.
#pragma once

#include <optional>

#include "kernels/convolution.hpp"

namespace tinfer::kernels {

/// The stages of a block on 2-D images. The pixels that pass between them are left unset.
struct SeparableBlock {
  std::optional<Convolution> expand;  ///< Pointwise, or a stem.
  Convolution depthwise;
  std::optional<Convolution> project;
  float* averages = nullptr;  ///< Optional: the mean pixel of each image that the depthwise stage makes.
};

/// Gives the same bits as the stages one after the other.
void convolve_separable(SeparableBlock block, ThreadPool& pool);

}  // namespace tinfer::kernels
