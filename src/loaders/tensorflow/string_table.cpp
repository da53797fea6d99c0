#include "loaders/tensorflow/string_table.hpp"

#include <cstring>

#include "core/error.hpp"
#include "loaders/tensorflow/crc32c.hpp"

namespace tinfer {
namespace {

constexpr size_t kTableFooterBytes = 48;

class StringTableReader {
 public:
  // Keys share their beginnings, so those of a forged table could take the square of its size.
  explicit StringTableReader(const File& file) : file_(file), budget_(file.size() * 64) {}

  /// Visits the entries of the block whose offset and size come next in `handle`.
  void read_block(ByteCursor handle, const auto& visit) {
    const uint64_t offset = handle.varint();
    const std::string block = file_.read(offset, spend(handle.varint()));
    const std::string trailer = file_.read(offset + block.size(), 5);
    ByteCursor after(trailer);
    const std::string_view compression = after.take(1);
    require(masked_crc(crc32c(compression, crc32c(block))) == after.fixed32(),
            "the file is damaged: the block at offset {} does not match its checksum", offset);
    if (compression[0] != 0)
      fail(ErrorCode::unsupported,
           "the index is compressed, which TensorFlow has not done since 1.2: save the model again");

    std::string key;
    for (ByteCursor entries(without_restarts(block)); !entries.at_end();) {
      const uint64_t shared = entries.varint();
      const uint64_t own = entries.varint();
      const uint64_t value_size = entries.varint();
      require(shared <= key.size(), "a key shares {} bytes with one that has {}", shared, key.size());
      key.resize(spend(shared));
      key += entries.take(own);
      visit(key, entries.take(value_size));
    }
  }

 private:
  // A block ends with a list of places to search from, and then the length of that list.
  static std::string_view without_restarts(std::string_view block) {
    require(block.size() >= 4, "a block has only {} bytes", block.size());
    const uint64_t tail = 4 + uint64_t{4} * ByteCursor(block.substr(block.size() - 4)).fixed32();
    require(tail <= block.size(), "a block of {} bytes ends with a list of {}", block.size(), tail);
    return block.substr(0, block.size() - tail);
  }

  uint64_t spend(uint64_t bytes) {
    require(bytes <= budget_, "the file is damaged: it lists far more than its {} bytes can hold", file_.size());
    budget_ -= bytes;
    return bytes;
  }

  const File& file_;
  uint64_t budget_;
};

}  // namespace

std::string_view ByteCursor::take(uint64_t count) {
  require(count <= rest_.size(), "the data is cut short: {} bytes are needed, and {} are left", count, rest_.size());
  const std::string_view taken = rest_.substr(0, count);
  rest_.remove_prefix(count);
  return taken;
}

uint64_t ByteCursor::varint() {
  uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const auto byte = static_cast<uint8_t>(take(1)[0]);
    value |= static_cast<uint64_t>(byte & 0x7F) << shift;
    if (byte < 0x80) return value;
  }
  fail("a number has more than 64 bits");
}

uint32_t ByteCursor::fixed32() {
  uint32_t value = 0;
  std::memcpy(&value, take(sizeof value).data(), sizeof value);
  return value;
}

std::map<std::string, std::string> read_string_table(const File& file) {
  const std::string footer =
      file.size() < kTableFooterBytes ? "" : file.read(file.size() - kTableFooterBytes, kTableFooterBytes);
  require(footer.ends_with(kTableMagic), "the file is truncated, or is not the index of a checkpoint");
  ByteCursor handles(footer);
  handles.varint();  // The offset and size of a block of metadata, which a checkpoint leaves empty.
  handles.varint();

  std::map<std::string, std::string> entries;
  StringTableReader reader(file);
  reader.read_block(handles, [&](const std::string& /*last_key*/, std::string_view handle) {
    reader.read_block(ByteCursor(handle),
                      [&](const std::string& key, std::string_view value) { entries.emplace(key, value); });
  });
  return entries;
}

}  // namespace tinfer
