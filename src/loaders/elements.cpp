#include "loaders/elements.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "loaders/skeleton.hpp"
#include "ops/constant.hpp"
#include "tinfer/op/dtypes.hpp"

namespace tinfer {

int64_t checked_count(DType dtype, const Shape& shape) { return Tensor::view(dtype, shape, nullptr).size(); }

uint64_t packed_bytes(DType dtype, int64_t count) {
  const uint64_t bits = bits_of(dtype);
  return count / 8 * bits + (count % 8 * bits + 7) / 8;
}

void unpack_elements(const void* packed, Tensor& tensor) {
  const auto* const source = static_cast<const std::byte*>(packed);
  std::byte* const target = tensor.raw();
  const int bits = bits_of(tensor.dtype());
  if (bits >= 8) {
    std::copy_n(source, tensor.bytes(), target);
  } else {
    for (int64_t index = 0, count = tensor.size(); index < count; ++index) {
      const std::byte* const first = source + index * bits / 8;
      const int shift = static_cast<int>(index * bits % 8);
      target[index] = first[0] >> shift | (shift + bits > 8 ? first[1] << (8 - shift) : std::byte{0});
    }
  }
  normalize_elements(tensor);
}

void normalize_elements(Tensor& tensor) {
  const std::span bytes(reinterpret_cast<uint8_t*>(tensor.raw()), tensor.bytes());
  if (tensor.dtype() == DType::boolean) {
    for (uint8_t& byte : bytes) byte = byte != 0 ? 1 : 0;
  } else if (const int bits = bits_of(tensor.dtype()); bits < 8) {
    for (uint8_t& byte : bytes) byte &= (1 << bits) - 1;
  }
}

void expect_stored_bytes(DType dtype, const Shape& shape, uint64_t stored) {
  require(dtype != DType::string, "strings cannot be stored as raw bytes");
  const uint64_t needed = packed_bytes(dtype, checked_count(dtype, shape));
  require(stored == needed, "{}{} takes {} bytes, but {} are stored", dtype, shape, needed, stored);
}

void read_elements(const File& file, uint64_t offset, Tensor& tensor, ThreadPool& pool) {
  if (bits_of(tensor.dtype()) < 8) {
    unpack_elements(file.read(offset, packed_bytes(tensor.dtype(), tensor.size())).data(), tensor);
  } else {
    pool.for_ranges(static_cast<int64_t>(tensor.bytes()), 1, [&](int64_t begin, int64_t end, Scratch&) {
      file.read(offset + begin, tensor.raw() + begin, end - begin);
    });
    normalize_elements(tensor);
  }
}

OpPtr file_constant(const std::shared_ptr<const File>& file, uint64_t offset, uint64_t length, DType dtype,
                    const Shape& shape) {
  expect_stored_bytes(dtype, shape, length);
  require(offset <= file->size() && length <= file->size() - offset,
          "{} bytes at {} are past the end of the file, at {}", length, offset, file->size());
  const auto read = [file, offset](Tensor& tensor, ThreadPool& pool) { read_elements(*file, offset, tensor, pool); };
  if (length >= kMinSkippedBytes) return make_op<StoredConstant>(dtype, shape, read);
  Tensor tensor(dtype, shape);
  ThreadPool this_thread;
  read(tensor, this_thread);
  return make_op<Constant>(tensor);
}

}  // namespace tinfer
