#include "loaders/tensorflow/restore.hpp"

#include <graph_def.pb.h>

#include <charconv>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "core/error.hpp"

namespace tinfer {
namespace {

constexpr int kMaxRestoreDepth = 32;
constexpr int64_t kMaxRestoreSteps = 10'000'000;

std::string_view node_of_input(std::string_view input) {
  if (input.starts_with('^')) input.remove_prefix(1);
  return input.substr(0, input.find(':'));
}

const tf::AttrValue& attribute_of(const tf::NodeDef& node, std::string_view name) {
  for (const tf::AttrEntry& entry : node.attr()) {
    if (entry.key() == name) return entry.value();
  }
  return tf::AttrValue::default_instance();
}

class RestoreTracer {
 public:
  explicit RestoreTracer(const tf::GraphDef& graph) : graph_(graph) {
    for (const auto& function : graph.library().function()) functions_[function.signature().name()] = &function;
  }

  std::map<std::string, CheckpointPlace> trace(const std::string& restore_op) {
    const Scope scope = scope_of(graph_.node());
    std::unordered_set<const tf::NodeDef*> seen;
    for (std::vector<std::string_view> pending = {restore_op}; !pending.empty();) {
      const auto found = scope.nodes.find(node_of_input(pending.back()));
      pending.pop_back();
      if (found == scope.nodes.end() || !seen.insert(found->second).second) continue;
      visit(*found->second, scope, 0);
      pending.insert(pending.end(), found->second->input().begin(), found->second->input().end());
    }
    return std::move(places_);
  }

 private:
  struct Scope;

  /// One output of a node, past any identities and calls.
  struct Origin {
    const tf::NodeDef* node = nullptr;
    int index = 0;
    const Scope* scope = nullptr;
  };

  /// The graph, or one call of a function.
  struct Scope {
    std::unordered_map<std::string_view, const tf::NodeDef*> nodes;
    std::unordered_map<std::string_view, Origin> arguments;
  };

  void step() {
    if (++steps_ > kMaxRestoreSteps) fail(ErrorCode::limit, "the operator that restores the variables is too large");
  }

  Scope scope_of(const google::protobuf::RepeatedPtrField<tf::NodeDef>& nodes) {
    Scope scope;
    for (const tf::NodeDef& node : nodes) {
      step();
      scope.nodes[node.name()] = &node;
    }
    return scope;
  }

  Origin origin_of(const tf::NodeDef& reader, int position, const Scope& scope) {
    step();
    for (const tf::NodeDef* node = &reader; position < node->input_size(); position = 0, step()) {
      const std::string_view input = node->input(position);
      if (const auto argument = scope.arguments.find(input); argument != scope.arguments.end()) return argument->second;
      const auto found = scope.nodes.find(node_of_input(input));
      if (found == scope.nodes.end()) break;
      node = found->second;
      if (node->op() == "Identity") continue;
      Origin origin{.node = node, .scope = &scope};
      const size_t colon = input.rfind(':');
      if (colon != std::string_view::npos)
        std::from_chars(&input[colon] + 1, input.data() + input.size(), origin.index);
      return origin;
    }
    return {};
  }

  /// What an input of a RestoreV2, which is a list of strings, says of one of its outputs.
  std::string text_for(const Origin& restored, int input) {
    const tf::NodeDef* const list = origin_of(*restored.node, input, *restored.scope).node;
    if (list == nullptr || restored.index < 0) return "";
    const auto& texts = attribute_of(*list, "value").tensor().string_val();
    return texts.empty() ? "" : texts[std::min(restored.index, texts.size() - 1)];
  }

  void visit(const tf::NodeDef& node, const Scope& scope, int depth) {
    if (node.op() == "Assign" || node.op() == "AssignVariableOp") {
      const Origin variable = origin_of(node, 0, scope);
      const Origin value = origin_of(node, 1, scope);
      if (variable.node == nullptr || value.node == nullptr || value.node->op() != "RestoreV2") return;
      places_[variable.node->name()] = {.key = text_for(value, 1), .part = text_for(value, 2)};
    } else if (node.op().ends_with("PartitionedCall")) {
      const auto function = functions_.find(attribute_of(node, "f").func().name());
      if (function != functions_.end()) call(*function->second, node, scope, depth + 1);
    }
  }

  void call(const tf::FunctionDef& function, const tf::NodeDef& caller, const Scope& outer, int depth) {
    require(depth <= kMaxRestoreDepth, "the calls that restore the variables are more than {} deep", kMaxRestoreDepth);
    Scope scope = scope_of(function.node_def());
    int position = 0;
    for (const auto& argument : function.signature().input_arg()) {
      scope.arguments[argument.name()] = origin_of(caller, position++, outer);
    }
    for (const tf::NodeDef& node : function.node_def()) visit(node, scope, depth);
  }

  const tf::GraphDef& graph_;
  std::unordered_map<std::string_view, const tf::FunctionDef*> functions_;
  std::map<std::string, CheckpointPlace> places_;
  int64_t steps_ = 0;
};

}  // namespace

std::map<std::string, CheckpointPlace> trace_restore(const tf::GraphDef& graph, const std::string& restore_op) {
  return RestoreTracer(graph).trace(restore_op);
}

}  // namespace tinfer
