// NumPy's format for several arrays: a zip archive of `.npy` files.
#pragma once

#include <string_view>
#include <vector>

#include "core/file.hpp"
#include "tinfer/arrays.hpp"
#include "tinfer/op/function_ref.hpp"

namespace tinfer {

/// For `expected`, see `load_npy`.
std::vector<NamedValue> read_npz(const File& file, DType expected = DType::undefined);

/// Passes the file to `write` in pieces.
void write_npz(const std::vector<NamedValue>& arrays, FunctionRef<void(std::string_view)> write);

}  // namespace tinfer
