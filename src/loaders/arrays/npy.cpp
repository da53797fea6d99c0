#include "loaders/arrays/npy.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "core/error.hpp"
#include "core/strided.hpp"
#include "core/text.hpp"
#include "loaders/elements.hpp"
#include "tinfer/op/dtypes.hpp"

namespace tinfer {
namespace {

constexpr DTypeSet kComplexTypes{DType::complex64, DType::complex128};
constexpr int64_t kFortranBlockBytes = 32 << 20;
constexpr int64_t kFortranPieceBytes = 1 << 18;

/// Fills `target` with the next `count` bytes of elements, or throws.
using ReadNext = FunctionRef<void(void* target, size_t count)>;

char npy_kind(DType dtype) {
  if (kSigned.contains(dtype)) return 'i';
  if (kUnsigned.contains(dtype)) return 'u';
  if (kNativeFloats.contains(dtype) || dtype == DType::float16) return 'f';
  if (kComplexTypes.contains(dtype)) return 'c';
  return dtype == DType::boolean ? 'b' : 'V';
}

DType npy_dtype(const NpyHeader& header, DType expected) {
  if (header.kind == 'U' || header.kind == 'S') return DType::string;
  const auto matches = [&](DType dtype) {
    return dtype != DType::string && npy_kind(dtype) == header.kind && size_of(dtype) == header.item_bytes;
  };
  if (expected != DType::undefined && matches(expected)) return expected;
  if (header.item_bytes == 1 && header.kind == 'V') return DType::uint8;
  if (header.item_bytes == 1 && header.kind == 'f') return DType::float8_e5m2;  // So `ml_dtypes` labels it.
  for (int number = 1; number <= static_cast<int>(kLastDType); ++number) {
    if (matches(static_cast<DType>(number))) return static_cast<DType>(number);
  }
  fail(ErrorCode::unsupported, "NumPy's type '{}{}' has no counterpart in ONNX", header.kind, header.item_bytes);
}

template <size_t kWord>
void reverse_words_of(std::span<std::byte> bytes) {
  for (size_t start = 0; start < bytes.size(); start += kWord) {
    std::array<std::byte, kWord> word;
    std::memcpy(word.data(), &bytes[start], kWord);
    std::ranges::reverse_copy(word, &bytes[start]);
  }
}

void reverse_each_word(std::span<std::byte> bytes, size_t word) {
  if (word == 2) reverse_words_of<2>(bytes);
  if (word == 4) reverse_words_of<4>(bytes);
  if (word == 8) reverse_words_of<8>(bytes);
}

void read_npy_numbers(ReadNext read, const NpyHeader& header, Tensor& tensor) {
  const DType dtype = tensor.dtype();
  read(tensor.raw(), tensor.bytes());
  if (header.big_endian) {
    reverse_each_word({tensor.raw(), tensor.bytes()}, size_of(dtype) / (kComplexTypes.contains(dtype) ? 2 : 1));
  }
  normalize_elements(tensor);
}

std::string read_utf32(ReadNext read, const NpyHeader& header) {
  std::u32string codes(header.item_bytes / 4, 0);
  read(codes.data(), header.item_bytes);
  if (header.big_endian) reverse_each_word(std::as_writable_bytes(std::span(codes)), 4);
  std::string text;
  for (const char32_t code : codes) {
    require(is_code_point(code), "a string holds {:#x}, which is not a character", static_cast<uint32_t>(code));
    append_utf8(text, code);
  }
  return text;
}

void read_npy_elements(ReadNext read, const NpyHeader& header, Tensor& tensor) {
  if (tensor.dtype() != DType::string) return read_npy_numbers(read, header, tensor);
  for (std::string& text : tensor.values<std::string>()) {
    if (header.kind == 'U') {
      text = read_utf32(read, header);
    } else {
      text.resize(header.item_bytes);
      read(text.data(), text.size());
    }
    text.erase(text.find_last_not_of('\0') + 1);
  }
}

// Puts `piece`, which holds the elements of `result` from `begin` on in Fortran order, in its place.
void scatter_fortran_piece(const Tensor& piece, int64_t begin, Tensor& result) {
  Shape shape = result.shape();
  Strides strides = dense_strides(shape);
  std::ranges::reverse(shape);
  std::ranges::reverse(strides);
  const StridedWalk walk(shape, {strides});
  const int64_t stride = walk.inner_stride(0);
  dispatch_size(piece.dtype(), [&]<class T>() {
    walk.for_each_run(begin, begin + piece.size(), [&](const StridedWalk::Run& run) {
      const T* const source = reinterpret_cast<const T*>(piece.raw()) + (run.position - begin);
      T* const target = reinterpret_cast<T*>(result.raw()) + run.offsets[0];
      for (int64_t index = 0; index < run.count; ++index) target[index * stride] = source[index];
    });
  });
}

std::optional<std::string> to_utf32_bytes(std::string_view text) {
  std::string bytes;
  while (const std::optional<char32_t> code = take_utf8(text)) bytes.append(reinterpret_cast<const char*>(&*code), 4);
  return text.empty() ? std::optional(bytes) : std::nullopt;
}

// As Unicode if all are valid UTF-8, or else as bytes.
void write_npy_strings(const Tensor& tensor, FunctionRef<void(std::string_view)> write) {
  const std::span<const std::string> texts = tensor.values<std::string>();
  std::vector<std::string> items;
  for (const std::string& text : texts) {
    if (std::optional<std::string> bytes = to_utf32_bytes(text)) items.push_back(std::move(*bytes));
  }
  const bool unicode = items.size() == texts.size();
  if (!unicode) items.assign(texts.begin(), texts.end());
  size_t width = unicode ? 4 : 1;
  for (const std::string& item : items) width = std::max(width, item.size());
  std::string bytes = encode_npy_header(unicode ? 'U' : 'S', static_cast<int64_t>(width), tensor.shape());
  for (const std::string& item : items) bytes.append(item).append(width - item.size(), '\0');
  write(bytes);
}

}  // namespace

NpyReader::NpyReader(const StoredBytes& source, DType expected)
    : source_(source), stream_(source), header_(read_npy_header(stream_)), dtype_(npy_dtype(header_, expected)) {
  const int64_t count = checked_count(dtype_, shape());
  require(count <= stream_.remaining() / std::max<int64_t>(header_.item_bytes, 1),
          "the file is truncated: {}{} has {} elements of {} bytes, but only {} bytes follow the header", dtype_,
          shape(), count, header_.item_bytes, stream_.remaining());
  if (shape().rank() < 2 || count == 0) header_.fortran_order = false;
}

Tensor NpyReader::allocate_rows(int64_t rows) const {
  if (shape().empty()) return {dtype_, rows == 1 ? Shape{} : Shape{0}};
  Shape part = shape();
  part[0] = rows;
  return {dtype_, part};
}

Tensor NpyReader::read(int64_t rows) {
  require(rows >= 0, "expected 0 or more rows to read, got {}", rows);
  rows = std::min(rows, rows_left());
  Tensor result;
  if (header_.fortran_order) {
    result = rows == shape()[0] ? gather_fortran_rows(0, rows) : read_from_blocks(rows);
  } else {
    result = allocate_rows(rows);
    read_npy_elements([&](void* target, size_t count) { stream_.read(target, count); }, header_, result);
    if (rows == rows_left()) stream_.skip(stream_.remaining());
  }
  next_row_ += rows;
  return result;
}

void NpyReader::seek(int64_t row) {
  require(seekable(), "an array that is compressed, in Fortran order or a scalar can only be read in order");
  require(row >= 0 && row <= shape()[0], "expected a row from 0 to {}, got {}", shape()[0], row);
  stream_.seek(first_element_ + row * shape().product(1, shape().rank()) * header_.item_bytes);
  next_row_ = row;
}

Tensor NpyReader::read_from_blocks(int64_t rows) {
  const int64_t row_size = shape().product(1, shape().rank());
  if (!block_.defined() || next_row_ + rows > block_start_ + block_.shape()[0]) {
    const int64_t fitting = kFortranBlockBytes / std::max<int64_t>(row_size * header_.item_bytes, 1);
    block_ = {};
    block_ = gather_fortran_rows(next_row_, std::clamp(fitting, rows, rows_left()));
    block_start_ = next_row_;
  }
  Tensor result = allocate_rows(rows);
  const std::byte* const start = block_.raw() + (next_row_ - block_start_) * row_size * size_of(dtype_);
  result.assign(Tensor::view(dtype_, result.shape(), start));
  return result;
}

Tensor NpyReader::gather_fortran_rows(int64_t first, int64_t rows) const {
  ByteStream stream(source_);
  read_npy_header(stream);
  stream.skip(first * header_.item_bytes);
  // The wanted rows are a run in each column, with a gap of the other rows between one run and the next.
  const uint64_t gap = (shape()[0] - rows) * header_.item_bytes;
  const uint64_t run = gap == 0 ? stream.remaining() : rows * header_.item_bytes;
  uint64_t left_in_run = run;
  const auto read_runs = [&](void* target, size_t count) {
    for (size_t done = 0; done < count;) {
      if (left_in_run == 0) {
        stream.skip(gap);
        left_in_run = run;
      }
      const size_t part = std::min<uint64_t>(count - done, left_in_run);
      stream.read(static_cast<std::byte*>(target) + done, part);
      done += part;
      left_in_run -= part;
    }
  };
  Tensor result = allocate_rows(rows);
  const auto piece_size = static_cast<int64_t>(kFortranPieceBytes / size_of(dtype_));
  for (int64_t begin = 0; begin < result.size(); begin += piece_size) {
    Tensor piece(dtype_, {std::min(piece_size, result.size() - begin)});
    read_npy_elements(read_runs, header_, piece);
    scatter_fortran_piece(piece, begin, result);
  }
  stream.skip(stream.remaining());
  return result;
}

void write_npy(const Tensor& tensor, FunctionRef<void(std::string_view)> write) {
  require(tensor.defined(), "there is no tensor to save");
  if (tensor.dtype() == DType::string) return write_npy_strings(tensor, write);
  write(encode_npy_header(npy_kind(tensor.dtype()), static_cast<int64_t>(size_of(tensor.dtype())), tensor.shape()));
  write({reinterpret_cast<const char*>(tensor.raw()), tensor.bytes()});
}

}  // namespace tinfer
