// Any function from bytes to bytes, as a table.
#pragma once

#include <array>
#include <cstdint>

namespace tinfer::kernels {

/// Signed codes are indexed by their bits.
using CodeTable = std::array<uint8_t, 256>;

/// Maps dense rows of `width` codes to rows that start `y_stride` apart, in other memory or in the same place.
void look_up(const CodeTable& table, const uint8_t* x, int64_t rows, int64_t width, uint8_t* y, int64_t y_stride);

}  // namespace tinfer::kernels
