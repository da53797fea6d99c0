#include "loaders/skeleton.hpp"

#include <algorithm>
#include <cstdint>

#include "core/error.hpp"

namespace tinfer {
namespace {

// The generated parser's limits.
constexpr int kMaxMessageDepth = 100;
constexpr uint64_t kMaxSkeletonBytes = INT32_MAX;

enum WireType { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

constexpr uint64_t kSkippedField = 1000;

using Part = std::string_view;  // The type of a message; empty for one that is copied whole.

class SkeletonReader {
 public:
  SkeletonReader(const File& file, std::span<const Route> routes) : file_(file), routes_(routes) {}

  std::string read(Part root) && {
    copy_message(root, file_.size(), 0);
    return std::move(output_);
  }

 private:
  Part child_part(Part parent, uint64_t field) const {
    for (const Route& route : routes_) {
      if (route.field == field && route.parent == parent) return route.child;
    }
    return {};
  }

  void copy_message(Part part, uint64_t end, int depth) {
    if (depth > kMaxMessageDepth) fail(ErrorCode::limit, "subgraphs are nested too deeply");
    while (position_ < end) {
      const uint64_t tag = take_varint();
      require(tag >> 3 != 0, "byte {} starts no field", position_ - 1);
      if ((tag & 7) == kVarint) {
        put_varint(tag);
        put_varint(take_varint());
      } else if ((tag & 7) == kDelimited) {
        copy_delimited(part, tag, depth);
      } else {
        require((tag & 7) == kFixed32 || (tag & 7) == kFixed64, "byte {} starts no field", position_ - 1);
        put_varint(tag);
        copy_bytes((tag & 7) == kFixed32 ? 4 : 8);
      }
    }
    require(position_ == end, "a field runs past the end of its message, at byte {}", end);
  }

  void copy_delimited(Part parent, uint64_t tag, int depth) {
    const uint64_t length = take_varint();
    expect_bytes(length);
    const Part part = length < kMinSkippedBytes ? Part() : child_part(parent, tag >> 3);
    if (part.empty()) {
      put_varint(tag);
      put_varint(length);
      copy_bytes(length);
    } else if (part == Route::kElements) {
      put_message(kSkippedField, [&] {
        uint64_t field = 0;
        for (const uint64_t value : {tag >> 3, position_, length}) {
          put_varint(++field << 3 | kVarint);
          put_varint(value);
        }
      });
      position_ += length;
    } else {
      put_message(tag >> 3, [&] { copy_message(part, position_ + length, depth + 1); });
    }
  }

  // The length comes first but is known last, so it gets five bytes whatever its value.
  template <class Body>
  void put_message(uint64_t field, const Body& put_body) {
    put_varint(field << 3 | kDelimited);
    const size_t start = output_.append(5, '\0').size();
    put_body();
    const uint64_t length = output_.size() - start;
    for (int index = 0; index < 5; ++index) {
      output_[start - 5 + index] = static_cast<char>((length >> (7 * index) & 0x7F) | (index < 4 ? 0x80 : 0));
    }
  }

  void put_varint(uint64_t value) {
    for (; value >= 0x80; value >>= 7) output_ += static_cast<char>(value | 0x80);
    output_ += static_cast<char>(value);
  }

  uint64_t take_varint() {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      expect_bytes(1);
      const auto byte = static_cast<uint8_t>(take_up_to(1).front());
      value |= uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) return value;
    }
    fail("the number before byte {} is too long", position_);
  }

  void copy_bytes(uint64_t count) {
    expect_bytes(count);
    if (output_.size() + count > kMaxSkeletonBytes)
      fail(ErrorCode::limit, "the model has over 2 GB besides its weights");
    for (const uint64_t end = position_ + count; position_ < end;) output_ += take_up_to(end - position_);
  }

  void expect_bytes(uint64_t count) const {
    require(count <= file_.size() - position_, "it ends after {} bytes, {} short of the end of a field", file_.size(),
            count - (file_.size() - position_));
  }

  std::string_view take_up_to(uint64_t count) {
    constexpr uint64_t kWindowBytes = 8192;
    if (position_ >= window_start_ + window_.size()) {
      window_start_ = position_;
      window_ = file_.read(position_, std::min(kWindowBytes, file_.size() - position_));
    }
    const std::string_view bytes = std::string_view(window_).substr(position_ - window_start_, count);
    position_ += bytes.size();
    return bytes;
  }

  const File& file_;
  std::span<const Route> routes_;
  uint64_t position_ = 0;
  uint64_t window_start_ = 0;
  std::string window_;
  std::string output_;
};

}  // namespace

std::string read_skeleton(const File& file, std::string_view root, std::span<const Route> routes) {
  return SkeletonReader(file, routes).read(root);
}

}  // namespace tinfer
