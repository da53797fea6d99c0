// The depthwise case of integer_convolution.hpp.
#pragma once

#include "kernels/integer_convolution.hpp"

namespace tinfer::kernels {

/// A band is best a multiple of this many rows.
inline constexpr int64_t kDepthwiseRowsAtOnce = 4;

int64_t packed_depthwise_bytes(const ByteFilter& filter);
void pack_depthwise_bytes(const ByteFilter& filter, const uint8_t* weights, const int32_t* zeros, uint8_t* packed);

/// Of `results`, only the output and the epilogue count. It has a row for each pixel of the range.
void convolve_band_depthwise(const IntegerConvolution& conv, BandRange range, const IntegerGemm& results,
                             Scratch& scratch);

}  // namespace tinfer::kernels
