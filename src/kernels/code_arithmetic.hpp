// Sums and products from int8 or uint8 codes to such codes, in one pass.
#pragma once

#include <cstdint>

#include "kernels/quantize.hpp"

namespace tinfer::kernels {

/// Codes, which stand for their distance from a zero point.
struct CenteredCodes {
  const uint8_t* data = nullptr;
  bool is_signed = false;
  int32_t zero = 0;
};

/// A number for each element, or one for all.
struct Coefficients {
  const float* data;
  bool varies;
};

/// `y = saturate(round(max(x * factor + term, least)) + zero)`. If there is `other`, the term is its factor.
struct CodeCombination {
  CenteredCodes x;
  CenteredCodes other;
  Coefficients factors;
  Coefficients terms;
  float least;
  int32_t zero;
  CodeRange range;
};

/// Computes `count` codes from position `first` on. The coefficients are read from their start.
void combine_codes(const CodeCombination& combination, int64_t first, int64_t count, uint8_t* y);

}  // namespace tinfer::kernels
