// A part of what `binary_simd` computes, for callers that hold only that part of an operand.
#pragma once

#include <cstdint>

#include "core/strided.hpp"
#include "kernels/binary.hpp"

namespace tinfer::kernels {

/// The elements of an array from the offset `first` on.
struct ArrayPart {
  const float* data;
  int64_t first = 0;

  const float* at(int64_t offset) const { return data + (offset - first); }
};

/// Computes the positions from `begin` up to `end` of a walk over `a` and `b`. The first of them goes to `y[0]`.
void binary_range(BinaryFunction function, const StridedWalk& walk, int64_t begin, int64_t end, ArrayPart a,
                  ArrayPart b, float* y);

}  // namespace tinfer::kernels
