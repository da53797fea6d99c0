#pragma once

#include <tinfer_onnx.pb.h>

#include <vector>

namespace tinfer {

/// Every tensor in a model.
struct StoredTensors {
  explicit StoredTensors(onnx::ModelProto& model) {
    add(*model.mutable_graph());
    add_each(*model.mutable_functions());
  }

  void add_each(auto& messages) {
    for (auto& message : messages) add(message);
  }
  void add(onnx::TensorProto& tensor) { all.push_back(&tensor); }
  void add(onnx::SparseTensorProto& sparse) {
    if (sparse.has_values()) add(*sparse.mutable_values());
    if (sparse.has_indices()) add(*sparse.mutable_indices());
  }
  void add(onnx::AttributeProto& attribute) {
    if (attribute.has_t()) add(*attribute.mutable_t());
    if (attribute.has_sparse_tensor()) add(*attribute.mutable_sparse_tensor());
    if (attribute.has_g()) add(*attribute.mutable_g());
    add_each(*attribute.mutable_tensors());
    add_each(*attribute.mutable_sparse_tensors());
    add_each(*attribute.mutable_graphs());
  }
  void add(onnx::NodeProto& node) { add_each(*node.mutable_attribute()); }
  void add(onnx::FunctionProto& function) {
    add_each(*function.mutable_node());
    add_each(*function.mutable_attribute_proto());
  }
  void add(onnx::GraphProto& graph) {
    add_each(*graph.mutable_initializer());
    add_each(*graph.mutable_sparse_initializer());
    add_each(*graph.mutable_node());
  }

  std::vector<onnx::TensorProto*> all;
};

}  // namespace tinfer
