// The `.pb` files of ONNX's test layout, which hold one input or output each.
#pragma once

#include <memory>

#include "core/file.hpp"
#include "tinfer/arrays.hpp"

namespace tinfer {

NamedValue read_onnx_value(const std::shared_ptr<const File>& file, PbMessage message);

}  // namespace tinfer
