#include "loaders/arrays/byte_stream.hpp"

#include <zlib.h>

#include <algorithm>
#include <array>
#include <new>

#include "core/error.hpp"
#include "core/limits.hpp"

namespace tinfer {
namespace {

/// Small enough to be still in the cache when its CRC is taken.
constexpr size_t kStreamPiece = 1 << 18;
/// The most that the deflate format can shrink anything.
constexpr uint64_t kMaxDeflateRatio = 1032;

}  // namespace

void expect_sound_zip(bool sound) { require(sound, "the archive is truncated or damaged"); }

void ByteStream::EndInflation::operator()(z_stream* stream) const {
  inflateEnd(stream);
  delete stream;
}

ByteStream::ByteStream(StoredBytes source) : source_(std::move(source)) {
  // Readers allocate by `size`, so it must be one that the file can hold.
  expect_sound_zip(source_.stored_size <= source_.file->size());
  expect_sound_zip(source_.size / (source_.deflated ? kMaxDeflateRatio : 1) <= source_.stored_size);
  if (!source_.deflated) return;
  check_limit(&Limits::decompressed_bytes, source_.size, "it decompresses to {} bytes");
  inflater_.reset(new z_stream{});
  if (inflateInit2(inflater_.get(), -MAX_WBITS) != Z_OK) throw std::bad_alloc();
}

void ByteStream::read(void* target, size_t count) {
  require(count <= remaining(), "the file is truncated: {} more bytes are needed, but {} are left", count, remaining());
  for (size_t done = 0; done < count; done += kStreamPiece) {
    unsigned char* const piece = static_cast<unsigned char*>(target) + done;
    const size_t size = std::min(count - done, kStreamPiece);
    if (inflater_) {
      inflate_into(piece, size);
    } else {
      source_.file->read(source_.offset + position_, piece, size);
    }
    position_ += size;
    if (source_.crc) crc_ = crc32_z(crc_, piece, size);
  }
  require(remaining() > 0 || crc_ == source_.crc.value_or(0), "the archive is damaged (CRC error)");
}

void ByteStream::skip(uint64_t count) {
  if (!source_.crc && !inflater_) {
    position_ += std::min(count, remaining());
    return;
  }
  std::array<char, 1 << 15> ignored;
  for (uint64_t done = 0; done < count; done += ignored.size()) {
    read(ignored.data(), std::min<uint64_t>(count - done, ignored.size()));
  }
}

void ByteStream::inflate_into(unsigned char* target, size_t count) {
  z_stream& stream = *inflater_;
  stream.next_out = target;
  stream.avail_out = count;
  while (stream.avail_out > 0) {
    if (stream.avail_in == 0) {
      deflated_.resize(std::min<uint64_t>(kStreamPiece, source_.stored_size - consumed_));
      source_.file->read(source_.offset + consumed_, deflated_.data(), deflated_.size());
      consumed_ += deflated_.size();
      stream.next_in = deflated_.data();
      stream.avail_in = deflated_.size();
    }
    const int status = inflate(&stream, Z_NO_FLUSH);
    expect_sound_zip(status == Z_OK || (status == Z_STREAM_END && stream.avail_out == 0));
  }
}

}  // namespace tinfer
