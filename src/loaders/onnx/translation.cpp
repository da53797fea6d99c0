#include "loaders/onnx/translation.hpp"

#include "core/error.hpp"
#include "ops/registry.hpp"

namespace tinfer {

ValueId OnnxNode::input(size_t index) const {
  require(has_input(index), "input {} is missing", index);
  return inputs[index];
}

void OnnxNode::set_input(size_t index, ValueId value) {
  if (inputs.size() <= index) inputs.resize(index + 1, kNoValue);
  inputs[index] = value;
}

bool can_translate(std::string_view op) { return Registry::builtin().contains(op) || find_expansion(op) != nullptr; }

ValueIds translate(Builder& b, OnnxNode& node) {
  upgrade(b, node);
  Expansion expansion = find_legacy_expansion(node.op, node.opset);
  if (expansion == nullptr) expansion = find_expansion(node.op);
  if (expansion == nullptr) return add_as_it_is(b, node);
  const ValueIds outputs = expansion(b, node);
  if (!b.has_unsupported()) expect_all_read(node.attributes);
  return outputs;
}

ValueIds add_as_it_is(Builder& b, const OnnxNode& node) {
  return b.add(node.op, node.inputs, node.attributes, node.output_count, node.subgraphs);
}

Tensor tensor_of(const Attribute& attribute) {
  return std::visit(
      []<class T>(const T& value) {
        if constexpr (std::is_same_v<T, Tensor>) {
          return value;
        } else if constexpr (dtype_of<T> != DType::undefined) {
          return Tensor::scalar(value);
        } else {
          return Tensor::of(value);
        }
      },
      attribute);
}

}  // namespace tinfer
