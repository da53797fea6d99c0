// Reductions over any axes. Long sums are added up as trees whose form depends on the shape alone, so that they are
// accurate and have the same bits on any number of threads.
#pragma once

#include <bitset>
#include <cstdint>

#include "kernels/axis.hpp"
#include "tinfer/op/thread_pool.hpp"
#include "tinfer/tensor.hpp"

namespace tinfer::kernels {

enum class Reduction : uint8_t { sum, mean, product, min, max, l1, l2, sum_square, log_sum, log_sum_exp };

using AxisSet = std::bitset<kMaxRank>;

/// For any number type, and bool. `y` has the dtype of `x` and an element for each position on the other axes.
/// Minima and maxima keep NaN.
void reduce(ThreadPool& pool, Reduction reduction, const Tensor& x, AxisSet axes, Tensor& y);

/// The position along an axis, which is not empty, of the first (or last) minimum or maximum. NaN counts as both.
void find_extremes(ThreadPool& pool, Reduction min_or_max, bool last, const Tensor& x, AxisView view, int64_t* y);

}  // namespace tinfer::kernels
