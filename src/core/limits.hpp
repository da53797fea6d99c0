// Checks against the limits of <tinfer/limits.hpp>.
#pragma once

#include <cstddef>
#include <string_view>

#include "tinfer/limits.hpp"

namespace tinfer {

using Limit = uint64_t Limits::*;

uint64_t value_of(Limit limit);

/// Says that `what` is past the limit, and how to raise that.
[[noreturn]] void refuse(Limit limit, std::string_view what);

/// `what` has a "{}" for the amount.
void check_limit(Limit limit, uint64_t amount, std::string_view what);

/// Counts bytes against `Limits::memory_bytes`, or throws and counts nothing.
void take_memory(size_t bytes);
void return_memory(size_t bytes);

/// A last guard for what is not counted: throws if the whole process, with `more` bytes, would fill the machine.
void check_resident_memory(size_t more = 0);

/// Counts bytes for as long as it lives.
class MemoryCharge {
 public:
  explicit MemoryCharge(size_t bytes) : bytes_(bytes) { take_memory(bytes); }
  MemoryCharge(const MemoryCharge&) = delete;
  MemoryCharge& operator=(const MemoryCharge&) = delete;
  ~MemoryCharge() { return_memory(bytes_); }

 private:
  size_t bytes_;
};

}  // namespace tinfer
