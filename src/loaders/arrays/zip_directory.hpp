// The directory of a zip archive. Debian's minizip ignores its 64-bit fields, which NumPy uses from 2 GB on.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "loaders/arrays/byte_stream.hpp"

namespace tinfer {

struct ZipMember {
  std::string name;
  StoredBytes bytes;
};

/// Throws if a member is encrypted, or neither stored nor deflated.
std::vector<ZipMember> list_zip(const std::shared_ptr<const File>& file);

}  // namespace tinfer
