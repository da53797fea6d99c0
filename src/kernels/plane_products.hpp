// Convolution from a channels-first image to another, as the weights times a matrix with a column for each pixel.
#pragma once

#include "kernels/convolution.hpp"

namespace tinfer::kernels {

/// For a filter that is `on_planes`.
void pack_for_planes(const Filter& filter, const float* weights, const float* scale, float* packed);
void convolve_planes(const Convolution& conv, ThreadPool& pool);

}  // namespace tinfer::kernels
