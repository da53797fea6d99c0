#pragma once

#include <optional>

#include "tinfer/op/op.hpp"

namespace tinfer {

/// The axis of a Gather, which may be negative. Nothing for any other operator.
std::optional<int64_t> gather_axis(const Op& op);

}  // namespace tinfer
