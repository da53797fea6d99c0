#pragma once

#include "tinfer/op/thread_pool.hpp"

namespace tinfer {

/// Calls `body` for each part of each step, and starts a step only when all parts of the one before have ended.
/// A thread keeps to one part and stays in the loop, so a step costs far less than a loop of the pool would.
/// The body must not throw.
void run_in_lockstep(ThreadPool& pool, int64_t steps, int64_t parts,
                     FunctionRef<void(int64_t step, int64_t part)> body);

}  // namespace tinfer
