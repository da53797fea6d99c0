// NumPy's format for several arrays: a zip archive of `.npy` files.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/file.hpp"
#include "loaders/arrays/byte_stream.hpp"
#include "tinfer/arrays.hpp"

namespace tinfer {

struct NpzMember {
  std::string name;  ///< Without its ".npy".
  StoredBytes bytes;
};

std::vector<NpzMember> list_npz(const std::shared_ptr<const File>& file);

void write_npz(const std::vector<NamedValue>& arrays, AtomicWriter& writer);

}  // namespace tinfer
