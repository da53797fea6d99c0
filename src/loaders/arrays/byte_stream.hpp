// The bytes of an array from front to back, whether they are a whole file or a member of a zip archive.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "core/file.hpp"

struct z_stream_s;

namespace tinfer {

/// Where the bytes lie, and how they are stored.
struct StoredBytes {
  std::shared_ptr<const File> file;
  uint64_t offset = 0;
  uint64_t stored_size = 0;
  uint64_t size = 0;  ///< Once inflated.
  bool deflated = false;
  std::optional<uint32_t> crc;
};

void expect_sound_zip(bool sound);

class ByteStream {
 public:
  explicit ByteStream(StoredBytes source);

  uint64_t remaining() const { return source_.size - position_; }

  /// Throws unless all `count` bytes are there. The last byte comes with a check of the CRC.
  void read(void* target, size_t count);
  void skip(uint64_t count);

  /// Only for bytes that are not deflated. It gives up the CRC.
  void seek(uint64_t position) {
    position_ = position;
    crc_ = 0;
    source_.crc.reset();
  }

 private:
  struct EndInflation {
    void operator()(z_stream_s* stream) const;
  };

  void inflate_into(unsigned char* target, size_t count);

  StoredBytes source_;
  uint64_t position_ = 0;
  uint32_t crc_ = 0;
  std::unique_ptr<z_stream_s, EndInflation> inflater_;
  std::vector<unsigned char> deflated_;  // The piece of the file that is being inflated.
  uint64_t consumed_ = 0;                // The stored bytes up to the end of that piece.
};

}  // namespace tinfer
