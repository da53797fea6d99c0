#include "loaders/onnx/declarations.hpp"

#include <tinfer_onnx.pb.h>

#include <algorithm>

namespace tinfer {
namespace {

// Python's keywords, and the functions that expressions call.
constexpr std::string_view kReservedWords =
    " False None True and as assert async await break class continue def del elif else except finally for from global"
    " if import in is lambda max min nonlocal not or pass raise return try while with yield ";

bool is_ascii_digit(char letter) { return letter >= '0' && letter <= '9'; }
bool is_ascii_letter(char letter) { return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z'); }

// Exporters write these for "any size". Two of them need not be equal.
bool is_anonymous_size(std::string_view name) { return name.empty() || name == "?" || name == "None" || name == "-1"; }

std::string to_identifier(std::string_view name) {
  std::string result = is_ascii_digit(name.front()) ? "_" : "";
  for (const char letter : name) {
    if (is_ascii_letter(letter) || is_ascii_digit(letter) || letter == '_') {
      result += letter;
    } else if (!result.ends_with('_')) {
      result += '_';
    }
  }
  return kReservedWords.find(" " + result + " ") == std::string_view::npos ? result : result + "_";
}

}  // namespace

const std::string& DeclarationReader::identifier(const std::string& name) {
  std::string& result = identifiers_[name];
  if (result.empty()) {
    result = to_identifier(name);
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
