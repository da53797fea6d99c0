// The float64 matrix product. An element of the result has the same bits on any number of threads.
#pragma once

#include <cstdint>

#include "tinfer/op/thread_pool.hpp"

namespace tinfer::kernels {

/// `c = a * b`, where `a` and `c` are dense and row-major.
struct DoubleGemm {
  int64_t rows;
  int64_t depth;
  int64_t columns;
  const double* a;
  const double* b;
  int64_t b_depth_stride;
  int64_t b_column_stride;
  double* c;
};

void gemm(const DoubleGemm& problem, ThreadPool& pool);

}  // namespace tinfer::kernels
