// What the rules of ONNX's sequences and of TensorFlow's lists share.
#pragma once

#include "ops/shape/arguments.hpp"

namespace tinfer {

inline Fact sequence_of(const Fact& item, const Dim& length) {
  return {.kind = Value::Kind::sequence, .dtype = item.dtype, .shape = item.shape, .length = length};
}

/// What holds of a sequence of `length` that has the items of `sequence`, and `item` too.
inline Fact sequence_with(const Fact& sequence, const Fact& item, const Dim& length) {
  return sequence_of(either(sequence, sequence_of(item, 1)), length);
}

}  // namespace tinfer
