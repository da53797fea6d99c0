#include "kernels/gemm_double.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm_double.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {
namespace {

constexpr hn::ScalableTag<double> kDoubleTag;
constexpr int64_t kDoubleLanes = hn::MaxLanes(kDoubleTag);
constexpr int kDoubleRows = 6;
constexpr int kDoubleVectors = kRegisters / 8;
constexpr int64_t kDoubleColumns = kDoubleVectors * kDoubleLanes;
/// A task's rows, over a block of the depth, stay in the second-level cache for the next task.
constexpr int64_t kDoubleBlockDepth = 256;
constexpr int64_t kDoubleBlockRows = 40 * kDoubleRows;

struct IndexRun {
  int64_t first;
  int64_t count;
};

/// Copies part of the right operand to rows of `kDoubleColumns`, padded with zeros.
void pack_double_panel(const DoubleGemm& problem, IndexRun depth, IndexRun columns, double* panel) {
  for (int64_t k = 0; k < depth.count; ++k, panel += kDoubleColumns) {
    const double* from =
        problem.b + (depth.first + k) * problem.b_depth_stride + columns.first * problem.b_column_stride;
    if (problem.b_column_stride == 1 && columns.count == kDoubleColumns) {
      hwy::CopyBytes<kDoubleColumns * sizeof(double)>(from, panel);
      continue;
    }
    for (int64_t i = 0; i < kDoubleColumns; ++i) panel[i] = i < columns.count ? from[i * problem.b_column_stride] : 0;
  }
}

template <int kRows>
void multiply_double_tile(const DoubleGemm& problem, int64_t first_row, IndexRun depth, IndexRun columns,
                          const double* panel) {
  hn::Vec<decltype(kDoubleTag)> sums[kRows * kDoubleVectors];
  TINFER_UNROLL
  for (auto& sum : sums) sum = hn::Zero(kDoubleTag);
  const double* a = problem.a + first_row * problem.depth + depth.first;
  for (int64_t k = 0; k < depth.count; ++k, panel += kDoubleColumns) {
    TINFER_UNROLL
    for (int i = 0; i < kRows * kDoubleVectors; ++i) {
      sums[i] = hn::MulAdd(hn::Set(kDoubleTag, a[i / kDoubleVectors * problem.depth + k]),
                           hn::LoadU(kDoubleTag, panel + i % kDoubleVectors * kDoubleLanes), sums[i]);
    }
  }
  HWY_ALIGN double tile[kRows * kDoubleColumns];
  TINFER_UNROLL
  for (int i = 0; i < kRows * kDoubleVectors; ++i) hn::Store(sums[i], kDoubleTag, tile + i * kDoubleLanes);
  for (int row = 0; row < kRows; ++row) {
    double* c = problem.c + (first_row + row) * problem.columns + columns.first;
    const double* part = tile + row * kDoubleColumns;
    for (int64_t i = 0; i < columns.count; ++i) c[i] = depth.first == 0 ? part[i] : c[i] + part[i];
  }
}

void multiply_double_block(const DoubleGemm& problem, IndexRun rows, IndexRun depth, IndexRun columns, double* panel) {
  pack_double_panel(problem, depth, columns, panel);
  const int64_t end = rows.first + rows.count;
  int64_t row = rows.first;
  for (; row + kDoubleRows <= end; row += kDoubleRows) {
    multiply_double_tile<kDoubleRows>(problem, row, depth, columns, panel);
  }
  for (; row + 2 <= end; row += 2) multiply_double_tile<2>(problem, row, depth, columns, panel);
  if (row < end) multiply_double_tile<1>(problem, row, depth, columns, panel);
}

}  // namespace

void gemm_double(const DoubleGemm& problem, ThreadPool& pool) {
  const int64_t panels = ceil_div(problem.columns, kDoubleColumns);
  const int64_t blocks = ceil_div(problem.rows, kDoubleBlockRows);
  // With no depth, one block still writes the zeros.
  for (int64_t k = 0; k < std::max<int64_t>(problem.depth, 1); k += kDoubleBlockDepth) {
    const IndexRun depth{k, std::min(kDoubleBlockDepth, problem.depth - k)};
    const int64_t cost = (std::min(problem.rows, kDoubleBlockRows) / 8 + 1) * depth.count * kDoubleColumns;
    pool.for_ranges(blocks * panels, cost, [&](int64_t begin, int64_t end, Scratch& scratch) HWY_ATTR {
      auto* panel = scratch.take<double>(depth.count * kDoubleColumns);
      for (int64_t task = begin; task < end; ++task) {
        const int64_t row = problem.rows * (task / panels) / blocks;
        const int64_t end_row = problem.rows * (task / panels + 1) / blocks;
        const int64_t column = task % panels * kDoubleColumns;
        multiply_double_block(problem, {row, end_row - row}, depth,
                              {column, std::min(kDoubleColumns, problem.columns - column)}, panel);
      }
    });
  }
}

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tinfer::kernels {

void gemm(const DoubleGemm& problem, ThreadPool& pool) { TINFER_DISPATCH(gemm_double)(problem, pool); }

}  // namespace tinfer::kernels
#endif
