// SavedModels. The parts of the input are saved_model.pb, the checkpoint's index and its shards.
#include <saved_model.pb.h>

#include <cstring>
#include <filesystem>
#include <span>

#include "core/error.hpp"
#include "fuzz/driver.hpp"
#include "fuzz/files.hpp"
#include "fuzz/wire.hpp"
#include "loaders/tensorflow/crc32c.hpp"
#include "loaders/tensorflow/string_table.hpp"

namespace tinfer::fuzz {
namespace {

/// Puts the right checksums in an index, as far as it can be read.
class IndexRepairer {
 public:
  IndexRepairer(std::string& index, std::span<const std::string> shards) : index_(index), shards_(shards) {}

  void run() {
    constexpr size_t kFooterBytes = 48;
    ByteCursor footer(range(index_, index_.size() - kFooterBytes, kFooterBytes));
    footer.varint();
    footer.varint();
    repair_block(footer, [&](std::string_view handle) {
      repair_block(ByteCursor(handle), [&](std::string_view entry) { repair_entry(entry); });
    });
  }

 private:
  static std::string_view range(std::string_view bytes, uint64_t offset, uint64_t size) {
    ByteCursor cursor(bytes);
    cursor.take(offset);
    return cursor.take(size);
  }

  void put_crc(std::string_view place, uint32_t crc) {
    const uint32_t masked = masked_crc(crc);
    std::memcpy(&index_[place.data() - index_.data()], &masked, sizeof masked);
  }

  void repair_block(ByteCursor handle, const auto& repair_value) {
    const uint64_t offset = handle.varint();
    const std::string_view block = range(index_, offset, handle.varint());
    accepts([&] {
      const uint64_t restarts = ByteCursor(range(block, block.size() - 4, 4)).fixed32();
      for (ByteCursor entries(range(block, 0, block.size() - 4 - 4 * restarts)); !entries.at_end();) {
        entries.varint();
        const uint64_t key_size = entries.varint();
        const uint64_t value_size = entries.varint();
        entries.take(key_size);
        const std::string_view value = entries.take(value_size);
        accepts([&] { repair_value(value); });
      }
    });
    put_crc(range(index_, offset + block.size() + 1, 4), crc32c(range(index_, offset, block.size() + 1)));
  }

  void repair_entry(std::string_view stored) {
    constexpr int kString = 7;
    tf::BundleEntry entry;
    if (!entry.ParseFromString(std::string(stored)) || !entry.has_crc32c()) return;
    if (entry.shard_id() < 0 || entry.shard_id() >= std::ssize(shards_)) return;
    const uint32_t old = entry.crc32c();
    const size_t place = stored.rfind({reinterpret_cast<const char*>(&old), sizeof old});
    const std::string_view bytes = range(shards_[entry.shard_id()], entry.offset(), entry.size());
    put_crc(range(stored, place, 4), entry.dtype() == kString ? crc_of_strings(bytes, entry) : crc32c(bytes));
  }

  static uint32_t crc_of_strings(std::string_view bytes, const tf::BundleEntry& entry) {
    uint64_t count = 1;
    for (const auto& dim : entry.shape().dim()) count *= dim.size();
    ByteCursor cursor(bytes);
    uint32_t crc = 0;
    uint64_t letters = 0;
    while (count-- > 0) {
      const auto length = static_cast<uint32_t>(cursor.varint());
      crc = crc32c({reinterpret_cast<const char*>(&length), sizeof length}, crc);
      letters += length;
    }
    return crc32c(cursor.take(4 + letters), crc);
  }

  std::string& index_;
  std::span<const std::string> shards_;
};

}  // namespace
}  // namespace tinfer::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tinfer::fuzz;
  std::vector<std::string> files = parts_of(data, size);
  if (files.size() < 2) return -1;
  const std::span<const std::string> shards = std::span(files).subspan(2);
  accepts([&] { IndexRepairer(files[1], shards).run(); });
  put_file("model/variables/variables.index", files[1]);
  for (size_t shard = 0; shard < shards.size(); ++shard) {
    put_file(tinfer::format("model/variables/variables.data-{:05}-of-{:05}", shard, shards.size()), shards[shard]);
  }
  const std::filesystem::path folder = std::filesystem::path(put_file("model/saved_model.pb", files[0])).parent_path();
  exercise_model(folder.string());
  std::filesystem::remove_all(folder);
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  return tinfer::fuzz::mutate_message(data, size, max_size, seed);
}
