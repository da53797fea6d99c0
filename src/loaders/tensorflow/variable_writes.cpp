#include "loaders/tensorflow/variable_writes.hpp"

#include <graph_def.pb.h>

#include <charconv>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "core/error.hpp"
#include "core/limits.hpp"

namespace tinfer {
namespace {

constexpr int64_t kTraceStepsPerNode = 20;  // A step costs far less than a node that is imported.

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

class WriteTracer {
 public:
  explicit WriteTracer(const tf::GraphDef& graph) : graph_(graph) {
    for (const auto& function : graph.library().function()) functions_[function.signature().name()] = &function;
  }

  std::map<std::string, VariableWrite> trace(std::vector<std::string_view> pending) {
    const Scope scope = scope_of(graph_.node());
    std::unordered_set<const tf::NodeDef*> seen;
    while (!pending.empty()) {
      const auto found = scope.nodes.find(node_of_input(pending.back()));
      pending.pop_back();
      if (found == scope.nodes.end() || !seen.insert(found->second).second) continue;
      visit(*found->second, scope, 0);
      pending.insert(pending.end(), found->second->input().begin(), found->second->input().end());
    }
    return std::move(writes_);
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
    check_limit(&Limits::expanded_nodes, ++steps_ / kTraceStepsPerNode,
                "following the calls is worth {} nodes or more");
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
    const std::string& op = node.op();
    if (op.starts_with("Assign") || op.starts_with("ResourceScatter") || op.starts_with("ResourceApply") ||
        op.ends_with("StridedSliceAssign")) {
      const Origin variable = origin_of(node, 0, scope);
      const Origin value = origin_of(node, 1, scope);
      if (variable.node == nullptr) return;
      VariableWrite& write = writes_[variable.node->name()];
      if (value.node != nullptr && value.node->op() == "RestoreV2")
        write = {.key = text_for(value, 1), .part = text_for(value, 2)};
    }
    const int first_argument = op.ends_with("If") || op.ends_with("Case") ? 1 : 0;
    const auto follow = [&](const std::string& name) {
      const auto function = functions_.find(name);
      if (function != functions_.end()) call(*function->second, node, first_argument, scope, depth + 1);
    };
    follow(op);
    for (const tf::AttrEntry& attribute : node.attr()) {
      step();
      if (attribute.value().has_func()) follow(attribute.value().func().name());
      for (const auto& branch : attribute.value().list().func()) follow(branch.name());
    }
  }

  void call(const tf::FunctionDef& function, const tf::NodeDef& caller, int position, const Scope& outer, int depth) {
    check_limit(&Limits::nesting, depth, "functions are nested {} deep");
    Scope scope = scope_of(function.node_def());
    for (const auto& argument : function.signature().input_arg()) {
      scope.arguments[argument.name()] = origin_of(caller, position++, outer);
    }
    for (const tf::NodeDef& node : function.node_def()) visit(node, scope, depth);
  }

  const tf::GraphDef& graph_;
  std::unordered_map<std::string_view, const tf::FunctionDef*> functions_;
  std::map<std::string, VariableWrite> writes_;
  int64_t steps_ = 0;
};

}  // namespace

std::map<std::string, VariableWrite> trace_writes(const tf::GraphDef& graph, std::vector<std::string_view> targets) {
  return WriteTracer(graph).trace(std::move(targets));
}

}  // namespace tinfer
