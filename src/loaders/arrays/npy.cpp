#include "loaders/arrays/npy.hpp"

#include <algorithm>
#include <cstring>

#include "core/error.hpp"
#include "core/strided.hpp"
#include "core/text.hpp"
#include "loaders/arrays/npy_header.hpp"
#include "loaders/elements.hpp"
#include "tinfer/op/dtypes.hpp"

namespace tinfer {
namespace {

constexpr DTypeSet kComplexTypes{DType::complex64, DType::complex128};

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

void reverse_each_word(std::span<std::byte> bytes, size_t word) {
  for (size_t start = 0; start < bytes.size(); start += word) std::ranges::reverse(bytes.subspan(start, word));
}

Tensor read_npy_numbers(ReadNext read, const NpyHeader& header, DType dtype) {
  Tensor tensor(dtype, header.shape);
  read(tensor.raw(), tensor.bytes());
  if (header.big_endian) {
    reverse_each_word({tensor.raw(), tensor.bytes()}, size_of(dtype) / (kComplexTypes.contains(dtype) ? 2 : 1));
  }
  normalize_elements(tensor);
  return tensor;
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

Tensor read_npy_strings(ReadNext read, const NpyHeader& header) {
  Tensor tensor(DType::string, header.shape);
  for (std::string& text : tensor.values<std::string>()) {
    if (header.kind == 'U') {
      text = read_utf32(read, header);
    } else {
      text.resize(header.item_bytes);
      read(text.data(), text.size());
    }
    text.erase(text.find_last_not_of('\0') + 1);
  }
  return tensor;
}

// `stored` has the right shape, but its first axis varies fastest.
Tensor from_fortran_order(const Tensor& stored) {
  const Shape& shape = stored.shape();
  Tensor result(stored.dtype(), shape);
  Strides strides;
  for (int axis = 0; axis < shape.rank(); ++axis) strides.push_back(shape.product(0, axis));
  const StridedWalk walk(shape, {strides});
  dispatch_size(stored.dtype(), [&]<class T>() {
    walk.for_each_run([&](const StridedWalk::Run& run) {
      const T* const source = reinterpret_cast<const T*>(stored.raw()) + run.offsets[0];
      T* const target = reinterpret_cast<T*>(result.raw()) + run.position;
      for (int64_t index = 0; index < run.count; ++index) target[index] = source[index * walk.inner_stride(0)];
    });
  });
  return result;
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

Tensor read_npy(ReadNext read, uint64_t size, DType expected) {
  const NpyHeader header = read_npy_header(read, size);
  const DType dtype = npy_dtype(header, expected);
  const int64_t count = checked_count(dtype, header.shape);
  require(count <= size / std::max<int64_t>(header.item_bytes, 1),
          "the file is truncated: {}{} has {} elements of {} bytes, but only {} bytes follow the header", dtype,
          header.shape, count, header.item_bytes, size);
  const Tensor tensor = dtype == DType::string ? read_npy_strings(read, header) : read_npy_numbers(read, header, dtype);
  return header.fortran_order ? from_fortran_order(tensor) : tensor;
}

void write_npy(const Tensor& tensor, FunctionRef<void(std::string_view)> write) {
  require(tensor.defined(), "there is no tensor to save");
  if (tensor.dtype() == DType::string) return write_npy_strings(tensor, write);
  write(encode_npy_header(npy_kind(tensor.dtype()), static_cast<int64_t>(size_of(tensor.dtype())), tensor.shape()));
  write({reinterpret_cast<const char*>(tensor.raw()), tensor.bytes()});
}

}  // namespace tinfer
