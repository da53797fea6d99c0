// Searches: the one behind ArgMin and ArgMax, and one for NaN and infinity.
#pragma once

#include <bit>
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

inline constexpr int64_t kShortSearch = 4;

/// The same within each of `rows` rows of up to `kShortSearch` elements, such as the scores of a few classes.
template <class T>
void find_in_short_rows(const T* x, int64_t rows, int64_t length, const T* wanted, bool last, int64_t* y) {
  for (int64_t row = 0; row < rows; ++row, x += length) {
    unsigned hits = 0;
    for (int64_t i = 0; i < length; ++i) hits |= unsigned{x[i] == wanted[row]} << i | unsigned{std::isnan(x[i])} << i;
    y[row] = last ? std::bit_width(hits) - 1 : std::countr_zero(hits);
  }
}

void find_values(const float* x, int64_t rows, int64_t stride, const float* wanted, int64_t columns, bool last,
                 int64_t* y);

/// Whether a matrix, whose rows are `stride` apart, has no NaN or infinity.
bool all_finite(const float* x, int64_t columns, int64_t rows = 1, int64_t stride = 0);

}  // namespace tinfer::kernels
