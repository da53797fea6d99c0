#include "kernels/fold.hpp"

#include <cmath>
#include <numeric>

#include "core/vectorized.hpp"
#include "kernels/wrapping.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/fold.cpp"
#include <hwy/foreach_target.h>  // Before any -inl.hpp header.

#include "kernels/math-inl.hpp"
#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {
namespace {

template <Fold kKind>
struct VectorFold {
  static constexpr float kIdentity = kKind == Fold::min   ? INFINITY
                                     : kKind == Fold::max ? -INFINITY
                                                          : kKind == Fold::product;

  static HWY_INLINE Vector merge(Vector a, Vector b) {
    if constexpr (kKind == Fold::min) return minimum(a, b);
    if constexpr (kKind == Fold::max) return maximum(a, b);
    return kKind == Fold::product ? a * b : a + b;
  }

  template <class Lanes = AllLanes>
  static HWY_INLINE Vector term(const float* x, Lanes lanes = {}) {
    const Vector v = first_lanes(load(x, lanes), lanes, broadcast(kIdentity));
    return kKind == Fold::sum_of_sizes ? hn::Abs(v) : kKind == Fold::sum_of_squares ? v * v : v;
  }

  /// Four terms that are `step` elements apart. Merging them first keeps the chain through the total short.
  template <class Lanes = AllLanes>
  static HWY_INLINE Vector four_terms(const float* x, int64_t step, Lanes lanes = {}) {
    return merge(merge(term(x, lanes), term(x + step, lanes)),
                 merge(term(x + 2 * step, lanes), term(x + 3 * step, lanes)));
  }

  static HWY_INLINE float merge_lanes(Vector v) {
    if constexpr (kKind == Fold::min || kKind == Fold::max) {
      if (!hn::AllFalse(kFloatTag, hn::IsNaN(v))) return NAN;
      return kKind == Fold::max ? max_of_lanes(v) : -max_of_lanes(hn::Neg(v));
    } else if constexpr (kKind == Fold::product) {
      float lanes[kLanes];
      store(v, lanes);
      for (int64_t lane = 1; lane < kLanes; ++lane) lanes[0] *= lanes[lane];
      return lanes[0];
    } else {
      return sum_of_lanes(v);
    }
  }

  static HWY_INLINE float row(const float* x, int64_t count) {
    Vector total = broadcast(kIdentity);
    for (; count >= 4 * kLanes; count -= 4 * kLanes, x += 4 * kLanes) total = merge(total, four_terms(x, kLanes));
    for_each_vector(count, [&](int64_t i, auto lanes) HWY_ATTR { total = merge(total, term(x + i, lanes)); });
    return merge_lanes(total);
  }

  /// The totals stay in the cache while the rows stream by in order.
  static HWY_INLINE void columns(const FoldBlock& block, const float* x, float* y) {
    const int64_t stride = block.stride;
    for_each_vector(block.columns, [=](int64_t i, auto lanes) HWY_ATTR { store(term(x + i, lanes), y + i, lanes); });
    for (int64_t done = 1; done < block.rows;) {
      const bool four = done + 4 <= block.rows;
      const float* next = x + done * stride;
      for_each_vector(block.columns, [=](int64_t i, auto lanes) HWY_ATTR {
        const Vector terms = four ? four_terms(next + i, stride, lanes) : term(next + i, lanes);
        store(merge(load(y + i, lanes), terms), y + i, lanes);
      });
      done += four ? 4 : 1;
    }
  }

  static void run(const FoldBlock& block, const float* x, float* y) {
    if (block.down) return columns(block, x, y);
    for (int64_t i = 0; i < block.rows; ++i) y[i] = row(x + i * block.stride, block.columns);
  }
};

}  // namespace

void fold_floats(Fold kind, const FoldBlock& block, const float* x, float* y) {
  // clang-format off
  switch (kind) {
    case Fold::sum:            return VectorFold<Fold::sum>::run(block, x, y);
    case Fold::sum_of_sizes:   return VectorFold<Fold::sum_of_sizes>::run(block, x, y);
    case Fold::sum_of_squares: return VectorFold<Fold::sum_of_squares>::run(block, x, y);
    case Fold::product:        return VectorFold<Fold::product>::run(block, x, y);
    case Fold::min:            return VectorFold<Fold::min>::run(block, x, y);
    case Fold::max:            return VectorFold<Fold::max>::run(block, x, y);
  }
  // clang-format on
}

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tinfer::kernels {
namespace {

/// A long row is folded in lanes, which the compiler can make vectors of.
template <class T, class Term, class Merge>
T fold_row(const T* x, int64_t count, Term term, Merge merge) {
  constexpr int64_t kWidth = 16;
  constexpr int64_t kStep = 2 * kWidth;
  T total = term(x[0]);
  int64_t done = 1;
  if (count >= kStep) {
    done = count / kStep * kStep;
    total = vectorized([=] {
      const auto two_terms = [=](int64_t i) { return merge(term(x[i]), term(x[i + kWidth])); };
      T lanes[kWidth];
      for (int64_t i = 0; i < kWidth; ++i) lanes[i] = two_terms(i);
      for (int64_t first = kStep; first < done; first += kStep) {
        for (int64_t i = 0; i < kWidth; ++i) lanes[i] = merge(lanes[i], two_terms(first + i));
      }
      for (int64_t i = 0; i < kWidth / 2; ++i) lanes[i] = merge(lanes[i], lanes[kWidth / 2 + i]);
      for (int64_t i = 0; i < kWidth / 4; ++i) lanes[i] = merge(lanes[i], lanes[kWidth / 4 + i]);
      return std::accumulate(lanes + 1, lanes + kWidth / 4, lanes[0], merge);
    });
  }
  for (; done < count; ++done) total = merge(total, term(x[done]));
  return total;
}

template <class T, class Term, class Merge>
void fold_scalars(const FoldBlock block, const T* x, T* y, Term term, Merge merge) {
  for (int64_t row = 0; row < block.rows; ++row, x += block.stride) {
    if (block.down) {
      for (int64_t i = 0; i < block.columns; ++i) y[i] = row == 0 ? term(x[i]) : merge(y[i], term(x[i]));
    } else {
      y[row] = fold_row(x, block.columns, term, merge);
    }
  }
}

template <class T>
void fold_plainly(Fold kind, const FoldBlock& block, const T* x, T* y) {
  const auto same = [](T value) { return value; };
  const auto square = [](T value) { return wrapping_mul(value, value); };
  // clang-format off
  switch (kind) {
    case Fold::sum:            return fold_scalars(block, x, y, same, wrapping_add);
    case Fold::sum_of_sizes:   return fold_scalars(block, x, y, wrapping_abs, wrapping_add);
    case Fold::sum_of_squares: return fold_scalars(block, x, y, square, wrapping_add);
    case Fold::product:        return fold_scalars(block, x, y, same, wrapping_mul);
    case Fold::min:            return fold_scalars(block, x, y, same, min_or_nan);
    case Fold::max:            return fold_scalars(block, x, y, same, max_or_nan);
  }
  // clang-format on
}

}  // namespace

template <class T>
void fold(Fold kind, const FoldBlock& block, const T* x, T* y) {
  fold_plainly(kind, block, x, y);
}

template void fold(Fold, const FoldBlock&, const double*, double*);
template void fold(Fold, const FoldBlock&, const int64_t*, int64_t*);
template void fold(Fold, const FoldBlock&, const uint64_t*, uint64_t*);

template <>
void fold(Fold kind, const FoldBlock& block, const float* x, float* y) {
  constexpr int64_t kLongestPlainRow = 4;  // Merging a vector's lanes costs more than such a row does.
  if (!block.down && block.columns <= kLongestPlainRow && kind < Fold::min) return fold_plainly(kind, block, x, y);
  TINFER_DISPATCH(fold_floats)(kind, block, x, y);
}

}  // namespace tinfer::kernels
#endif
