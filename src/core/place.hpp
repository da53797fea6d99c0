// The places that errors name: a file, a tensor, a node.
#pragma once

#include <string>
#include <string_view>

#include "core/error.hpp"

namespace tinfer {

/// Calls `work`, and puts `place` in front of its errors.
auto at_place(const std::string& place, const auto& work) {
  try {
    return work();
  } catch (const Error& error) {
    throw error.within(place);
  }
}

/// As "node 'conv1' (Conv)".
inline std::string node_place(std::string_view name, std::string_view op) { return format("node '{}' ({})", name, op); }

}  // namespace tinfer
