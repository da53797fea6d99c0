// The text of strings is not allocated as tensors are, so what an operator will make of it is estimated beforehand.
#pragma once

#include <cstdint>
#include <span>

#include "graph/graph.hpp"

namespace tinfer {

/// The length of all its strings; 0 for any other tensor.
uint64_t text_bytes(const Tensor& tensor);

/// The text of `count` strings that are made by repeating or joining those of the inputs. An input with more strings
/// than that, such as a vocabulary, is only picked from, and is left out.
uint64_t expected_text_bytes(std::span<const Value> values, std::span<const ValueId> inputs, int64_t count);

/// Throws if so much more text would be past the limits on a tensor or on memory.
void check_room_for_text(uint64_t bytes);

}  // namespace tinfer
