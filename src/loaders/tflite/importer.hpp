// From a TFLite file to a graph.
#pragma once

#include <memory>

#include "core/file.hpp"
#include "loaders/load.hpp"

namespace tinfer {

LoadedModel load_tflite_model(const std::shared_ptr<const File>& file, const LoadOptions& options);

}  // namespace tinfer
