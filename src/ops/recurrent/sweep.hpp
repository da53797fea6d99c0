#pragma once

#include "ops/recurrent/recurrent.hpp"

namespace tinfer {

/// Evaluates a recurrent operator in float32 or float64: one sweep along the sequences for each direction.
void run_sweeps(const Recurrent::Settings& settings, Context& c);

}  // namespace tinfer
