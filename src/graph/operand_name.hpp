#pragma once

#include <string_view>

namespace tinfer {

/// What an error message calls a value. One that tinfer introduced has no name of its own.
inline std::string_view operand_name(std::string_view name) { return name.empty() ? "operand" : name; }

}  // namespace tinfer
