// The rule that the operators which cut an axis into blocks share.
#pragma once

#include "core/error.hpp"
#include "tinfer/op/dim.hpp"

namespace tinfer {

/// Throws if something is known to be left over. The rules would too, but would speak only of the remainder.
inline void check_whole_blocks(const Dim& size, const Dim& block) {
  require((size % block).constant().value_or(0) == 0, "a size of {} does not divide into blocks of {}", size, block);
}

}  // namespace tinfer
