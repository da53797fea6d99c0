// The innermost step of a reduction. Each fold takes at least one element.
#pragma once

#include <cstdint>

namespace tinfer::kernels {

enum class Fold : uint8_t { sum, sum_of_sizes, sum_of_squares, product, min, max };

/// A matrix, and the direction in which it is folded.
struct FoldBlock {
  int64_t rows;
  int64_t columns;
  int64_t stride;  ///< From one row to the next.
  bool down;       ///< Whether each column gives a result, rather than each row.
};

/// For float, double, int64_t and uint64_t. Integers wrap, and minima and maxima keep NaN.
template <class T>
void fold(Fold kind, const FoldBlock& block, const T* x, T* y);

template <>
void fold(Fold kind, const FoldBlock& block, const float* x, float* y);

}  // namespace tinfer::kernels
