// From the bytes that a file stores to the elements of a tensor.
#pragma once

#include <bit>
#include <cstdint>

#include "tinfer/tensor.hpp"

namespace tinfer {

static_assert(std::endian::native == std::endian::little, "little-endian files are read straight into tensors");

/// The number of elements of such a tensor. Throws if a size is negative or the whole too large; allocates nothing.
int64_t checked_count(DType dtype, const Shape& shape);

/// The bytes that `count` elements take when those narrower than a byte are packed.
uint64_t packed_bytes(DType dtype, int64_t count);

/// Fills a tensor from `packed_bytes` bytes, in which narrow elements fill each byte from its lowest bit.
void unpack_elements(const void* packed, Tensor& tensor);

/// Clears the bits that a bool or narrow element must not have. Kernels rely on that; files promise nothing.
void normalize_elements(Tensor& tensor);

}  // namespace tinfer
