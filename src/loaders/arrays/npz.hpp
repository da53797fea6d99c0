// NumPy's format for several arrays: a zip archive of `.npy` files.
#pragma once

#include <memory>
#include <vector>

#include "core/file.hpp"
#include "loaders/arrays/zip_directory.hpp"
#include "tinfer/arrays.hpp"

namespace tinfer {

/// The members, named without their ".npy".
std::vector<ZipMember> list_npz(const std::shared_ptr<const File>& file);

void write_npz(const std::vector<NamedValue>& arrays, AtomicWriter& writer);

}  // namespace tinfer
