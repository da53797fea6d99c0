// The types that a model states for its values.
#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>

#include "graph/graph.hpp"
#include "loaders/onnx/schema_fwd.hpp"

namespace tinfer {

/// Exporters name sizes with any text. One reader turns those of a model into identifiers, so that expressions over
/// them are valid Python, and keeps different names apart.
class DeclarationReader {
 public:
  /// What tinfer cannot represent is left unknown.
  Declaration read(const onnx::TypeProto& type);

 private:
  template <class TensorType>
  Declaration read_tensor(const TensorType& type);
  const std::string& identifier(const std::string& name);

  std::unordered_map<std::string, std::string> identifiers_;
  std::unordered_set<std::string> taken_;
};

}  // namespace tinfer
