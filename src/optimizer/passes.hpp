// The rewrites that the optimizer runs. optimizer.cpp has their order.
#pragma once

#include "optimizer/pass.hpp"

namespace tinfer {

/// Replaces a small value that analysis has worked out, as numbers or as expressions, by a constant.
void fold_known_values(Patch& patch, const Node& node);

}  // namespace tinfer
