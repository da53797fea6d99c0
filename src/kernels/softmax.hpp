#pragma once

#include "core/thread_pool.hpp"
#include "kernels/axis.hpp"

namespace tinfer::kernels {

/// The softmax along the middle axis, or its logarithm. `y` may be `x`.
void softmax(ThreadPool& pool, const float* x, AxisView view, bool logarithm, float* y);
void softmax(ThreadPool& pool, const double* x, AxisView view, bool logarithm, double* y);

}  // namespace tinfer::kernels
