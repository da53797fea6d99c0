// A copy of a model that declares what was inferred about it.
#pragma once

#include <string>

#include "tinfer/inspect.hpp"

namespace tinfer {

void save_annotated_onnx(const std::string& source, const GraphInfo& graph, const std::string& destination);

}  // namespace tinfer
