// What an ONNX file says of itself, word for word. `Model` and `inspect` give what tinfer infers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "tinfer/export.h"

namespace tinfer {

/// An input or output of the graph.
struct DeclaredValue {
  using Size = std::variant<std::monostate, int64_t, std::string>;  ///< Left open, an integer, or a name.

  std::string name;
  std::string type;  ///< As ONNX spells it, such as "seq(tensor(float))". Empty if it is not declared in full.
  std::optional<std::vector<Size>> shape;
};

struct ModelDeclarations {
  std::string producer_name;
  std::string domain;
  std::string description;
  std::optional<int64_t> version;
  std::string graph_name;
  std::string graph_description;
  std::map<std::string, std::string> properties;  ///< The model's own key-value pairs.
  std::vector<DeclaredValue> inputs;              ///< With any weights that are listed as inputs.
  std::vector<DeclaredValue> outputs;
  /// The files that hold its external data: from each one's place relative to the model, to its real path.
  std::map<std::string, std::string> external_files;
};

/// These read no large weights, and do not check the graph.
TINFER_API ModelDeclarations read_declarations(const std::string& path);
TINFER_API ModelDeclarations read_declarations(std::span<const std::byte> bytes);

}  // namespace tinfer
