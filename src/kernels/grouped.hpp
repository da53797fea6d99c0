// Convolution in groups of a few dozen channels at most, which `convolve` hands over.
#pragma once

#include "kernels/convolution.hpp"

namespace tinfer::kernels {

/// Whether this kernel can compute the convolution, and is faster than both the GEMM and Winograd's method.
bool has_narrow_groups(const Convolution& conv);

/// Computes the output rows from `begin` up to `end`, from weights that are packed for the GEMM.
void convolve_grouped_rows(const Convolution& conv, int64_t begin, int64_t end, Scratch& scratch);
void convolve_grouped(const Convolution& conv, ThreadPool& pool);

}  // namespace tinfer::kernels
