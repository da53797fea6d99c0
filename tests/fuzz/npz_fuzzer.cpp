// NumPy's .npz archives, as arrays and as a data set.
#include <zlib.h>

#include <algorithm>
#include <cstring>

#include "fuzz/driver.hpp"
#include "fuzz/files.hpp"
#include "loaders/arrays/zip_directory.hpp"

namespace tinfer::fuzz {
namespace {

uint32_t true_crc(StoredBytes member) {
  member.crc.reset();
  ByteStream stream(member);
  std::string content(stream.remaining(), '\0');
  stream.read(content.data(), content.size());
  return crc32_z(0, reinterpret_cast<const Bytef*>(content.data()), content.size());
}

/// Puts the right checksums in the directory, as far as the archive can be read.
void repair_zip(std::string& archive) {
  constexpr size_t kCrcOffset = 16;
  size_t entry = 0;
  for (const ZipMember& member : list_zip(File::view(archive))) {
    entry = archive.find("PK\1\2", entry + 1);
    if (entry == std::string::npos || entry + kCrcOffset + 4 > archive.size()) return;
    const uint32_t crc = true_crc(member.bytes);
    std::memcpy(&archive[entry + kCrcOffset], &crc, sizeof crc);
  }
}

}  // namespace
}  // namespace tinfer::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tinfer::fuzz;
  std::string archive(data, data + size);
  accepts([&] { repair_zip(archive); });
  const std::string path = put_file("arrays.npz", archive);
  exercise_arrays(path);
  exercise_dataset(path);
  return 0;
}
