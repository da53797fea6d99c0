// Winograd's F(4, 4) for a long kernel on a long signal, as in a vocoder.
//
// Outputs and taps are both taken four at a time, so each transformed tile of the input serves every quadruple of taps.
// What is left at each of the seven points is a short convolution over tiles: a GEMM whose rows overlap.
#pragma once

#include "kernels/convolution.hpp"

namespace tinfer::kernels {

/// Whether the kernel is one for this method, whatever the size of the signal.
bool may_suit_winograd_line(const Window& window);

bool suits_winograd_line(const Convolution& convolution);

void convolve_by_winograd_line(const Convolution& convolution, ThreadPool& pool);

}  // namespace tinfer::kernels
