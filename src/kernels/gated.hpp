#pragma once

#include "kernels/convolution.hpp"

namespace tinfer::kernels {

/// A pointwise convolution of one group, whose input channels are first multiplied by `gates`: a row for each image.
void convolve_gated(const Convolution& conv, const float* gates, ThreadPool& pool);

}  // namespace tinfer::kernels
