// The dump for Graphviz: a box for each node, a type on each edge and a cluster for each subgraph.

#include <fmt/core.h>

#include "cli/dump.hpp"
#include "cli/terminal.hpp"
#include "tinfer/text.hpp"

namespace tinfer::cli {
namespace {

constexpr const char* kPortLook = R"(fillcolor="#d3f0d8", style="filled")";
constexpr const char* kWeightedLook = R"(fillcolor="#cfe2fb")";
constexpr const char* kPlainLook = R"(fillcolor="#fdf3d0")";
constexpr const char* kFaintLook = R"(fillcolor="#f3f3f3", fontcolor="#707070")";

/// A quoted string of the lines that are not empty. Graphviz would act on backslashes and on HTML's entities.
std::string dot_label(std::initializer_list<std::string> lines) {
  constexpr size_t kMaxLineWidth = 80;
  std::string label;
  for (const std::string& line : lines) {
    if (!label.empty() && !line.empty()) label += "\\n";
    for (const char letter : shortened(printable(line), kMaxLineWidth, kMaxLineWidth / 2)) {
      if (letter == '"' || letter == '\\') label += '\\';
      label += letter;
      if (letter == '&') label += "amp;";
    }
  }
  return '"' + label + '"';
}

class DotPrinter {
 public:
  explicit DotPrinter(bool constants) : constants_(constants) {}

  void print_graph(const GraphInfo& graph) {
    const std::vector<bool> is_output = mark_outputs(graph);
    std::vector<int> drawn_by(graph.values.size());  // 0 for a value whose origin is not shown.
    const auto connect = [&](int value, int to) {
      const int from = drawn_by[value];
      if (from != 0)
        fmt::print("n{} -> n{} [label={}];\n", from, to, dot_label({" " + type_text(graph.values[value])}));
    };
    for (const int input : graph.inputs) drawn_by[input] = add_box(dot_label({graph.values[input].name}), kPortLook);
    for (const int weight : graph.weights) {
      if (constants_ || is_output[weight])
        drawn_by[weight] = add_box(dot_label({graph.values[weight].name}), kFaintLook);
    }
    for (const NodeInfo& node : graph.nodes) {
      if (!constants_ && is_foldable(node, is_output)) continue;
      const int box = add_node(graph, node);
      for (const int input : node.inputs) connect(input, box);
      for (const int output : node.outputs) drawn_by[output] = box;
    }
    for (const int output : graph.outputs) {
      if (drawn_by[output] != 0) connect(output, add_box(dot_label({graph.values[output].name}), kPortLook));
    }
  }

 private:
  int add_box(const std::string& label, const char* look) {
    fmt::print("n{} [label={}, {}];\n", ++boxes_, label, look);
    return boxes_;
  }

  int add_node(const GraphInfo& graph, const NodeInfo& node) {
    const bool faint = node.constant || (!node.outputs.empty() && graph.values[node.outputs[0]].elements);
    const char* look = node.parameters > 0 ? kWeightedLook : kPlainLook;
    const int box = add_box(dot_label({node.op, node.name, operands_text(graph, node)}), faint ? kFaintLook : look);
    for (const GraphInfo& subgraph : node.subgraphs) {
      const int first = boxes_ + 1;
      const int cluster = ++clusters_;
      fmt::print("subgraph cluster{} {{\nlabel={};\n", cluster, dot_label({subgraph.name}));
      print_graph(subgraph);
      fmt::print("}}\n");
      if (boxes_ >= first) fmt::print("n{} -> n{} [lhead=cluster{}, style=dashed, minlen=2];\n", box, first, cluster);
    }
    return box;
  }

  bool constants_;
  int boxes_ = 0;
  int clusters_ = 0;
};

}  // namespace

void print_dump_dot(const Inspection& model, bool constants) {
  std::puts(R"(digraph model {
graph [fontname="Helvetica", fontsize=11, color="#a0a0a0", style=rounded, labeljust=l, ranksep=0.3, compound=true];
node [fontname="Helvetica", fontsize=11, color="#a0a0a0", style="rounded,filled", shape=box, height=0.3];
edge [fontname="Helvetica", fontsize=10, color="#606060", fontcolor="#0b6a7a", arrowsize=0.7];)");
  DotPrinter(constants).print_graph(model.graph);
  std::puts("}");
}

}  // namespace tinfer::cli
