#pragma once

#include <memory>

#include "core/file.hpp"
#include "loaders/load.hpp"
#include "loaders/onnx/schema_fwd.hpp"

namespace tinfer {

/// Reads all but the large weights (see skeleton.hpp).
void parse_onnx_model(const File& file, onnx::ModelProto& model);

/// The graph keeps the file open, and reads large weights from it when they are evaluated.
LoadedModel load_onnx_model(const std::shared_ptr<const File>& file, const OperatorSet& operators);

}  // namespace tinfer
