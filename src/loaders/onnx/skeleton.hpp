// Reading a model without its weights.
#pragma once

#include <string>

#include "core/file.hpp"

namespace tinfer {

/// A smaller tensor is read at once: it may be a shape, or some other value that the rules of an operator need.
inline constexpr uint64_t kMinSkippedBytes = 1024;

/// The file's ModelProto, still serialised, in which the elements of each large tensor are replaced by their place in
/// the file (`TensorProto.skipped`). They are stepped over unread: the generated parser would copy them all, and
/// stops at 2 GB.
std::string read_model_skeleton(const File& file);

}  // namespace tinfer
