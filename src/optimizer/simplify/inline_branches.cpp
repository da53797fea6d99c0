#include "ops/control/if.hpp"
#include "optimizer/passes.hpp"

namespace tinfer {
namespace {

class BranchInliner {
 public:
  BranchInliner(Graph& graph, const Node& node) : graph_(graph), node_(node), patch_(graph, node.name) {}

  /// Returns whether it could.
  bool replace_by(const Graph& branch) {
    std::vector<ValueId> copies(branch.value_count(), kNoValue);
    for (size_t index = 0; index < branch.inputs().size(); ++index)
      copies[branch.inputs()[index]] = node_.input(index + 1);
    try {
      for (const NodeId id : branch.order()) copy_node(branch.node(id), copies);
    } catch (const Error&) {
      return false;  // The branch cannot run on these inputs, which a run will report.
    }
    for (size_t index = 0; index < branch.outputs().size(); ++index) {
      patch_.replace(node_.outputs.at(index), copies[branch.outputs()[index].value]);
    }
    return true;
  }

 private:
  void copy_node(const Node& node, std::vector<ValueId>& copies) {
    std::vector<ValueId> inputs;
    inputs.reserve(node.inputs.size());
    for (const ValueId input : node.inputs) inputs.push_back(input == kNoValue ? kNoValue : copies[input]);
    const Node& copy = patch_.add_node(node.op, inputs, static_cast<int>(node.outputs.size()), node.subgraphs);
    graph_.node(graph_.edge(copy.output()).producer).name = node.name;
    for (size_t index = 0; index < node.outputs.size(); ++index) {
      copies[node.outputs[index]] = copy.outputs[index];
      name_unknown_sizes(graph_.edge(copy.outputs[index]).fact);
    }
  }

  // As analysis does: later passes take sizes that look the same to be equal.
  void name_unknown_sizes(Fact& fact) {
    if (!fact.is_tensor() || !fact.shape) return;
    for (Dim& size : *fact.shape) {
      if (!size.known()) size = graph_.solver.data_symbol("branch");
    }
  }

  Graph& graph_;
  const Node& node_;
  Patch patch_;
};

}  // namespace

void inline_known_branches(Graph& graph) {
  for (bool changed = true; changed;) {
    changed = false;
    for (const NodeId id : graph.order()) {
      const Node& node = graph.node(id);
      const auto branch = node.as<If>() != nullptr ? If::branch_for(graph.fact(node.input(0))) : std::nullopt;
      if (branch && BranchInliner(graph, node).replace_by(*node.subgraphs[*branch].graph)) changed = true;
    }
  }
}

}  // namespace tinfer
