// From TensorFlow's GraphDef to a graph.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/file.hpp"
#include "loaders/load.hpp"

namespace tinfer {
namespace tf {
class GraphDef;
class NodeDef;
}  // namespace tf

/// An input or output of the model.
struct GraphDefPort {
  std::string name;
  std::string tensor;  ///< As "node" or "node:1".
  /// The type of an input. Without it, the tensor's node tells.
  std::optional<Declaration> declared;
};

/// The part of a GraphDef to import. `LoadOptions::inputs` adds to the feeds, and `LoadOptions::outputs` replaces
/// the fetches; either may use the name of a port or that of a tensor.
struct GraphDefRequest {
  /// Any other placeholder that the outputs need becomes an input too, after these.
  std::vector<GraphDefPort> feeds;
  /// With none, the outputs are the results that no node reads.
  std::vector<GraphDefPort> fetches;
  /// The constant that holds the value of a VarHandleOp or VariableV2 node. It is asked only for those that the
  /// outputs need, and throws if there is none.
  std::function<OpPtr(const tf::NodeDef&)> variable;
};

/// `graph` is parsed from the skeleton of `file`. The result has no metadata.
LoadedModel import_graph_def(const tf::GraphDef& graph, const std::shared_ptr<const File>& file,
                             const GraphDefRequest& request, const LoadOptions& options);

/// A file that holds just a GraphDef, whose variables have become constants.
LoadedModel load_frozen_graph(const std::shared_ptr<const File>& file, const LoadOptions& options);

}  // namespace tinfer
