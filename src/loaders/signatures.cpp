#include "loaders/signatures.hpp"

#include <algorithm>
#include <tuple>

#include "core/error.hpp"

namespace tinfer {

size_t choose_signature(const std::vector<std::string>& names, const std::string& wanted) {
  const auto found = std::ranges::find(names, wanted.empty() ? "serving_default" : wanted);
  if (found != names.end()) return found - names.begin();
  if (wanted.empty() && names.size() == 1) return 0;
  fail(ErrorCode::usage, "there is no signature named '{}'; choose one of: {}",
       wanted.empty() ? "serving_default" : wanted, names.empty() ? "none" : join(names, ", "));
}

bool comes_before_by_name(std::string_view a, std::string_view b) {
  const auto key = [](std::string_view name) {
    return std::tuple(name.substr(0, name.find_last_not_of("0123456789") + 1), name.size(), name);
  };
  return key(a) < key(b);
}

}  // namespace tinfer
