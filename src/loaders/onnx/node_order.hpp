#pragma once

#include <string>
#include <vector>

#include "loaders/onnx/schema_fwd.hpp"

namespace tinfer {

using NodeProtos = std::vector<const onnx::NodeProto*>;

/// The nodes, each after those that it or its subgraphs read from, and otherwise as in the file. Throws on a cycle.
NodeProtos ordered_nodes(const onnx::GraphProto& graph);
NodeProtos ordered_nodes(const onnx::FunctionProto& function);

/// The node's name, or that of its first output if it has none.
const std::string& name_of(const onnx::NodeProto& node);

}  // namespace tinfer
