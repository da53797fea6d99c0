#pragma once

#include <cstdint>

namespace tinfer::kernels {

/// Writes `source[row][column]` to `target[column][row]`, keeping every bit, so it serves any type of four bytes.
/// The strides are those between the rows of each.
void transpose(const float* source, int64_t source_stride, float* target, int64_t target_stride, int64_t rows,
               int64_t columns);

/// The same for bytes. There are at least `kByteSquare` rows and columns.
inline constexpr int64_t kByteSquare = 16;
void transpose_bytes(const uint8_t* source, int64_t source_stride, uint8_t* target, int64_t target_stride, int64_t rows,
                     int64_t columns);

}  // namespace tinfer::kernels
