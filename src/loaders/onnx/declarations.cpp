#include "loaders/onnx/declarations.hpp"

#include <tinfer_onnx.pb.h>

#include "core/error.hpp"
#include "inference/symbol_name.hpp"

namespace tinfer {
namespace {

// Exporters write these for "any size". Two of them need not be equal.
bool is_anonymous_size(std::string_view name) { return name.empty() || name == "?" || name == "None" || name == "-1"; }

}  // namespace

const std::string& DeclarationReader::identifier(const std::string& name) {
  std::string& result = identifiers_[name];
  if (result.empty()) {
    result = to_symbol_name(name);
    while (!taken_.insert(result).second) result += format("_{}", identifiers_.size());
  }
  return result;
}

template <class TensorType>
Declaration DeclarationReader::read_tensor(const TensorType& type) {
  Declaration declared;
  if (type.elem_type() > 0 && type.elem_type() <= static_cast<int>(kLastDType)) {
    declared.dtype = static_cast<DType>(type.elem_type());
  }
  if (!type.has_shape()) return declared;
  declared.shape.emplace();
  for (const auto& dim : type.shape().dim()) {
    Declaration::Size& size = declared.shape->emplace_back();
    if (dim.has_dim_value() && dim.dim_value() >= 0) size.value = dim.dim_value();
    if (!is_anonymous_size(dim.dim_param())) size.name = identifier(dim.dim_param());
  }
  return declared;
}

Declaration DeclarationReader::read(const onnx::TypeProto& type) {
  if (type.has_optional_type()) {
    Declaration declared = read(type.optional_type().elem_type());
    declared.optional = true;
    return declared;
  }
  if (type.has_sequence_type()) {
    const Declaration item = read(type.sequence_type().elem_type());
    if (item.kind != Value::Kind::tensor) return {.kind = Value::Kind::sequence};
    return {.kind = Value::Kind::sequence, .dtype = item.dtype, .shape = item.shape};
  }
  if (type.has_map_type()) return {.kind = Value::Kind::map, .dtype = read(type.map_type().value_type()).dtype};
  return type.has_sparse_tensor_type() ? read_tensor(type.sparse_tensor_type()) : read_tensor(type.tensor_type());
}

}  // namespace tinfer
