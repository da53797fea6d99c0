// Looking inside values of any kind and dtype.
#pragma once

#include <string>
#include <vector>

#include "tinfer/arrays.hpp"

namespace tinfer::cli {

bool is_complex(DType dtype);

/// Whether the type is a floating-point one, real or complex.
bool is_floating(DType dtype);

/// A complex tensor with its two parts along a new last axis; any other tensor as it is.
Tensor as_reals(const Tensor& tensor);

/// The items of a sequence, or the keys and the values of a map. Other values have no parts.
std::vector<NamedValue> parts_of(const Value& value);

/// The index along each axis of the element at `offset`.
Shape coordinates(int64_t offset, const Shape& shape);

/// The element at `offset`, with at most `digits` significant digits if it is floating-point.
std::string element_text(const Tensor& tensor, int64_t offset, int digits = 5);

}  // namespace tinfer::cli
