// A GEMM for results of so few columns that they would leave half a vector idle, or need a load for each product.
#pragma once

#include "kernels/gemm.hpp"

namespace tinfer::kernels {

/// Whether it is the faster for an unpaired right operand of this size, given many rows.
bool suits_narrow_gemm(int64_t depth, int64_t columns);

/// On the calling thread, for a left operand with no table. Its sums are in another order than those of `gemm`.
void gemm_narrow(const Gemm& problem, Scratch& scratch);

}  // namespace tinfer::kernels
