#include "loaders/onnx/self_description.hpp"

#include <algorithm>
#include <filesystem>
#include <set>

#include "core/error.hpp"
#include "core/text.hpp"
#include "loaders/model_folder.hpp"
#include "loaders/onnx/model.hpp"
#include "loaders/onnx/stored_tensors.hpp"

namespace tinfer {
namespace {

std::string spell_element_type(int type) {
  if (type == onnx::TensorProto::UNDEFINED || !onnx::TensorProto::DataType_IsValid(type)) return "";
  return ascii_lower_case(
      std::string(onnx::TensorProto::DataType_Name(static_cast<onnx::TensorProto::DataType>(type))));
}

std::string spell_type(const onnx::TypeProto& type) {
  const auto wrap = [](const std::string& opening, const std::string& inner) {
    return inner.empty() ? inner : opening + inner + ")";
  };
  if (type.has_sequence_type()) return wrap("seq(", spell_type(type.sequence_type().elem_type()));
  if (type.has_optional_type()) return wrap("optional(", spell_type(type.optional_type().elem_type()));
  if (type.has_map_type()) {
    const auto& map = type.map_type();
    return wrap("map(" + spell_element_type(map.key_type()) + ",", spell_type(map.value_type()));
  }
  if (type.has_sparse_tensor_type()) {
    return wrap("sparse_tensor(", spell_element_type(type.sparse_tensor_type().elem_type()));
  }
  return wrap("tensor(", spell_element_type(type.tensor_type().elem_type()));
}

DeclaredValue declared_value(const onnx::ValueInfoProto& info) {
  DeclaredValue value{.name = info.name(), .type = spell_type(info.type())};
  const onnx::TypeProto& type = info.type().has_optional_type() ? info.type().optional_type().elem_type() : info.type();
  if (!type.tensor_type().has_shape()) return value;
  value.shape.emplace();
  for (const auto& dim : type.tensor_type().shape().dim()) {
    DeclaredValue::Size& size = value.shape->emplace_back();
    if (dim.has_dim_value() && dim.dim_value() >= 0) size = dim.dim_value();
    if (!dim.dim_param().empty()) size = dim.dim_param();
  }
  return value;
}

std::map<std::string, std::string> external_files(onnx::ModelProto& model, const std::string& path) {
  std::set<std::string> locations;
  const StoredTensors tensors(model);
  for (const onnx::TensorProto* tensor : tensors.all) {
    if (tensor->data_location() != onnx::TensorProto::EXTERNAL) continue;
    for (const auto& entry : tensor->external_data()) {
      if (entry.key() == "location") locations.insert(entry.value());
    }
  }
  std::map<std::string, std::string> files;
  for (const std::string& location : locations) {
    files.emplace(std::filesystem::path(location).lexically_normal(),
                  resolve_in_model_folder(path, location, "external data"));
  }
  return files;
}

}  // namespace

ModelDeclarations read_onnx_declarations(const File& file) {
  google::protobuf::Arena arena;
  onnx::ModelProto& model = *onnx::ModelProto::default_instance().New(&arena);
  parse_onnx_model(file, model);
  ModelDeclarations result{.producer_name = model.producer_name(),
                           .domain = model.domain(),
                           .description = model.doc_string(),
                           .version = model.has_model_version() ? std::optional(model.model_version()) : std::nullopt,
                           .graph_name = model.graph().name(),
                           .graph_description = model.graph().doc_string(),
                           .external_files = external_files(model, file.path())};
  for (const auto& entry : model.metadata_props()) result.properties.insert_or_assign(entry.key(), entry.value());
  for (const auto& input : model.graph().input()) result.inputs.push_back(declared_value(input));
  for (const auto& output : model.graph().output()) result.outputs.push_back(declared_value(output));
  return result;
}

}  // namespace tinfer
