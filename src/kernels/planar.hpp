// Convolutions that read channels-first images, where a transposition would cost as much as they do.
#pragma once

#include "kernels/convolution.hpp"

namespace tinfer::kernels {

/// Whether a stem can have this stride along its rows.
constexpr bool is_stem_stride(int64_t stride) { return stride == 1 || stride == 2 || stride == 4; }

/// For a filter that `reads_planes`, which `pack_filter` and `convolve` hand over.
/// The planes that a stem multiplies. In bfloat16 each holds two of the input's.
inline int64_t stem_planes(const Filter& filter) { return filter.bf16 ? (filter.inputs + 1) / 2 : filter.inputs; }

void pack_stem(const Filter& filter, const float* weights, const float* scale, float* packed);
void convolve_stem(const Convolution& conv, ThreadPool& pool);
void convolve_stem_rows(const Convolution& conv, int64_t begin, int64_t end, Scratch& scratch);

/// A depthwise convolution, of one channel a group and with no residual, whose input and output are channels-first.
/// It has one or two axes, and no stride along its rows.
void depthwise_planes(const Convolution& conv, ThreadPool& pool);

}  // namespace tinfer::kernels
