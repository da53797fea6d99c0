// What running part of a graph would do to its variables. For the operator that restores a model, that tells which
// tensor of the checkpoint each one takes: names are no guide, since they repeat and differ from the keys.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace tinfer {
namespace tf {
class GraphDef;
}

struct VariableWrite {
  std::string key;   ///< Empty unless the value comes from the checkpoint.
  std::string part;  ///< Empty for the whole tensor.
};

/// By the name of its node, each variable that running `targets` may write.
std::map<std::string, VariableWrite> trace_writes(const tf::GraphDef& graph, std::vector<std::string_view> targets);

}  // namespace tinfer
