// Conversion between element types, by the rules of ONNX's Cast.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tinfer/dtype.hpp"

namespace tinfer {

struct ConvertOptions {
  enum class Rounding : uint8_t { up, down, nearest };

  bool saturate = true;                  ///< Whether a value too large for an 8-bit float becomes its largest one.
  Rounding power_of_two = Rounding::up;  ///< How a value is rounded to float8_e8m0fnu.
};

/// Converts `count` elements between any two types.
void convert(DType from, const std::byte* source, DType to, std::byte* target, int64_t count,
             const ConvertOptions& options = {});

}  // namespace tinfer
