#include "core/file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <system_error>
#include <utility>

#include "core/error.hpp"
#include "core/place.hpp"

namespace tinfer {
namespace {

// An endless source, such as /dev/zero, must not exhaust the machine.
constexpr size_t kMaxStreamBytes = size_t{1} << 32;

std::string last_system_error() { return std::generic_category().message(errno); }

template <class Call>
ssize_t retry_if_interrupted(const Call& call) {
  ssize_t result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

int64_t modification_time(const struct stat& status) {
  return status.st_mtim.tv_sec % (int64_t{1} << 32) * 1'000'000'000 + status.st_mtim.tv_nsec;
}

std::string read_stream(int descriptor) {
  std::string bytes;
  std::array<char, 1 << 16> chunk;
  while (const ssize_t count = retry_if_interrupted([&] { return ::read(descriptor, chunk.data(), chunk.size()); })) {
    if (count < 0) fail("{}", last_system_error());
    if (bytes.size() + count > kMaxStreamBytes) {
      fail(ErrorCode::limit, "the stream has more than {} bytes; save it to a file first", kMaxStreamBytes);
    }
    bytes.append(chunk.data(), count);
  }
  return bytes;
}

std::string follow_links(const std::string& path) {
  const std::unique_ptr<char, void (*)(void*)> resolved(realpath(path.c_str(), nullptr), std::free);
  return resolved ? resolved.get() : path;
}

}  // namespace

std::shared_ptr<const File> File::open(const std::string& path) {
  const std::shared_ptr<File> file(new File);
  file->path_ = path;
  file->descriptor_ = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  struct stat status{};
  if (file->descriptor_ < 0 || fstat(file->descriptor_, &status) != 0) {
    fail("{}", last_system_error());
  }
  if (S_ISREG(status.st_mode)) {
    file->size_ = status.st_size;
    file->modified_ = modification_time(status);
  } else {
    file->streamed_ = read_stream(file->descriptor_);
    file->memory_ = file->streamed_;
    file->size_ = file->memory_.size();
    close(std::exchange(file->descriptor_, -1));
  }
  return file;
}

std::shared_ptr<const File> File::view(std::string_view bytes) {
  const std::shared_ptr<File> file(new File);
  file->size_ = bytes.size();
  file->memory_ = bytes;
  return file;
}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

void File::expect_range(uint64_t offset, size_t count) const {
  require(offset <= size_ && count <= size_ - offset,
          "the file is truncated: it has {} bytes, but {} are needed at offset {}", size_, count, offset);
}

void File::read(uint64_t offset, void* target, size_t count) const {
  expect_range(offset, count);
  auto* const bytes = static_cast<char*>(target);
  if (descriptor_ < 0) {
    std::copy_n(memory_.data() + offset, count, bytes);
    return;
  }
  size_t done = 0;
  while (done < count) {
    const ssize_t got =
        retry_if_interrupted([&] { return pread(descriptor_, bytes + done, count - done, offset + done); });
    if (got < 0) fail("cannot read the file: {}", last_system_error());
    if (got == 0) break;
    done += got;
  }
  // Half of one export and half of the next would load, and give wrong answers.
  struct stat status{};
  require(done == count && fstat(descriptor_, &status) == 0 && modification_time(status) == modified_,
          "the file was overwritten while it was being read");
}

std::string File::read(uint64_t offset, size_t count) const {
  expect_range(offset, count);
  std::string bytes(count, '\0');
  read(offset, bytes.data(), count);
  return bytes;
}

std::string File::head(size_t count) const { return read(0, std::min<uint64_t>(count, size_)); }

std::shared_ptr<const File> open_named_file(const std::string& path) {
  return at_place(path, [&] { return File::open(path); });
}

AtomicWriter::AtomicWriter(std::string path) : path_(std::move(path)), destination_(follow_links(path_)) {
  struct stat existing{};
  const bool exists = stat(path_.c_str(), &existing) == 0;
  if (exists && !S_ISREG(existing.st_mode)) {
    descriptor_ = open(path_.c_str(), O_WRONLY | O_CLOEXEC);
    check(descriptor_ >= 0);
    return;
  }
  check(!exists || access(path_.c_str(), W_OK) == 0);
  const std::string folder = destination_.substr(0, destination_.rfind('/') + 1);
  for (int attempt = 0; descriptor_ < 0; ++attempt) {
    temporary_ = format("{}.tinfer-{}-{}.tmp", folder, getpid(), attempt);
    descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    check(descriptor_ >= 0 || errno == EEXIST);
  }
  if (exists) fchmod(descriptor_, existing.st_mode & 0777);
}

AtomicWriter::~AtomicWriter() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicWriter::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = retry_if_interrupted([&] { return ::write(descriptor_, bytes.data(), bytes.size()); });
    check(written > 0);
    bytes.remove_prefix(written);
  }
}

void AtomicWriter::write_at(uint64_t offset, std::string_view bytes) {
  check(lseek(descriptor_, static_cast<off_t>(offset), SEEK_SET) >= 0);
  write(bytes);
  check(lseek(descriptor_, 0, SEEK_END) >= 0);
}

void AtomicWriter::commit() {
  // Some file systems report a full disk only when the data is flushed.
  if (!temporary_.empty()) check(fsync(descriptor_) == 0);
  check(close(std::exchange(descriptor_, -1)) == 0);
  if (!temporary_.empty()) check(std::rename(temporary_.c_str(), destination_.c_str()) == 0);
  temporary_.clear();
}

void AtomicWriter::check(bool succeeded) const {
  if (!succeeded) fail("cannot write {}: {}", path_, last_system_error());
}

void write_file(const std::string& path, std::string_view bytes) {
  AtomicWriter writer(path);
  writer.write(bytes);
  writer.commit();
}

}  // namespace tinfer
