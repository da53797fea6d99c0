// The `.pb` files of ONNX's test layout, which hold one input or output each.
#pragma once

#include <memory>

#include "core/file.hpp"
#include "tinfer/arrays.hpp"

namespace tinfer {

NamedValue read_onnx_value(const std::shared_ptr<const File>& file, PbMessage message);

/// Whether the file holds a TensorProto.
bool is_onnx_tensor(const File& file);

}  // namespace tinfer
