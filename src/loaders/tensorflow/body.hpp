// The nodes of a GraphDef or of one of its functions, with the names by which they refer to each other resolved.
#pragma once

#include <compare>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace tinfer {
namespace tf {
class AttrValue;
class FunctionDef;
class GraphDef;
class NodeDef;
}  // namespace tf

using TfLibrary = std::map<std::string_view, const tf::FunctionDef*>;

/// An output of a node.
struct TfTensor {
  int node = 0;
  int index = 0;

  auto operator<=>(const TfTensor&) const = default;
};
using TfTensors = std::vector<TfTensor>;

/// The nodes that compute `results` from `parameters`: a function, a branch, or a loop's condition or body.
struct TfRegion {
  TfTensors parameters;
  TfTensors results;
};

struct TfNode {
  /// The operator of a node whose value comes from outside: a function's argument, or a loop's variable.
  static constexpr std::string_view kParameter = "_Arg";

  std::string_view name;
  std::string_view op;
  const tf::NodeDef* def = nullptr;  ///< For its attributes.
  TfTensors inputs;
  std::vector<int> controls;  ///< The nodes that run before it, though it reads nothing of theirs.
  int output_count = 1;       ///< As far as its attributes and its readers tell.
  /// Of an If, Case or While that was raised from Switch and Merge, in place of the functions that it would name.
  std::vector<TfRegion> regions;
  bool nested = false;  ///< Whether it is in such a region.

  /// Null if it has none of that name.
  const tf::AttrValue* attribute(std::string_view key) const;
  /// Throws if there is none.
  TfTensor input(size_t index) const;
};

/// It has no cycles, since its loops are raised, and keeps views of the message.
class TfBody {
 public:
  TfBody(const tf::GraphDef& graph, const TfLibrary& library);
  TfBody(const tf::FunctionDef& function, const TfLibrary& library);

  /// The tensor that a graph calls "node" or "node:1".
  std::optional<TfTensor> find(std::string_view name) const;
  std::string name_of(TfTensor tensor) const;

  /// The tensor that this one only repeats.
  TfTensor origin(TfTensor tensor) const;

  /// The nodes that `results` need besides `given`, each after those that it reads.
  std::vector<int> needed(const TfTensors& results, const std::set<TfTensor>& given) const;
  /// All nodes, each after its inputs and controls.
  std::vector<int> order() const;

  std::vector<TfNode> nodes;
  TfRegion whole;  ///< Of a function.

 private:
  void add_node(std::string_view name, std::string_view op, const tf::NodeDef& def);
  void connect(const TfLibrary& library);
  TfTensor resolve(std::string_view reference, const TfLibrary& library);
  std::vector<int> sort(const TfTensors& results, const std::set<TfTensor>& given, bool with_controls) const;

  std::unordered_map<std::string_view, int> positions_;
  TfTensors origins_;  // Of each node's first output.
};

/// Turns TensorFlow 1's control flow, which is made of Switch and Merge, into If, Case and While nodes with regions.
void raise_control_flow(TfBody& body);

}  // namespace tinfer
