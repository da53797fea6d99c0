// Convolution with 1, 2, 4 or 8 channels in each group, which `convolve` hands over.
#pragma once

#include "kernels/convolution.hpp"

namespace tinfer::kernels {

void pack_depthwise(const Filter& filter, const float* weights, const float* scale, float* packed);

void depthwise(const Convolution& conv, ThreadPool& pool);
void depthwise_pixels(const Convolution& conv, int64_t begin, int64_t end, Scratch& scratch);

/// Writes the mean pixel of each output image, from the `row_sums` that a convolution has left.
void average_row_sums(const Convolution& conv, float* averages);

}  // namespace tinfer::kernels
