// Convolution by Winograd's F(4, 3) along one or two axes. A 3x3 kernel takes 36 multiplications for 16 outputs
// instead of 144.
#pragma once

#include "kernels/convolution.hpp"

namespace tinfer::kernels {

/// Whether the method saves enough on a kernel of these sizes, strides and dilations to be considered in a run.
bool may_suit_winograd(const Window& window);

/// Whether the method applies, and is expected to be faster than the direct one.
bool suits_winograd(const Convolution& conv);

/// Reads the same packed weights as the direct method, by which it computes again any tile that loses accuracy or
/// meets NaN or infinity.
void convolve_by_winograd(const Convolution& conv, ThreadPool& pool);

}  // namespace tinfer::kernels
