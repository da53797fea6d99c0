// NumPy's format for one array.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "tinfer/op/function_ref.hpp"
#include "tinfer/tensor.hpp"

namespace tinfer {

/// Fills `target` with the next `count` bytes of a stream, or throws.
using ReadNext = FunctionRef<void(void* target, size_t count)>;

/// Reads a stream of `size` bytes. For `expected`, see `load_npy`.
Tensor read_npy(ReadNext read, uint64_t size, DType expected = DType::undefined);

/// Passes the file to `write` in pieces.
void write_npy(const Tensor& tensor, FunctionRef<void(std::string_view)> write);

}  // namespace tinfer
