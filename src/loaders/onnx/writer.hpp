// Writing a model that was read without its weights.
#pragma once

#include <memory>
#include <string>

#include "core/file.hpp"
#include "loaders/onnx/schema_fwd.hpp"

namespace tinfer {

/// Writes `model`, which was parsed from `source`, atomically and with all its weights. External data stays where it
/// is if `path` can refer to it there, and is otherwise copied to `path` + ".data".
void write_onnx_model(onnx::ModelProto& model, const std::shared_ptr<const File>& source, const std::string& path);

}  // namespace tinfer
