#pragma once

#include <cstdint>

namespace tinfer::kernels {

/// Writes `source[row][column]` to `target[column][row]`, keeping every bit, so it serves any type of four bytes.
/// The strides are those between the rows of each.
void transpose(const float* source, int64_t source_stride, float* target, int64_t target_stride, int64_t rows,
               int64_t columns);

}  // namespace tinfer::kernels
