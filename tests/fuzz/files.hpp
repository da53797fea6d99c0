// For the targets whose readers take a path.
#pragma once

#include <string>
#include <string_view>

namespace tinfer::fuzz {

/// Writes a file in a folder that is removed when the process ends, and returns its path.
std::string put_file(const std::string& name, std::string_view content);

/// Reads each array of an .npy or .npz file: whole, a few rows at a time, and from its last row.
void exercise_arrays(const std::string& path);

/// Reads each split of a data set, in order and shuffled.
void exercise_dataset(const std::string& path);

}  // namespace tinfer::fuzz
