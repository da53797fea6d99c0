#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tinfer/error.hpp"
#include "tinfer/model.hpp"

namespace tinfer {

/// A value of a graph.
struct EdgeInfo : ValueInfo {
  bool constant = false;                           ///< Whether it is a weight, or is computed from weights alone.
  Dimension length;                                ///< The number of items in a sequence.
  std::optional<std::vector<Dimension>> elements;  ///< Of a small tensor of whole numbers, such as a shape.
};

struct NodeInfo;

/// Its lists, and those of its nodes, hold positions in `values`.
struct GraphInfo {
  std::string name;  ///< Of a subgraph: "then", "else" or "body".
  std::vector<EdgeInfo> values;
  std::vector<int> inputs;  ///< The last ones of a subgraph are the values that it reads from outside.
  std::vector<int> weights;
  std::vector<NodeInfo> nodes;
  std::vector<int> outputs;
};

struct NodeInfo {
  std::string name;
  std::string op;
  std::string details;  ///< The operator's main attributes.
  std::vector<int> inputs;
  std::vector<int> outputs;
  std::vector<GraphInfo> subgraphs;
  bool constant = false;   ///< Whether it is computed from weights alone.
  int64_t parameters = 0;  ///< The floating-point elements of the constants, scalars aside, that it is first to read.
  Dimension flops;
};

/// All that can be told of a model without running it.
struct TINFER_API Inspection {
  std::map<std::string, std::string> metadata;
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  GraphInfo graph;
  int64_t parameters = 0;
  Dimension flops;  ///< Without subgraphs, which run any number of times.
  /// The most bytes of inputs and results that are alive at once, if the nodes run in order. As an expression it is
  /// a lower bound, since which node needs the most depends on the sizes.
  Dimension peak_bytes;
  /// What the inputs' sizes must satisfy, as Python expressions such as "S <= 512".
  std::vector<std::string> requirements;
  /// Unsupported operators and contradictions. The model can run only if there are none.
  std::vector<Error> problems;

  /// The value of that name, in the graph or else in a subgraph. Throws if there is none.
  const EdgeInfo& value(std::string_view name) const;
};

/// Infers the type and shape of every value, without reading large weights. It describes the optimised graph if
/// `options.optimize` is set, and otherwise the graph as written.
TINFER_API Inspection inspect(const std::string& path, const LoadOptions& options = {.optimize = false});
TINFER_API Inspection inspect(std::span<const std::byte> bytes, const LoadOptions& options = {.optimize = false});

/// Copies the ONNX model at `source` to `destination`, with the types of `graph`, from an inspection of it as written.
/// External weights that would be out of reach from there are copied to `destination` + ".data".
TINFER_API void save_annotated(const std::string& source, const GraphInfo& graph, const std::string& destination);

}  // namespace tinfer
