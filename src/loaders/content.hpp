// Telling files apart by their first bytes, since names are no guide.
#pragma once

#include <string_view>

#include "core/file.hpp"

namespace tinfer {

/// Protocol buffers have no signature, so ONNX files are `unknown`.
enum class ContentKind { unknown, npy, zip, image, other };

struct Content {
  ContentKind kind = ContentKind::unknown;
  std::string_view description;  ///< Completes "this file is ...".
  std::string_view advice;
};

inline constexpr std::string_view kModelComesFirst = "the model comes first, and then its inputs";

Content identify(const File& file);

/// Throws an error that says what the file is instead of `wanted`.
[[noreturn]] void reject_content(const Content& content, std::string_view wanted);

}  // namespace tinfer
