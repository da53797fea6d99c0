#include "loaders/onnx/annotate.hpp"

#include <tinfer_onnx.pb.h>

#include <filesystem>
#include <unordered_map>

#include "core/error.hpp"
#include "loaders/content.hpp"
#include "loaders/onnx/declarations.hpp"
#include "loaders/onnx/model.hpp"
#include "loaders/onnx/writer.hpp"

namespace tinfer {
namespace {

template <class T>
using ByName = std::unordered_map<std::string_view, T*>;

/// Whether a ValueInfo has the words for such a type: not for maps and sparse tensors.
bool is_of_tensors(const onnx::TypeProto& type) {
  if (type.has_optional_type()) return is_of_tensors(type.optional_type().elem_type());
  if (type.has_sequence_type()) return is_of_tensors(type.sequence_type().elem_type());
  return type.has_tensor_type() || type.value_case() == onnx::TypeProto::VALUE_NOT_SET;
}

bool is_declarable(const ValueInfo& value) { return value.dtype != DType::undefined && value.kind != Value::Kind::map; }

class Annotator {
 public:
  explicit Annotator(const onnx::GraphProto& graph) {
    DeclarationReader reader;
    for (const auto& input : graph.input()) {
      const Declaration declared = reader.read(input.type());
      const auto& sizes = input.type().tensor_type().shape().dim();
      for (int axis = 0; axis < sizes.size(); ++axis) {
        spellings_.emplace(declared.shape.value()[axis].name, sizes[axis].dim_param());
      }
    }
  }

  /// The inputs of a subgraph keep the types that they have: ONNX's checker has its own idea of those of a loop.
  void annotate(onnx::GraphProto& proto, const GraphInfo& graph, bool is_subgraph) const {
    ByName<const EdgeInfo> values;
    for (const EdgeInfo& value : graph.values) values.emplace(value.name, &value);
    ByName<onnx::ValueInfoProto> declared;
    for (auto* list : {proto.mutable_input(), proto.mutable_output(), proto.mutable_value_info()}) {
      for (onnx::ValueInfoProto& info : *list) {
        declared.emplace(info.name(), &info);
        if (is_subgraph && list == &proto.input() && info.has_type()) continue;
        if (const auto value = values.find(info.name()); value != values.end()) declare(*value->second, info);
      }
    }
    const auto add = [&](const std::string& name) {
      const auto value = values.find(name);
      if (name.empty() || declared.contains(name) || value == values.end() || !is_declarable(*value->second)) return;
      onnx::ValueInfoProto& info = *proto.add_value_info();
      info.set_name(name);
      declare(*value->second, info);
    };
    for (const auto& weight : proto.initializer()) add(weight.name());
    for (const auto& node : proto.node()) std::ranges::for_each(node.output(), add);
    annotate_subgraphs(proto, graph);
  }

 private:
  void annotate_subgraphs(onnx::GraphProto& proto, const GraphInfo& graph) const {
    ByName<const NodeInfo> owners;
    for (const NodeInfo& node : graph.nodes) {
      if (node.subgraphs.empty()) continue;
      for (const int output : node.outputs) owners.emplace(graph.values.at(output).name, &node);
    }
    for (auto& node : *proto.mutable_node()) {
      const auto output = std::ranges::find_if(node.output(), [&](const auto& name) { return owners.contains(name); });
      if (output == node.output().end()) continue;
      for (const GraphInfo& subgraph : owners.at(*output)->subgraphs) {
        for (auto& attribute : *node.mutable_attribute()) {
          if (!attribute.has_g() || !attribute.name().starts_with(subgraph.name)) continue;
          annotate(*attribute.mutable_g(), subgraph, true);
        }
      }
    }
  }

  void declare(const ValueInfo& value, onnx::ValueInfoProto& info) const {
    if (!is_declarable(value) || !is_of_tensors(info.type())) return;
    onnx::TypeProto* type = info.mutable_type();
    if (value.optional) type = type->mutable_optional_type()->mutable_elem_type();
    if (value.kind == Value::Kind::sequence) type = type->mutable_sequence_type()->mutable_elem_type();
    type->mutable_tensor_type()->set_elem_type(static_cast<int>(value.dtype));
    if (!value.shape) return;
    onnx::TensorShapeProto& shape = *type->mutable_tensor_type()->mutable_shape();
    if (shape.dim_size() != std::ssize(*value.shape)) shape.clear_dim();
    for (int axis = 0; const auto& [number, text] : *value.shape) {
      auto& size = axis < shape.dim_size() ? *shape.mutable_dim(axis) : *shape.add_dim();
      size.clear_value();
      if (number) {
        size.set_dim_value(*number);
      } else if (text != "?") {
        size.set_dim_param(spellings_.contains(text) ? spellings_.at(text) : text);
      }
      ++axis;
    }
  }

  std::unordered_map<std::string, std::string> spellings_;  // What the file calls each symbol.
};

}  // namespace

void save_annotated_onnx(const std::string& source, const GraphInfo& graph, const std::string& destination) {
  std::error_code ignored;
  const auto refuse = [] { fail(ErrorCode::unsupported, "only an ONNX model can be saved with its types"); };
  if (std::filesystem::is_directory(source, ignored)) refuse();
  require(std::filesystem::is_regular_file(source, ignored), "only a model in a regular file can be saved");
  const std::shared_ptr<const File> file = File::open(source);
  if (!identify(*file).may_be(ContentKind::onnx_model)) refuse();
  onnx::ModelProto model;
  parse_onnx_model(*file, model);
  Annotator(model.graph()).annotate(*model.mutable_graph(), graph, false);
  write_onnx_model(model, file, destination);
}

}  // namespace tinfer
