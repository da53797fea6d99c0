// The tests' own `operator new`, which counts its calls and can be made to fail.
#pragma once

#include <atomic>
#include <cstdint>

namespace tinfer::testing {

inline std::atomic<int64_t> allocation_count = 0;
/// The allocation that brings the count to this fails.
inline std::atomic<int64_t> failing_allocation = 0;

}  // namespace tinfer::testing
