#include "loaders/elements.hpp"

#include <algorithm>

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

}  // namespace tinfer
