#include "loaders/load.hpp"

#include <doctest/doctest.h>
#include <tinfer_onnx.pb.h>

#include "ops/constant.hpp"
#include "tinfer/op/attributes.hpp"

namespace tinfer {
namespace {

onnx::NodeProto& add_node_proto(onnx::GraphProto& graph, const std::string& op, const Strings& inputs,
                                const std::string& output) {
  onnx::NodeProto& node = *graph.add_node();
  node.set_op_type(op);
  for (const std::string& input : inputs) node.add_input(input);
  node.add_output(output);
  return node;
}

onnx::GraphProto& add_branch(onnx::NodeProto& node, const std::string& name, const std::string& output) {
  onnx::AttributeProto& attribute = *node.add_attribute();
  attribute.set_name(name);
  attribute.set_type(onnx::AttributeProto::GRAPH);
  attribute.mutable_g()->add_output()->set_name(output);
  return *attribute.mutable_g();
}

Strings value_names(const Graph& graph, const std::vector<ValueId>& values) {
  Strings names;
  for (const ValueId value : values) names.push_back(graph.edge(value).name);
  return names;
}

// y = c ? a + w : (c ? b : late), where w is a weight and `late` is computed further down the file.
std::string model_with_branches() {
  onnx::ModelProto model;
  model.set_ir_version(10);
  model.add_opset_import()->set_version(21);
  onnx::GraphProto& graph = *model.mutable_graph();
  for (const char* name : {"c", "a", "b"}) graph.add_input()->set_name(name);
  graph.add_output()->set_name("y");
  onnx::TensorProto& weight = *graph.add_initializer();
  weight.set_name("w");
  weight.set_data_type(onnx::TensorProto::FLOAT);
  weight.add_dims(1000);
  weight.set_raw_data(std::string(4000, '\0'));

  onnx::NodeProto& outer = add_node_proto(graph, "If", {"c"}, "y");
  onnx::NodeProto& inner = add_node_proto(add_branch(outer, "else_branch", "picked"), "If", {"c"}, "picked");
  add_branch(inner, "then_branch", "b");
  add_branch(inner, "else_branch", "late");
  add_node_proto(add_branch(outer, "then_branch", "sum"), "Add", {"a", "w"}, "sum");
  add_node_proto(graph, "Neg", {"a"}, "late");
  return model.SerializeAsString();
}

const Node& last_producer(const Graph& graph) { return *graph.producer(graph.outputs().back().value); }

TEST_CASE("subgraphs take what they capture as inputs, and repeat constants") {
  const std::string bytes = model_with_branches();
  const Graph graph = load_model(std::as_bytes(std::span(bytes))).graph;
  const Node& outer = last_producer(graph);
  CHECK(value_names(graph, outer.inputs) == Strings{"c", "a", "c", "b", "late"});
  REQUIRE(outer.subgraphs.size() == 2);
  const Graph& then_branch = *outer.subgraphs[0].graph;
  const Graph& else_branch = *outer.subgraphs[1].graph;
  for (const Graph* branch : {&then_branch, &else_branch}) {
    CHECK(value_names(*branch, branch->inputs()) == Strings{"a", "c", "b", "late"});
  }
  CHECK(then_branch.producer(last_producer(then_branch).input(1))->as<StoredConstant>() != nullptr);

  const Node& inner = last_producer(else_branch);
  CHECK(value_names(else_branch, inner.inputs) == Strings{"c", "b", "late"});
  for (int index = 0; index < 2; ++index) {
    const Graph& branch = *inner.subgraphs[index].graph;
    CHECK(branch.outputs()[0].value == branch.inputs()[index]);
  }
}

TEST_CASE("a model cut off at any byte is refused") {
  const std::string bytes = model_with_branches();
  for (size_t size = 0; size < bytes.size(); ++size) {
    CHECK_THROWS_AS(load_model(std::as_bytes(std::span(bytes)).first(size)), Error);
  }
}

}  // namespace
}  // namespace tinfer
