#include "loaders/arrays/npz.hpp"

#include <zip.h>

#include <memory>
#include <tuple>

#include "core/error.hpp"
#include "loaders/arrays/npy.hpp"
#include "tinfer/text.hpp"

namespace tinfer {
namespace {

constexpr std::string_view kNpySuffix = ".npy";

template <auto release>
struct ZipRelease {
  void operator()(auto* handle) const { release(handle); }
};
using ZipArchive = std::unique_ptr<zip_t, ZipRelease<zip_discard>>;
using ZipMember = std::unique_ptr<zip_file_t, ZipRelease<zip_fclose>>;
using ZipBuffer = std::unique_ptr<zip_source_t, ZipRelease<zip_source_free>>;

ZipBuffer zip_buffer(std::string_view bytes) {
  ZipBuffer buffer(zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr));
  if (!buffer) throw std::bad_alloc();
  return buffer;
}

ZipArchive open_zip(const ZipBuffer& buffer, int flags) {
  zip_error_t error;
  zip_error_init(&error);
  ZipArchive archive(zip_open_from_source(buffer.get(), flags, &error));
  const std::string reason = zip_error_strerror(&error);
  zip_error_fini(&error);
  require(archive != nullptr, "the archive is truncated or damaged ({})", reason);
  zip_source_keep(buffer.get());  // The archive releases it too.
  return archive;
}

void check_zip(bool succeeded, const ZipArchive& archive) {
  if (!succeeded) fail("{}", zip_strerror(archive.get()));
}

Tensor read_npz_member(const ZipArchive& archive, const zip_stat_t& entry, DType expected) {
  const ZipMember member(zip_fopen_index(archive.get(), entry.index, 0));
  check_zip(member != nullptr, archive);
  const auto read = [&](void* target, size_t count) {
    const zip_int64_t got = zip_fread(member.get(), target, count);
    if (got != count) fail("the archive is damaged ({})", got < 0 ? zip_file_strerror(member.get()) : "it ends early");
  };
  const Tensor tensor = read_npy(read, entry.size, expected);
  // The checksum is tested on reading past the end.
  char beyond = 0;
  if (zip_fread(member.get(), &beyond, 1) < 0) fail("the archive is damaged ({})", zip_file_strerror(member.get()));
  return tensor;
}

// Names come from models. They keep their slashes, as keys must, but cannot lead out of a folder on extraction.
std::string npz_member_name(std::string_view name) {
  std::string text = printable(name);
  for (size_t at = text.find("../"); at != std::string::npos; at = text.find("../", at)) text[at + 2] = '_';
  return text.append(kNpySuffix);
}

void add_npz_member(const ZipArchive& archive, std::string_view name, std::string_view bytes) {
  ZipBuffer content = zip_buffer(bytes);
  const zip_int64_t index = zip_file_add(archive.get(), npz_member_name(name).c_str(), content.get(), ZIP_FL_ENC_UTF_8);
  if (index < 0) fail("cannot add '{}' to the archive ({})", name, zip_strerror(archive.get()));
  std::ignore = content.release();  // Now the archive's.
  check_zip(zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0) == 0, archive);
}

}  // namespace

std::vector<NamedValue> read_npz(std::string_view bytes, DType expected) {
  const ZipArchive archive = open_zip(zip_buffer(bytes), ZIP_RDONLY);
  std::vector<NamedValue> arrays;
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
    zip_stat_t entry;
    check_zip(zip_stat_index(archive.get(), index, 0, &entry) == 0, archive);
    std::string_view name = entry.name;
    require(!name.ends_with(".pkl"), "the archive holds a pickle ('{}'), as a PyTorch checkpoint does", name);
    if (name.ends_with(kNpySuffix)) name.remove_suffix(kNpySuffix.size());
    try {
      arrays.push_back({std::string(name), read_npz_member(archive, entry, expected)});
    } catch (const Error& error) {
      throw error.within(format("array '{}'", name));
    }
  }
  return arrays;
}

void write_npz(const std::vector<NamedValue>& arrays, FunctionRef<void(std::string_view)> write) {
  // libzip writes nothing for an archive with no members, which is just the record that ends one.
  if (arrays.empty()) return write(std::string("PK\x05\x06").append(18, '\0'));

  std::vector<std::string> members(arrays.size());
  const ZipBuffer output = zip_buffer({});
  ZipArchive archive = open_zip(output, ZIP_TRUNCATE);
  for (size_t index = 0; index < arrays.size(); ++index) {
    const auto& [name, value] = arrays[index];
    require(value.is_tensor(), "'{}' is a {}, and an .npz file holds only tensors", name, value.kind());
    write_npy(value.tensor(), [&](std::string_view bytes) { members[index] += bytes; });
    add_npz_member(archive, name, members[index]);
  }
  check_zip(zip_close(archive.get()) == 0, archive);
  std::ignore = archive.release();  // Closing freed it.

  require(zip_source_open(output.get()) == 0, "cannot assemble the archive");
  std::string chunk(size_t{1} << 20, '\0');
  while (const zip_int64_t count = zip_source_read(output.get(), chunk.data(), chunk.size())) {
    require(count > 0, "cannot assemble the archive");
    write({chunk.data(), static_cast<size_t>(count)});
  }
}

}  // namespace tinfer
