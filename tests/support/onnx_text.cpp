#include "support/onnx_text.hpp"

#include <tinfer_onnx.pb.h>

#include <cctype>
#include <random>

namespace tinfer::testing {
namespace {

void write_input(const TextValue& value, onnx::ValueInfoProto& proto) {
  proto.set_name(value.name);
  onnx::TypeProto::Tensor& type = *proto.mutable_type()->mutable_tensor_type();
  type.set_elem_type(static_cast<int>(value.dtype));
  onnx::TensorShapeProto& shape = *type.mutable_shape();
  for (const std::string& size : value.sizes) {
    std::isdigit(size[0]) ? shape.add_dim()->set_dim_value(std::stoll(size)) : shape.add_dim()->set_dim_param(size);
  }
}

onnx::AttributeProto& add_attribute(onnx::NodeProto& node, const std::string& name,
                                    onnx::AttributeProto::AttributeType type) {
  onnx::AttributeProto& attribute = *node.add_attribute();
  attribute.set_name(name);
  attribute.set_type(type);
  return attribute;
}

void write_graph(const TextGraph& graph, onnx::GraphProto& proto);

void write_node(const TextNode& node, onnx::NodeProto& proto) {
  proto.set_op_type(node.op);
  for (const std::string& input : node.inputs) proto.add_input(input);
  proto.add_output(node.output);
  for (const auto& [name, value] : node.attributes) {
    if (const auto* list = std::get_if<std::vector<int64_t>>(&value)) {
      add_attribute(proto, name, onnx::AttributeProto::INTS).mutable_ints()->Add(list->begin(), list->end());
    } else {
      add_attribute(proto, name, onnx::AttributeProto::INT).set_i(std::get<int64_t>(value));
    }
  }
  if (node.body) write_graph(*node.body, *add_attribute(proto, "body", onnx::AttributeProto::GRAPH).mutable_g());
}

void write_graph(const TextGraph& graph, onnx::GraphProto& proto) {
  for (const TextValue& input : graph.inputs) write_input(input, *proto.add_input());
  for (const auto& [name, tensor] : graph.weights) {
    onnx::TensorProto& weight = *proto.add_initializer();
    weight.set_name(name);
    weight.set_data_type(static_cast<int>(tensor.dtype()));
    weight.mutable_dims()->Add(tensor.shape().begin(), tensor.shape().end());
    weight.set_raw_data(bits_of(tensor));
  }
  for (const TextNode& node : graph.nodes) write_node(node, *proto.add_node());
  for (const std::string& output : graph.outputs) proto.add_output()->set_name(output);
}

}  // namespace

std::vector<std::byte> onnx_bytes(const TextGraph& graph) {
  onnx::ModelProto model;
  model.set_ir_version(10);
  model.add_opset_import()->set_version(21);
  write_graph(graph, *model.mutable_graph());
  std::vector<std::byte> bytes(model.ByteSizeLong());
  model.SerializeToArray(bytes.data(), static_cast<int>(bytes.size()));
  return bytes;
}

Tensor noise(const Shape& shape) {
  std::minstd_rand generator(shape.product());
  Tensor tensor(DType::float32, shape);
  for (float& value : tensor.values<float>()) value = static_cast<float>(generator() % 2001) / 1000 - 1;
  return tensor;
}

std::string bits_of(const Tensor& tensor) { return {reinterpret_cast<const char*>(tensor.raw()), tensor.bytes()}; }

TextGraph chain_of_sines(int length) {
  const auto name = [](int index) { return "v" + std::to_string(index); };
  TextGraph chain{.inputs = {{name(0), DType::float32, {"N"}}}, .outputs = {name(length)}};
  for (int index = 0; index < length; ++index) chain.nodes.push_back({"Sin", {name(index)}, name(index + 1)});
  return chain;
}

TextGraph loop_graph(std::vector<TextNode> body, const std::string& next) {
  const TextGraph trip{
      .inputs = {{"trip", DType::int64}, {"go", DType::boolean}, {"old", DType::float32, {"N", "256"}}},
      .nodes = std::move(body),
      .outputs = {"go", next}};
  return {.inputs = {{"x", DType::float32, {"N", "256"}}, {"trips", DType::int64}},
          .weights = {{"w", noise({256, 256})}},
          .nodes = {{"Loop", {"trips", "", "x"}, "y", {}, std::make_shared<TextGraph>(trip)}},
          .outputs = {"y"}};
}

}  // namespace tinfer::testing
