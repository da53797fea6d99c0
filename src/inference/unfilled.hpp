// The fact of a list that has room for items but holds none yet. Any shape is true of all its items, so it takes on
// the shape of those that a loop or a branch puts in.
#pragma once

#include "tinfer/op/fact.hpp"

namespace tinfer {

inline Fact unfilled_list(DType dtype, const Dim& length) {
  return {.kind = Value::Kind::sequence, .dtype = dtype, .shape = Dims{-1}, .length = length};
}

inline bool is_unfilled(const Fact& fact) {
  return fact.kind == Value::Kind::sequence && fact.rank() == 1 && fact.dim(0).is(-1);
}

}  // namespace tinfer
