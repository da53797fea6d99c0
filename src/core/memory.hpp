// Aligned memory.
#pragma once

#include <cstddef>
#include <memory>

namespace tinfer {

/// The alignment of every allocation: a cache line, and the widest vector.
inline constexpr size_t kAlignment = 64;

/// The largest single allocation. A larger request is refused at once rather than left to exhaust the machine.
inline constexpr size_t kMaxAllocation = size_t{1} << 36;

/// Uninitialised memory. Large blocks are backed by huge pages, which makes them faster both to touch and to stream.
std::shared_ptr<std::byte> allocate(size_t bytes);

/// The same for memory that is used many times, such as weights: huge pages pay from a smaller size on.
std::shared_ptr<std::byte> allocate_lasting(size_t bytes);

}  // namespace tinfer
