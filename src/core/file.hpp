// Reading and writing files.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace tinfer {

/// Bytes that any thread can read at any offset: an open file, or memory.
/// It stays readable if its path is removed or renamed over. Errors give the cause, and the caller puts the path
/// in front, as it does for errors in the content.
class File {
 public:
  /// A pipe or device, which cannot be read twice, is read whole at once.
  static std::shared_ptr<const File> open(const std::string& path);

  /// The memory must outlive the file.
  static std::shared_ptr<const File> view(std::string_view bytes);

  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  /// Empty for memory.
  const std::string& path() const { return path_; }
  uint64_t size() const { return size_; }

  /// Throws unless all `count` bytes are there, and are what they were when the file was opened.
  void read(uint64_t offset, void* target, size_t count) const;
  std::string read(uint64_t offset, size_t count) const;

  /// The first `count` bytes, or all if there are fewer.
  std::string head(size_t count) const;

 private:
  File() = default;
  void expect_range(uint64_t offset, size_t count) const;

  std::string path_;
  uint64_t size_ = 0;
  int descriptor_ = -1;  // Negative if the content is in `memory_`.
  int64_t modified_ = 0;
  std::string_view memory_;
  std::string streamed_;
};

/// As `File::open`, with the path in front of its error.
std::shared_ptr<const File> open_named_file(const std::string& path);

/// Writes a file under a temporary name, and puts it in place only once it is complete.
/// A pipe or device is written directly. Errors name the path.
class AtomicWriter {
 public:
  explicit AtomicWriter(std::string path);
  AtomicWriter(const AtomicWriter&) = delete;
  AtomicWriter& operator=(const AtomicWriter&) = delete;

  /// Without a `commit`, what was written is discarded.
  ~AtomicWriter();

  void write(std::string_view bytes);

  /// Whether `write_at` can replace bytes that were written: not so in a pipe or device.
  bool seekable() const { return !temporary_.empty(); }
  void write_at(uint64_t offset, std::string_view bytes);

  void commit();

 private:
  void check(bool succeeded) const;

  std::string path_;
  std::string destination_;  // The path with its links followed, so that a link is written through, not replaced.
  std::string temporary_;
  int descriptor_ = -1;
};

/// Writes a whole file atomically.
void write_file(const std::string& path, std::string_view bytes);

}  // namespace tinfer
