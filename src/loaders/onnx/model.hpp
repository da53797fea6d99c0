#pragma once

#include <memory>

#include "core/file.hpp"
#include "loaders/load.hpp"

namespace tinfer {

/// The graph keeps the file open, and reads large weights from it when they are evaluated.
LoadedModel load_onnx_model(const std::shared_ptr<const File>& file);

}  // namespace tinfer
