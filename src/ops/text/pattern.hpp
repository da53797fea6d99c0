#pragma once

#include <re2/re2.h>

#include <memory>
#include <string>

namespace tinfer {

using Pattern = std::shared_ptr<const RE2>;

/// Throws if `expression` is not in RE2's syntax.
Pattern compile_pattern(const std::string& expression, bool longest_match = false);

}  // namespace tinfer
