#pragma once

#include <zlib.h>

#include <array>
#include <cstdint>
#include <memory>

#include "core/file.hpp"

namespace tinfer {

/// The content of a gzip file, from front to back.
class GzipReader {
 public:
  /// No content is larger than this many times its file.
  static constexpr uint64_t kMaxRatio = 1032;

  static bool recognizes(const File& file) { return file.head(2) == "\x1f\x8b"; }

  explicit GzipReader(std::shared_ptr<const File> file);
  GzipReader(const GzipReader&) = delete;
  GzipReader& operator=(const GzipReader&) = delete;
  ~GzipReader();

  /// Throws unless there are `count` more bytes.
  void read(void* target, size_t count);

  /// Throws unless the content ends here, with the right checksum.
  void finish();

 private:
  /// Inflates at most `count` bytes, perhaps none, and returns their number.
  size_t inflate_some(std::byte* target, size_t count);

  std::shared_ptr<const File> file_;
  uint64_t offset_ = 0;
  bool member_ended_ = false;
  z_stream stream_{};
  std::array<Bytef, 1 << 15> input_;
};

}  // namespace tinfer
