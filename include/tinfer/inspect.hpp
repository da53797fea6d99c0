#pragma once

#include <map>
#include <string>
#include <vector>

#include "tinfer/error.hpp"
#include "tinfer/model.hpp"

namespace tinfer {

struct NodeInfo {
  std::string name;
  std::string op;
  std::string details;  ///< The operator's main attributes.
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  bool constant = false;   ///< Whether it is a weight, or is computed from weights alone.
  int64_t parameters = 0;  ///< The floating-point elements of the constants that it is the first to read.
  Dimension flops;
};

/// All that can be told of a model without running it.
struct Inspection {
  std::map<std::string, std::string> metadata;
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  std::vector<NodeInfo> nodes;
  int64_t parameters = 0;
  Dimension flops;
  /// What the inputs' sizes must satisfy, as Python expressions such as "S <= 512".
  std::vector<std::string> requirements;
  /// Unsupported operators and contradictions. The model can run only if there are none.
  std::vector<Error> problems;
};

/// Infers the type and shape of every value, without reading large weights. It describes the optimised graph if
/// `options.optimize` is set, and otherwise the graph as written.
TINFER_API Inspection inspect(const std::string& path, const LoadOptions& options = {.optimize = false});

}  // namespace tinfer
