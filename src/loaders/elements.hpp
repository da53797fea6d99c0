// From the bytes that a file stores to the elements of a tensor.
#pragma once

#include <bit>
#include <cstdint>

#include "core/file.hpp"
#include "tinfer/op/op.hpp"
#include "tinfer/op/thread_pool.hpp"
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

/// Throws unless such a tensor takes `stored` bytes in a file.
void expect_stored_bytes(DType dtype, const Shape& shape, uint64_t stored);

/// Fills a tensor from the bytes at `offset`.
void read_elements(const File& file, uint64_t offset, Tensor& tensor, ThreadPool& pool);

/// The constant in those bytes. A small one is read at once, and a large one only when the model is loaded to run.
OpPtr file_constant(const std::shared_ptr<const File>& file, uint64_t offset, uint64_t length, DType dtype,
                    const Shape& shape);

}  // namespace tinfer
