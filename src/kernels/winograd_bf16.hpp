// Winograd's F(2, 3) on both axes of a 3x3 convolution, with its products in bfloat16: 16 for four pixels, not 36.
//
// The larger tiles of winograd.hpp would magnify the rounding of the operands several times. These also read nothing
// outside an output's own window, so a huge value or a NaN spoils no neighbour, and there is nothing to check.
#pragma once

#include "kernels/convolution.hpp"

namespace tinfer::kernels {

inline constexpr int kSmallTilePoints = 16;

/// For a 3x3 kernel with no stride or dilation.
bool suits_small_tiles(const Filter& filter);

/// These serve a filter that has `small_tiles`, as their namesakes in convolution.hpp do any other.
int64_t small_tiles_size(const Filter& filter);
void pack_for_small_tiles(const Filter& filter, const float* weights, const float* scale, float* packed,
                          ThreadPool& pool);
void convolve_by_small_tiles(const Convolution& conv, ThreadPool& pool);

}  // namespace tinfer::kernels
