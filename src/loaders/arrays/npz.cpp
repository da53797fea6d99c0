#include "loaders/arrays/npz.hpp"

#include <zip.h>

#include <exception>
#include <memory>
#include <set>

#include "core/error.hpp"
#include "loaders/arrays/npy.hpp"
#include "tinfer/text.hpp"

namespace tinfer {
namespace {

constexpr std::string_view kNpySuffix = ".npy";
constexpr size_t kMaxZipName = 0xFFFF;
/// The most that minizip writes in one call.
constexpr size_t kMaxZipChunk = size_t{1} << 30;
/// Smaller writes, such as those of headers, are gathered.
constexpr size_t kMinZipFlush = 4096;

/// The bytes of an archive, as minizip writes them.
struct ZipStream {
  static ZipStream& of(void* handle) { return *static_cast<ZipStream*>(handle); }

  uint64_t size() const { return flushed + pending.size(); }

  // No exception may pass through the C library, so a failure is reported as a short count.
  uLong write(const void* bytes, uLong count) try {
    const std::string_view text(static_cast<const char*>(bytes), count);
    // It goes back only to fill in a field of a member's header, which is either all flushed or all pending.
    if (position < flushed) {
      sink->write_at(position, text);
    } else {
      pending.replace(position - flushed, count, text);
    }
    position += count;
    if (count >= kMinZipFlush && sink->seekable()) flush();
    return count;
  } catch (...) {
    failure = std::current_exception();
    return 0;
  }

  void flush() {
    sink->write(pending);
    flushed += pending.size();
    pending.clear();
  }

  void expect_written(bool written) const {
    if (failure) std::rethrow_exception(failure);
    require(written, "cannot assemble the archive");
  }

  long seek(uint64_t offset, int origin) {
    offset += origin == ZLIB_FILEFUNC_SEEK_CUR ? position : origin == ZLIB_FILEFUNC_SEEK_END ? size() : 0;
    if (offset > size()) return -1;
    position = offset;
    return 0;
  }

  zlib_filefunc64_def functions() {
    return {.zopen64_file = [](void* self, const void*, int) { return self; },
            .zwrite_file = [](void* self, void*, const void* from, uLong count) { return of(self).write(from, count); },
            .ztell64_file = [](void* self, void*) -> ZPOS64_T { return of(self).position; },
            .zseek64_file = [](void* self, void*, ZPOS64_T offset, int from) { return of(self).seek(offset, from); },
            .zclose_file = [](void*, void*) { return 0; },
            .zerror_file = [](void*, void*) { return 0; },
            .opaque = this};
  }

  AtomicWriter* sink = nullptr;
  uint64_t flushed = 0;
  std::string pending;  ///< What follows the flushed bytes. For a pipe, it grows to a whole member.
  std::exception_ptr failure;
  uint64_t position = 0;
};

using ZipArchive = std::unique_ptr<void, int (*)(void*)>;

// Names come from models. They keep their slashes, as keys must, but cannot lead out of a folder on extraction.
std::string npz_member_name(std::string_view name) {
  std::string text = printable(name).append(kNpySuffix);
  for (size_t at = text.find(".."); at != std::string::npos; at = text.find("..", at + 1)) {
    if (text[at + 2] == '/' || text[at + 2] == '\\') text[at + 2] = '_';
  }
  require(text.size() <= kMaxZipName, "a name of {} bytes is too long for an .npz file", name.size());
  return text;
}

void add_npz_member(zipFile archive, const ZipStream& stream, const std::string& name, const Tensor& tensor) {
  constexpr uLong kUtf8Name = 1 << 11;
  const zip_fileinfo info{.tmz_date = {.tm_mday = 1, .tm_year = 1980}};
  stream.expect_written(zipOpenNewFileInZip4_64(archive, name.c_str(), &info, nullptr, 0, nullptr, 0, nullptr,
                                                /*method=*/0, /*level=*/0, /*raw=*/0, 0, 0, 0, nullptr, 0, 0, kUtf8Name,
                                                /*zip64=*/1) == ZIP_OK);
  write_npy(tensor, [&](std::string_view bytes) {
    for (size_t done = 0; done < bytes.size(); done += kMaxZipChunk) {
      const std::string_view chunk = bytes.substr(done, kMaxZipChunk);
      stream.expect_written(zipWriteInFileInZip(archive, chunk.data(), chunk.size()) == ZIP_OK);
    }
  });
  stream.expect_written(zipCloseFileInZip(archive) == ZIP_OK);
}

}  // namespace

std::vector<ZipMember> list_npz(const std::shared_ptr<const File>& file) {
  std::vector<ZipMember> members = list_zip(file);
  for (auto& [name, bytes] : members) {
    require(!name.ends_with(".pkl"), "the archive holds a pickle ('{}'), as a PyTorch checkpoint does", name);
    if (name.ends_with(kNpySuffix)) name.resize(name.size() - kNpySuffix.size());
  }
  return members;
}

void write_npz(const std::vector<NamedValue>& arrays, AtomicWriter& writer) {
  ZipStream stream{.sink = &writer};
  zlib_filefunc64_def functions = stream.functions();
  ZipArchive archive(zipOpen2_64("", APPEND_STATUS_CREATE, nullptr, &functions),
                     [](zipFile file) { return zipClose(file, nullptr); });
  stream.expect_written(archive != nullptr);
  std::set<std::string> members;
  for (const auto& [name, value] : arrays) {
    require(value.is_tensor(), "'{}' is a {}, and an .npz file holds only tensors", name, value.kind());
    const auto [member, is_new] = members.insert(npz_member_name(name));
    require(is_new, "cannot add '{}' to the archive twice", name);
    add_npz_member(archive.get(), stream, *member, value.tensor());
    stream.flush();
  }
  stream.expect_written(zipClose(archive.release(), nullptr) == ZIP_OK);
  stream.flush();
}

}  // namespace tinfer
