// The commonest depthwise convolution, which `depthwise_pixels` hands over.
#pragma once

#include "kernels/convolution.hpp"

namespace tinfer::kernels {

bool suits_depthwise_3x3(const Convolution& conv);

/// Computes the output rows from `begin` up to `end`.
void depthwise_3x3_rows(const Convolution& conv, int64_t begin, int64_t end);

}  // namespace tinfer::kernels
