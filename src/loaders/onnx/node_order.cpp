#include "loaders/onnx/node_order.hpp"

#include <tinfer_onnx.pb.h>

#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "core/error.hpp"

namespace tinfer {
namespace {

using NameViews = std::vector<std::string_view>;

NameViews names_read_by(const onnx::NodeProto& node);

NameViews names_captured_by(const onnx::GraphProto& graph) {
  std::unordered_set<std::string_view> own;
  for (const auto& input : graph.input()) own.insert(input.name());
  for (const auto& tensor : graph.initializer()) own.insert(tensor.name());
  for (const auto& tensor : graph.sparse_initializer()) own.insert(tensor.values().name());
  NameViews names;
  for (const auto& node : graph.node()) {
    own.insert(node.output().begin(), node.output().end());
    for (const std::string_view name : names_read_by(node)) names.push_back(name);
  }
  for (const auto& output : graph.output()) names.push_back(output.name());
  std::erase_if(names, [&](std::string_view name) { return own.contains(name); });
  return names;
}

NameViews names_read_by(const onnx::NodeProto& node) {
  NameViews names(node.input().begin(), node.input().end());
  for (const auto& attribute : node.attribute()) {
    if (!attribute.has_g()) continue;
    for (const std::string_view name : names_captured_by(attribute.g())) names.push_back(name);
  }
  return names;
}

NodeProtos sort_nodes(const google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes) {
  std::unordered_map<std::string_view, int> producers(nodes.size());
  for (int index = 0; index < nodes.size(); ++index) {
    for (const std::string& name : nodes[index].output()) {
      if (!name.empty()) producers.emplace(name, index);
    }
  }

  // Depth first, on a stack of its own: a chain may be far deeper than the call stack.
  enum class State : uint8_t { waiting, on_path, done };
  std::vector<State> states(nodes.size());
  std::vector<std::pair<int, NameViews>> path;  // Each node on it, and the names that are still to be looked at.
  const auto enter = [&](int index) {
    require(states[index] != State::on_path, "the graph has a cycle through node '{}'", name_of(nodes[index]));
    if (states[index] == State::done) return;
    states[index] = State::on_path;
    path.emplace_back(index, names_read_by(nodes[index]));
  };
  NodeProtos sorted;
  for (int first = 0; first < nodes.size(); ++first) {
    for (enter(first); !path.empty();) {
      auto& [index, names] = path.back();
      if (names.empty()) {
        states[index] = State::done;
        sorted.push_back(&nodes[index]);
        path.pop_back();
      } else {
        const auto producer = producers.find(names.back());
        names.pop_back();
        if (producer != producers.end()) enter(producer->second);
      }
    }
  }
  return sorted;
}

}  // namespace

NodeProtos ordered_nodes(const onnx::GraphProto& graph) { return sort_nodes(graph.node()); }
NodeProtos ordered_nodes(const onnx::FunctionProto& function) { return sort_nodes(function.node()); }

const std::string& name_of(const onnx::NodeProto& node) {
  return node.name().empty() && node.output_size() > 0 ? node.output(0) : node.name();
}

}  // namespace tinfer
