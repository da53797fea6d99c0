#include "loaders/arrays/npy_header.hpp"

#include <charconv>

#include "core/arithmetic.hpp"
#include "core/error.hpp"

namespace tinfer {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";
constexpr size_t kMaxNpyHeaderBytes = 1 << 20;

void skip_any_of(std::string_view& text, std::string_view characters) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(characters)));
}

int64_t take_size(std::string_view& text) {
  int64_t size = -1;
  const char* const end = std::from_chars(text.data(), text.data() + text.size(), size).ptr;
  require(size >= 0, "the header is damaged: expected a size at \"{}\"", text.substr(0, 20));
  text.remove_prefix(end - text.data());
  return size;
}

// The dictionary's text from the value of `key` on.
std::string_view npy_field(std::string_view dictionary, std::string_view key) {
  const size_t position = dictionary.find(key);
  require(position != std::string_view::npos, "the header is damaged: it has no '{}'", key);
  dictionary.remove_prefix(position + key.size());
  skip_any_of(dictionary, "'\"");
  skip_any_of(dictionary, ": ");
  return dictionary;
}

// Such as '<f4'.
void parse_npy_type(std::string_view text, NpyHeader& header) {
  if (text.starts_with('[')) fail(ErrorCode::unsupported, "the array has named fields; save each as an array");
  skip_any_of(text, "'\"");
  header.big_endian = text.starts_with('>');
  skip_any_of(text, "<>|=");
  require(!text.empty(), "the header is damaged: it names no type");
  header.kind = text.front();
  require(header.kind != 'O',
          "the array holds pickled Python objects, and reading those would run the code in them; "
          "convert it with astype(str) or astype('float32') before saving");
  text.remove_prefix(1);
  const int64_t size = take_size(text);
  require(size <= INT32_MAX, "the header is damaged: an element has {} bytes", size);
  header.item_bytes = header.kind == 'U' ? 4 * size : size;
}

// Such as (2, 3). Python 2 wrote (2L, 3L).
Shape parse_npy_shape(std::string_view text) {
  require(text.starts_with('('), "the header is damaged: its shape is not a tuple");
  Shape shape;
  for (skip_any_of(text, "( "); !text.starts_with(')'); skip_any_of(text, "L, ")) shape.push_back(take_size(text));
  return shape;
}

}  // namespace

NpyHeader read_npy_header(ByteStream& stream) {
  const auto take = [&](size_t count) {
    require(count <= stream.remaining(), "the file is truncated within its header");
    std::string bytes(count, '\0');
    stream.read(bytes.data(), count);
    return bytes;
  };
  require(take(kNpyMagic.size()) == kNpyMagic, "this is not a NumPy array");
  const int version = static_cast<uint8_t>(take(2).front());
  if (version < 1 || version > 3) fail(ErrorCode::unsupported, "version {} of the .npy format is unknown", version);
  uint32_t length = 0;
  take(version == 1 ? 2 : 4).copy(reinterpret_cast<char*>(&length), sizeof(length));
  require(length <= kMaxNpyHeaderBytes, "the header is damaged: it claims {} bytes", length);

  const std::string dictionary = take(length);
  NpyHeader header;
  parse_npy_type(npy_field(dictionary, "descr"), header);
  header.fortran_order = npy_field(dictionary, "fortran_order").starts_with("True");
  header.shape = parse_npy_shape(npy_field(dictionary, "shape"));
  return header;
}

std::string encode_npy_header(char kind, int64_t item_bytes, const Shape& shape) {
  const bool ordered = item_bytes > 1 && kind != 'S';
  std::string dictionary =
      format("{{'descr': '{}{}{}', 'fortran_order': False, 'shape': ({}{}), }}", ordered ? '<' : '|', kind,
             kind == 'U' ? item_bytes / 4 : item_bytes, join(shape, ", "), shape.rank() == 1 ? "," : "");
  // Padded so that the elements are aligned, for those who map the file.
  constexpr int64_t kPrefixBytes = kNpyMagic.size() + 4;
  const int64_t length = round_up(kPrefixBytes + std::ssize(dictionary) + 1, 64) - kPrefixBytes;
  dictionary.resize(length - 1, ' ');
  const std::string version_and_length{1, 0, static_cast<char>(length % 256), static_cast<char>(length / 256)};
  return std::string(kNpyMagic) + version_and_length + dictionary + '\n';
}

}  // namespace tinfer
