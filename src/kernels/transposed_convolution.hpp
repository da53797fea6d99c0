// Float32 transposed convolution of channels-last images.
//
// The output pixels whose positions agree modulo the stride, a phase, all meet the same taps. Each phase is therefore
// an ordinary convolution of stride 1 by a part of the filter, and no product with an inserted zero is computed.
#pragma once

#include "kernels/convolution.hpp"

namespace tinfer::kernels {

// Each window here is that of the convolution being transposed: it slides over the result, so its `input` sizes are
// those of the result. Packing reads only its kernel, strides and dilations.

int64_t transposed_filter_size(const Window& window, const Filter& filter);

/// Packs weights of shape [groups * inputs, outputs, taps], each output channel times its `scale` if there is one.
void pack_transposed_filter(const Window& window, const Filter& filter, const float* weights, const float* scale,
                            float* packed, ThreadPool& pool);

/// The output must be dense, and there must be no residual.
void convolve_transposed(const Convolution& conv, ThreadPool& pool);

}  // namespace tinfer::kernels
