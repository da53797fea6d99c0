// The directory of a zip archive. NumPy uses its 64-bit fields from 2 GB on. Debian 12's minizip reads each of those as
// 0xFFFFFFFF, and libzip, which brings in OpenSSL, would add over a millisecond to the start of every process.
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
