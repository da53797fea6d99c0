#include "data/dataset/gzip.hpp"

#include <algorithm>
#include <new>
#include <utility>

#include "core/error.hpp"

namespace tinfer {

GzipReader::GzipReader(std::shared_ptr<const File> file) : file_(std::move(file)) {
  constexpr int kGzipWrapper = 16;
  if (inflateInit2(&stream_, MAX_WBITS + kGzipWrapper) != Z_OK) throw std::bad_alloc();
}

GzipReader::~GzipReader() { inflateEnd(&stream_); }

size_t GzipReader::inflate_some(std::byte* target, size_t count) {
  if (stream_.avail_in == 0) {
    stream_.next_in = input_.data();
    stream_.avail_in = std::min<uint64_t>(input_.size(), file_->size() - offset_);
    file_->read(offset_, input_.data(), stream_.avail_in);
    offset_ += stream_.avail_in;
  }
  if (member_ended_) inflateReset(&stream_);  // A file may be several gzip files, joined.
  stream_.next_out = reinterpret_cast<Bytef*>(target);
  stream_.avail_out = std::min(count, size_t{1} << 30);
  const int status = inflate(&stream_, Z_NO_FLUSH);
  require(status != Z_BUF_ERROR, "the file is truncated: its compressed data ends early");
  member_ended_ = status == Z_STREAM_END;
  require(status == Z_OK || member_ended_, "the compressed data is damaged: {}",
          stream_.msg != nullptr ? stream_.msg : zError(status));
  return reinterpret_cast<std::byte*>(stream_.next_out) - target;
}

void GzipReader::read(void* target, size_t count) {
  for (size_t done = 0; done < count;) done += inflate_some(static_cast<std::byte*>(target) + done, count - done);
}

void GzipReader::finish() {
  std::byte extra{};
  while (!member_ended_) require(inflate_some(&extra, 1) == 0, "the file has more data than its header says");
}

}  // namespace tinfer
