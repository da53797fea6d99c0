#pragma once

#include "kernels/axis.hpp"
#include "tinfer/op/thread_pool.hpp"

namespace tinfer::kernels {

/// The softmax along the middle axis, or its logarithm. `y` may be `x`.
void softmax(ThreadPool& pool, const float* x, AxisView view, bool logarithm, float* y);
void softmax(ThreadPool& pool, const double* x, AxisView view, bool logarithm, double* y);

}  // namespace tinfer::kernels
