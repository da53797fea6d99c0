#include "loaders/model_folder.hpp"

#include <algorithm>
#include <filesystem>

#include "core/error.hpp"

namespace tinfer {
namespace {

namespace fs = std::filesystem;

bool is_within(const fs::path& path, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first == folder.end();
}

}  // namespace

std::string resolve_in_model_folder(const std::string& model_path, const std::string& location,
                                    std::string_view role) try {
  require(!model_path.empty(), "its data is in '{}', which a model given as bytes has no folder to look for", location);
  require(!location.empty() && location.find('\0') == std::string::npos, "its {} has no valid location", role);
  require(fs::path(location).is_relative(), "its {} is at the absolute path '{}', which is refused", role, location);

  const fs::path folder = fs::canonical(fs::absolute(model_path).parent_path());
  const fs::path linked_folder = fs::weakly_canonical(fs::absolute(model_path)).parent_path();
  // With ".." taken out first, a missing folder cannot hide a link behind it from the check below.
  const fs::path relative = fs::path(location).lexically_normal();
  const bool only_beside_link_target = !fs::exists(folder / relative) && fs::exists(linked_folder / relative);
  const fs::path path = fs::weakly_canonical((only_beside_link_target ? linked_folder : folder) / relative);
  require(is_within(path, folder) || is_within(path, linked_folder),
          "its {} '{}' is outside the model's folder, which is refused", role, location);
  require(!fs::exists(path) || fs::is_regular_file(path), "its {} '{}' is not a regular file", role, location);
  return path.string();
} catch (const fs::filesystem_error& error) {
  fail("cannot find its {} '{}': {}", role, location, error.code().message());
}

}  // namespace tinfer
