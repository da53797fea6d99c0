// The search behind ArgMin and ArgMax.
#pragma once

#include <cmath>
#include <cstdint>

namespace tinfer::kernels {

/// For each of `columns` columns of a matrix, the first (or last) row that holds its wanted value, which it must
/// hold. NaN matches anything that is wanted.
template <class T>
void find_values(const T* x, int64_t rows, int64_t stride, const T* wanted, int64_t columns, bool last, int64_t* y) {
  for (int64_t column = 0; column < columns; ++column) {
    const auto matches = [&](T value) { return value == wanted[column] || std::isnan(value); };
    int64_t row = last ? rows - 1 : 0;
    while (!matches(x[row * stride + column])) row += last ? -1 : 1;
    y[column] = row;
  }
}

void find_values(const float* x, int64_t rows, int64_t stride, const float* wanted, int64_t columns, bool last,
                 int64_t* y);

}  // namespace tinfer::kernels
