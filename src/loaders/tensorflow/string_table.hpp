// The sorted string table in which a checkpoint keeps its index.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "core/file.hpp"

namespace tinfer {

/// The last bytes of a table.
inline constexpr std::string_view kTableMagic = "\x57\xFB\x80\x8B\x24\x75\x47\xDB";

/// Takes numbers and strings from the front of some bytes, and throws at their end.
class ByteCursor {
 public:
  explicit ByteCursor(std::string_view bytes) : rest_(bytes) {}

  bool at_end() const { return rest_.empty(); }
  std::string_view take(uint64_t count);
  uint64_t varint();
  uint32_t fixed32();

 private:
  std::string_view rest_;
};

/// Every key with its value. Each block is checked against its checksum.
std::map<std::string, std::string> read_string_table(const File& file);

}  // namespace tinfer
