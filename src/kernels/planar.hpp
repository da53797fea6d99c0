// Convolutions that read channels-first images, where a transposition would cost as much as they do.
#pragma once

#include "kernels/convolution.hpp"

namespace tinfer::kernels {

/// Whether a stem can have this stride along its rows.
constexpr bool is_stem_stride(int64_t stride) { return stride == 1 || stride == 2 || stride == 4; }

/// In bfloat16, planes are multiplied in pairs. A third has no partner, so a large filter pairs up its taps instead.
inline bool stem_links_taps(const Filter& filter) {
  return filter.bf16 && filter.inputs == 3 && filter.taps >= 25 && filter.outputs >= 32;
}

/// The products, of floats or of pairs, in each output of a stem.
inline int64_t stem_steps(const Filter& filter) {
  if (stem_links_taps(filter)) return filter.taps + (filter.taps + 1) / 2;
  return (filter.bf16 ? (filter.inputs + 1) / 2 : filter.inputs) * filter.taps;
}

/// For a filter that `reads_planes`, which `pack_filter` and `convolve` hand over.
void pack_stem(const Filter& filter, const float* weights, const float* scale, float* packed);
void convolve_stem(const Convolution& conv, ThreadPool& pool);
void convolve_stem_rows(const Convolution& conv, int64_t begin, int64_t end, Scratch& scratch);

/// A depthwise convolution, of one channel a group and with no residual, whose input and output are channels-first.
/// It has one or two axes, and no stride along its rows.
void depthwise_planes(const Convolution& conv, ThreadPool& pool);

}  // namespace tinfer::kernels
