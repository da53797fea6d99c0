// What the fuzz targets share. The only failure that may leave the library is an Error.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "tinfer/error.hpp"

namespace tinfer::fuzz {

inline std::span<const std::byte> bytes_of(const uint8_t* data, size_t size) {
  return std::as_bytes(std::span(data, size));
}

/// Calls `action`, which may refuse its input. Returns whether it did not.
template <class Action>
bool accepts(const Action& action) {
  try {
    action();
    return true;
  } catch (const Error&) {
    return false;
  }
}

/// Inspects a model, then loads it and runs it on small inputs, both plain and optimised, all within small limits.
void exercise_model(std::span<const std::byte> bytes);
void exercise_model(const std::string& path);

}  // namespace tinfer::fuzz
