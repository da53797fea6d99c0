// The commonest depthwise convolutions, 3x3 and 5x5, which `depthwise_pixels` hands over.
#pragma once

#include "kernels/convolution.hpp"

namespace tinfer::kernels {

bool suits_sliding_depthwise(const Convolution& conv);

/// Computes the output rows from `begin` up to `end`.
void slide_depthwise(const Convolution& conv, int64_t begin, int64_t end, bool gives_bf16 = false);

}  // namespace tinfer::kernels
