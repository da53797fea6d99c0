#pragma once

#include "core/file.hpp"
#include "tinfer/declarations.hpp"

namespace tinfer {

ModelDeclarations read_onnx_declarations(const File& file);

}  // namespace tinfer
