#include "fuzz/wire.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <random>
#include <string_view>

namespace tinfer::fuzz {
namespace {

constexpr int kVarint = 0;
constexpr int kDelimited = 2;
constexpr auto kEdgeNumbers = std::to_array<int64_t>({16, 33, 64, 255, 65536, INT32_MAX, 1LL << 32, INT64_MAX});

struct WireField {
  uint64_t tag;
  std::string content;
};
using WireFields = std::vector<WireField>;

std::optional<uint64_t> take_varint(std::string_view& bytes) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    value |= uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return value;
  }
  return std::nullopt;
}

std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

/// Empty if the bytes are no message.
WireFields parse_fields(std::string_view bytes) {
  WireFields fields;
  while (!bytes.empty()) {
    const uint64_t tag = take_varint(bytes).value_or(0);
    const uint64_t type = tag & 7;
    if (tag < 8 || (type > kDelimited && type != 5)) return {};
    const std::optional<uint64_t> number = type == 1 ? 8 : type == 5 ? 4 : take_varint(bytes);
    if (!number || (type != kVarint && *number > bytes.size())) return {};
    fields.push_back({tag, type == kVarint ? varint(*number) : std::string(bytes.substr(0, *number))});
    if (type != kVarint) bytes.remove_prefix(*number);
  }
  return fields;
}

std::string join_fields(const WireFields& fields) {
  std::string bytes;
  for (const auto& [tag, content] : fields) {
    bytes += varint(tag) + ((tag & 7) == kDelimited ? varint(content.size()) : "") + content;
  }
  return bytes;
}

int64_t edge_number(std::mt19937& random) {
  const int64_t magnitude = random() % 3 == 0 ? kEdgeNumbers[random() % kEdgeNumbers.size()] : random() % 10;
  return random() % 5 == 0 ? -magnitude - static_cast<int64_t>(random() % 2) : magnitude;
}

class WireMutator {
 public:
  explicit WireMutator(unsigned seed) : random_(seed) {}

  void change(std::string& message) {
    WireFields fields = parse_fields(message);
    if (fields.empty() || one_in(40)) return change_bytes(message);
    const auto field = fields.begin() + below(fields.size());
    if (one_in(20)) {
      fields.erase(field);
    } else if (one_in(20)) {
      fields.push_back(WireField(*field));
    } else if (one_in(8)) {
      borrow(*field, fields);
    } else if ((field->tag & 7) == kVarint) {
      field->content = varint(edge_number(random_));
    } else {
      change(field->content);
    }
    message = join_fields(fields);
  }

 private:
  int64_t below(size_t count) { return static_cast<int64_t>(random_() % count); }
  bool one_in(int count) { return below(count) == 0; }

  /// Gives a part of `field` the content of a part of a sibling: so a node gets another's input, name or operator.
  void borrow(WireField& field, const WireFields& siblings) {
    WireFields own = parse_fields(field.content);
    const WireFields other = parse_fields(siblings[below(siblings.size())].content);
    if (own.empty() || other.empty()) return;
    WireField& target = own[below(own.size())];
    const WireField& source = other[below(other.size())];
    if (one_in(3) || (target.tag & 7) != (source.tag & 7)) {
      own.push_back(source);
    } else {
      target.content = source.content;
    }
    field.content = join_fields(own);
  }

  void change_bytes(std::string& bytes) {
    constexpr size_t kRoom = 16;
    const size_t size = bytes.size();
    bytes.resize(size + kRoom);
    bytes.resize(mutate_words(reinterpret_cast<uint8_t*>(bytes.data()), size, bytes.size(), random_()));
  }

  std::mt19937 random_;
};

}  // namespace

std::vector<std::string> parts_of(const uint8_t* data, size_t size) {
  std::vector<std::string> parts;
  for (WireField& field : parse_fields(std::string(data, data + size))) parts.push_back(std::move(field.content));
  return parts;
}

size_t mutate_message(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  std::string message(data, data + size);
  WireMutator(seed).change(message);
  return message.copy(reinterpret_cast<char*>(data), max_size);
}

size_t mutate_words(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  std::mt19937 random(seed);
  if (size < 4 || random() % 2 == 0) return LLVMFuzzerMutate(data, size, max_size);
  const auto word = static_cast<int32_t>(edge_number(random));
  std::memcpy(data + random() % (size / 4) * 4, &word, sizeof word);
  return size;
}

}  // namespace tinfer::fuzz
