#pragma once

#include <doctest/doctest.h>

#include <cstdlib>
#include <filesystem>
#include <string>

#include "core/file.hpp"

namespace tinfer {

struct InTemporaryFolder {
  InTemporaryFolder() { REQUIRE(mkdtemp(folder.data()) != nullptr); }
  ~InTemporaryFolder() { std::filesystem::remove_all(folder); }

  std::string path(const std::string& name) const { return folder + "/" + name; }
  std::string content(const std::string& name) const { return File::open(path(name))->head(100); }
  int64_t file_count() const { return std::distance(std::filesystem::directory_iterator(folder), {}); }

  std::string folder = std::filesystem::temp_directory_path() / "tinfer-XXXXXX";
};

}  // namespace tinfer
