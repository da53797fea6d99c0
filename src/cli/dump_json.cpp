// The dump for programs.

#include <unordered_set>

#include "cli/dump.hpp"
#include "cli/json.hpp"

namespace tinfer::cli {
namespace {

Json dimension_json(const Dimension& dimension) {
  if (dimension.value) return *dimension.value;
  return dimension.text.empty() || dimension.text == "?" ? Json() : Json(dimension.text);
}

Json type_json(const ValueInfo& info) {
  Json json = Json::object();
  json["dtype"] = info.dtype == DType::undefined ? Json() : Json(to_string(info.dtype));
  Json& shape = json["shape"];
  if (info.shape) {
    shape = Json::array();
    for (const Dimension& dimension : *info.shape) shape.push_back(dimension_json(dimension));
  }
  if (info.kind != Value::Kind::tensor) json["kind"] = to_string(info.kind);
  if (info.optional) json["optional"] = true;
  return json;
}

/// Types by name. Where a name is used twice, the first one stands.
class TensorsJson {
 public:
  void add(const ValueInfo& value, const Dimension& length = {}) {
    if (!seen_.insert(value.name).second) return;
    Json type = type_json(value);
    if (value.kind == Value::Kind::sequence) type["length"] = dimension_json(length);
    tensors_.emplace_back(value.name, std::move(type));
  }

  void add(const GraphInfo& graph) {
    const auto add_each = [&](const std::vector<int>& values) {
      for (const int value : values) add(graph.values[value], graph.values[value].length);
    };
    add_each(graph.inputs);
    add_each(graph.weights);
    for (const NodeInfo& node : graph.nodes) {
      add_each(node.inputs);
      add_each(node.outputs);
    }
  }

  void add_subgraphs(const GraphInfo& graph) {
    for (const NodeInfo& node : graph.nodes) {
      for (const GraphInfo& subgraph : node.subgraphs) {
        add(subgraph);
        add_subgraphs(subgraph);
      }
    }
  }

  Json take() { return std::move(tensors_); }

 private:
  Json::object_t tensors_;
  std::unordered_set<std::string_view> seen_{""};  // The object's own look-up is linear.
};

Json names_json(const std::vector<ValueInfo>& values) {
  Json names = Json::array();
  for (const ValueInfo& value : values) names.push_back(value.name);
  return names;
}

Json names_json(const GraphInfo& graph, const std::vector<int>& values) {
  Json names = Json::array();
  for (const int value : values) names.push_back(graph.values[value].name);
  return names;
}

/// An object with room for its keys, since one that grows copies all that is in it.
Json roomy_object() {
  constexpr size_t kMaxKeys = 12;
  Json::object_t object;
  object.reserve(kMaxKeys);
  return Json(std::move(object));
}

Json nodes_json(const GraphInfo& graph);

Json subgraph_json(const GraphInfo& graph) {
  TensorsJson tensors;
  tensors.add(graph);
  Json json = roomy_object();
  json["name"] = graph.name;
  json["inputs"] = names_json(graph, graph.inputs);
  json["outputs"] = names_json(graph, graph.outputs);
  json["tensors"] = tensors.take();
  json["nodes"] = nodes_json(graph);
  return json;
}

Json nodes_json(const GraphInfo& graph) {
  Json nodes = Json::array();
  for (const NodeInfo& node : graph.nodes) {
    Json& json = nodes.emplace_back(roomy_object());
    json["name"] = node.name;
    json["op"] = node.op;
    json["details"] = node.details;
    json["inputs"] = names_json(graph, node.inputs);
    json["outputs"] = names_json(graph, node.outputs);
    json["constant"] = node.constant;
    json["parameters"] = node.parameters;
    json["flops"] = dimension_json(node.flops);
    for (const GraphInfo& subgraph : node.subgraphs) json["subgraphs"].push_back(subgraph_json(subgraph));
  }
  return nodes;
}

}  // namespace

void print_dump_json(const Inspection& model) {
  TensorsJson tensors;
  tensors.add(model.graph);
  for (const ValueInfo& output : model.outputs) tensors.add(output);
  tensors.add_subgraphs(model.graph);

  Json json = roomy_object();
  json["metadata"] = model.metadata;
  json["inputs"] = names_json(model.inputs);
  json["outputs"] = names_json(model.outputs);
  json["tensors"] = tensors.take();
  json["nodes"] = nodes_json(model.graph);
  json["parameters"] = model.parameters;
  json["flops"] = dimension_json(model.flops);
  json["peak_bytes"] = dimension_json(model.peak_bytes);
  json["requirements"] = model.requirements;
  json["problems"] = Json::array();
  for (const Error& problem : model.problems) json["problems"].push_back(problem.what());
  print_json(json);
}

}  // namespace tinfer::cli
