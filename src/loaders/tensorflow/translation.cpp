#include "loaders/tensorflow/translation.hpp"

namespace tinfer {
namespace {

TensorFlowExpansion find_tensorflow_expansion(std::string_view op) {
  for (const TensorFlowTable table :
       {tensorflow_arrays_table(), tensorflow_indexing_table(), tensorflow_bins_table(), tensorflow_diagonals_table(),
        tensorflow_lists_table(), tensorflow_math_table(), tensorflow_nn_table()}) {
    for (const auto& [name, expansion] : table) {
      if (name == op) return expansion;
    }
  }
  return nullptr;
}

}  // namespace

ValueIds translate_tensorflow(Builder& b, TensorFlowNode& node) {
  const TensorFlowExpansion expansion = find_tensorflow_expansion(node.op);
  return expansion != nullptr ? expansion(b, node) : b.add_unsupported(node.op, node.inputs, node.output_count, {});
}

ValueId as_int64(Builder& b, ValueId value) { return b.cast(value, DType::int64); }

ValueId as_int64_list(Builder& b, ValueId value) { return b("Reshape", {as_int64(b, value), b.ints({-1})}); }

ValueId cast_to_attribute(Builder& b, const TensorFlowNode& node, ValueId value, std::string_view name,
                          DType fallback) {
  return b.cast(value, node.attributes.get<DType>(name, fallback));
}

Ints constant_ints(const Builder& b, const TensorFlowNode& node, size_t index) {
  const Tensor* tensor = b.find_constant(node.input(index));
  if (tensor == nullptr) fail(ErrorCode::unsupported, "input {} must be a constant", index);
  if (tensor->dtype() == DType::int32) return {tensor->data<int32_t>(), tensor->data<int32_t>() + tensor->size()};
  require(tensor->dtype() == DType::int64, "input {} is {}, expected int32 or int64", index, tensor->dtype());
  return {tensor->data<int64_t>(), tensor->data<int64_t>() + tensor->size()};
}

int64_t constant_int(const Builder& b, const TensorFlowNode& node, size_t index) {
  const Ints values = constant_ints(b, node, index);
  require(values.size() == 1, "input {} has {} elements, expected 1", index, values.size());
  return values[0];
}

}  // namespace tinfer
