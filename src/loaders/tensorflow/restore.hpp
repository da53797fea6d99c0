// Which tensor of the checkpoint each variable takes. Names are no guide, since they repeat and differ from the keys,
// so this follows the operator that TensorFlow itself runs to restore a model.
#pragma once

#include <map>
#include <string>

namespace tinfer {
namespace tf {
class GraphDef;
}

struct CheckpointPlace {
  std::string key;
  std::string part;  ///< Empty for the whole tensor.
};

/// By the name of each variable's node.
std::map<std::string, CheckpointPlace> trace_restore(const tf::GraphDef& graph, const std::string& restore_op);

}  // namespace tinfer
