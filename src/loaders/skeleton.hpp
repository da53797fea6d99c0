// Reading a protocol buffer without the weights in it.
#pragma once

#include <span>
#include <string>

#include "core/file.hpp"

namespace tinfer {

/// A smaller tensor is read at once: it may be a shape, or some other value that the rules of an operator need.
inline constexpr uint64_t kMinSkippedBytes = 1024;

/// A field that leads to weights: the message `parent` holds the message `child` under that number.
struct Route {
  static constexpr std::string_view kElements = "elements";  ///< The child that is stepped over.

  std::string_view parent;
  uint64_t field;
  std::string_view child;
};

/// The file's message, of the type `root` and still serialised, in which the elements of each large tensor are
/// replaced by their place in the file (`TensorProto.skipped`). They are stepped over unread: the generated parser
/// would copy them all, and stops at 2 GB.
std::string read_skeleton(const File& file, std::string_view root, std::span<const Route> routes);

}  // namespace tinfer
