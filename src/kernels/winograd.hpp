// 3x3 convolution by Winograd's F(4x4, 3x3), which takes 36 multiplications for 16 outputs instead of 144.
#pragma once

#include "kernels/convolution.hpp"

namespace tinfer::kernels {

/// Whether the method applies, and is expected to be faster than the direct one.
bool suits_winograd(const Convolution& conv);

/// Reads the same packed weights as the direct method, by which it computes again any tile that loses accuracy or
/// meets NaN or infinity.
void convolve_by_winograd(const Convolution& conv, ThreadPool& pool);

}  // namespace tinfer::kernels
