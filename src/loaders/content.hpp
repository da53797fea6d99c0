// Telling files apart by their first bytes, since names are no guide.
#pragma once

#include <string_view>

#include "core/file.hpp"

namespace tinfer {

/// Protocol buffers have no signature. They are told by their first fields, and an `unknown` file may be one too.
enum class ContentKind { unknown, onnx_model, onnx_value, graph_def, saved_model, tflite, npy, zip, image, other };

struct Content {
  ContentKind kind = ContentKind::unknown;
  std::string_view description;  ///< Completes "this file is ...".
  std::string_view advice;

  bool may_be(ContentKind message) const { return kind == message || kind == ContentKind::unknown; }
};

inline constexpr std::string_view kModelComesFirst = "the model comes first, and then its inputs";
inline constexpr std::string_view kExportCheckpoint =
    "build the model in Python, restore it, export it with "
    "`tf.saved_model.save(model, \"folder\")`, and load that folder";

Content identify(const File& file);

/// The same for a file that should be a model. Throws if it is known to be something else.
Content identify_model(const File& file);

/// Throws an error that says what the file is instead of `wanted`.
[[noreturn]] void reject_content(const Content& content, std::string_view wanted);

}  // namespace tinfer
