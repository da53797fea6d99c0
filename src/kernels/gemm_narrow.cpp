// Each column takes two neighbouring lanes, for the even and the odd steps of the depth, which are added at the end.
// One load then broadcasts two elements of the left operand, and 24 columns fill exactly three vectors of 16 lanes.
#include "kernels/gemm_narrow.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm_narrow.cpp"
#include <hwy/foreach_target.h>  // Before any -inl.hpp header.

#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {
#if HWY_TARGET <= HWY_AVX3
namespace {

constexpr int64_t kNarrowColumns = kLanes / 2;

/// Writes a row of `vectors` vectors for each two rows of the weights.
void interleave_rows(const PackedMatrix& b, int64_t vectors, float* to) {
  const int64_t width = round_up(b.columns, kLanes);
  for (const float* row = b.data; row < b.data + b.depth * width;
       row += 2 * width, to += 2 * kNarrowColumns * vectors) {
    for (int64_t i = 0; i < width; i += kLanes) {
      hn::StoreInterleaved2(load(row + i), load(row + width + i), kFloatTag, to + 2 * i);
    }
  }
}

HWY_INLINE Vector broadcast_pair(const float* from) {
  double pair;
  std::memcpy(&pair, from, sizeof(pair));
  return hn::BitCast(kFloatTag, hn::Set(hn::Repartition<double, Floats>(), pair));
}

template <int kRows, int kVectors>
HWY_INLINE void finish_narrow_tile(const Gemm& problem, int64_t first, Vector (&sums)[kRows][kVectors]) {
  const Epilogue& epilogue = problem.epilogue;
  TINFER_UNROLL
  for (int i = 0; i < kVectors; i += 2) {
    const int64_t column = i * kNarrowColumns;
    const int64_t lanes = std::min(kLanes, problem.b.columns - column);
    const Vector bias = epilogue.bias ? load(epilogue.bias + column, lanes) : zeros();
    Vector results[kRows];
    TINFER_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const Vector high = sums[row][std::min(i + 1, kVectors - 1)];
      results[row] =
          hn::ConcatEven(kFloatTag, high, sums[row][i]) + hn::ConcatOdd(kFloatTag, high, sums[row][i]) + bias;
    }
    if (const float* residual = epilogue.residual) {
      TINFER_UNROLL
      for (int row = 0; row < kRows; ++row) {
        results[row] += load(residual + (first + row) * epilogue.residual_stride + column, lanes);
      }
    }
    float* c = problem.c + first * problem.c_stride + column;
    TINFER_UNROLL
    for (int row = 0; row < kRows; ++row) store(results[row], c + row * problem.c_stride, lanes);
  }
}

/// Computes as many whole tiles as there are from row `first` on, and returns the row after them.
template <int kRows, int kVectors>
HWY_NOINLINE int64_t multiply_narrow_tiles(const Gemm problem, const float* weights, int64_t first) {
  for (; first + kRows <= problem.rows; first += kRows) {
    Vector sums[kRows][kVectors];
    const float* a[kRows];
    TINFER_UNROLL
    for (int row = 0; row < kRows; ++row) {
      a[row] = problem.a.data + (first + row) * problem.a.stride + problem.b.depth;
      TINFER_UNROLL
      for (Vector& sum : sums[row]) sum = zeros();
    }
    const float* b = weights;
    const float* upcoming = a[kRows - 1];
    for (int64_t k = -problem.b.depth; k != 0; k += 2, b += kVectors * kLanes, upcoming += 2 * kRows) {
      __builtin_prefetch(upcoming);
      TINFER_UNROLL
      for (int row = 0; row < kRows; ++row) {
        const Vector pair = broadcast_pair(a[row] + k);
        TINFER_UNROLL
        for (int i = 0; i < kVectors; ++i) sums[row][i] = hn::MulAdd(pair, load(b + i * kLanes), sums[row][i]);
      }
    }
    finish_narrow_tile(problem, first, sums);
  }
  return first;
}

template <int kRows, int kVectors>
void multiply_narrow(const Gemm& problem, const float* weights) {
  multiply_narrow_tiles<1, kVectors>(problem, weights, multiply_narrow_tiles<kRows, kVectors>(problem, weights, 0));
}

}  // namespace

void gemm_narrow(const Gemm& problem, Scratch& scratch) {
  constexpr std::array kByVectors{multiply_narrow<8, 1>, multiply_narrow<8, 2>, multiply_narrow<7, 3>,
                                  multiply_narrow<4, 5>};
  const Scratch::Frame frame(scratch);
  const int64_t vectors = ceil_div(problem.b.columns, kNarrowColumns);
  auto* weights = scratch.take<float>((problem.b.depth / 2 * vectors + 1) * kLanes);
  interleave_rows(problem.b, vectors, weights);
  kByVectors[std::min<int64_t>(vectors, 4) - 1](problem, weights);
  activate_rows(problem.epilogue.activation, problem.c, problem.rows, problem.b.columns, problem.c_stride);
}

#else

/// Shorter vectors are seldom left half idle.
void gemm_narrow(const Gemm& problem, Scratch&) { kernels::gemm(problem); }

#endif
}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tinfer::kernels {

bool suits_narrow_gemm(int64_t depth, int64_t columns) {
  const bool is_narrow = columns <= 24 || (columns > 32 && columns <= 40);
  return active_target == Target::avx512 && is_narrow && depth % 2 == 0 && depth >= 16 && depth <= 512;
}

void gemm_narrow(const Gemm& problem, Scratch& scratch) { TINFER_DISPATCH(gemm_narrow)(problem, scratch); }

}  // namespace tinfer::kernels
#endif
