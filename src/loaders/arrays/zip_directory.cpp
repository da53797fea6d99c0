#include "loaders/arrays/zip_directory.hpp"

#include <algorithm>
#include <string_view>

#include "core/error.hpp"

namespace tinfer {
namespace {

// The records, and the offsets of their fields, are those of PKWARE's APPNOTE.TXT, section 4.3.
struct ZipRecord {
  std::string_view signature;
  size_t size;
};
constexpr ZipRecord kZipLocalHeader{"PK\3\4", 30};
constexpr ZipRecord kZipEntry{"PK\1\2", 46};
constexpr ZipRecord kZipEnd{"PK\5\6", 22};
constexpr ZipRecord kZip64End{"PK\6\6", 56};
constexpr ZipRecord kZip64Locator{"PK\6\7", 20};
constexpr uint64_t kMaxZipComment = 0xFFFF;
constexpr uint64_t kSeeZip64Field = 0xFFFFFFFF;
constexpr uint64_t kZipDeflateMethod = 8;

uint64_t zip_number(std::string_view bytes, size_t offset, size_t width) {
  expect_sound_zip(offset + width <= bytes.size());
  uint64_t number = 0;
  bytes.copy(reinterpret_cast<char*>(&number), width, offset);
  return number;
}

std::string read_zip_record(const File& file, uint64_t offset, const ZipRecord& record) {
  expect_sound_zip(offset <= file.size() && record.size <= file.size() - offset);
  std::string bytes = file.read(offset, record.size);
  expect_sound_zip(bytes.starts_with(record.signature));
  return bytes;
}

std::string read_zip_directory(const File& file) {
  const uint64_t tail_size = std::min(file.size(), kZip64Locator.size + kZipEnd.size + kMaxZipComment);
  const std::string tail = file.read(file.size() - tail_size, tail_size);
  const size_t end = tail.rfind(kZipEnd.signature, tail.size() - kZipEnd.size);
  expect_sound_zip(end != std::string::npos);
  const size_t locator = end - kZip64Locator.size;
  if (end >= kZip64Locator.size && std::string_view(tail).substr(locator).starts_with(kZip64Locator.signature)) {
    const std::string end64 = read_zip_record(file, zip_number(tail, locator + 8, 8), kZip64End);
    return file.read(zip_number(end64, 48, 8), zip_number(end64, 40, 8));
  }
  return file.read(zip_number(tail, end + 16, 4), zip_number(tail, end + 12, 4));
}

// Those of an entry's numbers that did not fit in 32 bits, one after the other.
std::string_view find_zip64_fields(std::string_view extras) {
  while (extras.size() >= 4) {
    const std::string_view fields = extras.substr(4, zip_number(extras, 2, 2));
    if (zip_number(extras, 0, 2) == 1) return fields;
    extras.remove_prefix(4 + fields.size());
  }
  return {};
}

ZipMember take_zip_entry(std::string_view& directory, const std::shared_ptr<const File>& file) {
  const std::string_view entry = directory;
  const size_t name_size = zip_number(entry, 28, 2);
  const size_t extras_size = zip_number(entry, 30, 2);
  const size_t entry_size = kZipEntry.size + name_size + extras_size + zip_number(entry, 32, 2);
  expect_sound_zip(entry.starts_with(kZipEntry.signature) && entry_size <= entry.size());
  directory.remove_prefix(entry_size);

  const std::string name(entry.substr(kZipEntry.size, name_size));
  const uint64_t method = zip_number(entry, 10, 2);
  require((zip_number(entry, 8, 2) & 1) == 0, "'{}' is encrypted", name);
  require(method == 0 || method == kZipDeflateMethod, "'{}' has compression method {}, expected none or deflate", name,
          method);

  const std::string_view wide_fields = find_zip64_fields(entry.substr(kZipEntry.size + name_size, extras_size));
  size_t wide_count = 0;
  const auto wide_number = [&](size_t offset) {
    const uint64_t number = zip_number(entry, offset, 4);
    return number == kSeeZip64Field ? zip_number(wide_fields, 8 * wide_count++, 8) : number;
  };
  const uint64_t size = wide_number(24);
  const uint64_t stored_size = wide_number(20);
  const uint64_t start = wide_number(42);
  const std::string header = read_zip_record(*file, start, kZipLocalHeader);
  return {.name = name,
          .bytes = {.file = file,
                    .offset = start + header.size() + zip_number(header, 26, 2) + zip_number(header, 28, 2),
                    .stored_size = stored_size,
                    .size = size,
                    .deflated = method == kZipDeflateMethod,
                    .crc = static_cast<uint32_t>(zip_number(entry, 16, 4))}};
}

}  // namespace

std::vector<ZipMember> list_zip(const std::shared_ptr<const File>& file) {
  const std::string directory = read_zip_directory(*file);
  std::vector<ZipMember> members;
  for (std::string_view rest = directory; !rest.empty();) members.push_back(take_zip_entry(rest, file));
  // Members that shared their bytes could unpack to the square of the archive's size.
  uint64_t room = file->size();
  for (const ZipMember& member : members) {
    expect_sound_zip(member.bytes.stored_size <= room);
    room -= member.bytes.stored_size;
  }
  return members;
}

}  // namespace tinfer
