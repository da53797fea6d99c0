// The dump for people: a row for each output of each node, then the model's interface and totals.

#include <fmt/core.h>

#include "cli/dump.hpp"
#include "cli/terminal.hpp"

namespace tinfer::cli {
namespace {

/// As "= [N,S,12,64]", for the integers that shape arithmetic computes.
std::string elements_text(const EdgeInfo& value) {
  constexpr size_t kMaxShown = 8;
  if (!value.elements || value.elements->size() > kMaxShown) return "";
  const bool is_scalar = value.shape && value.shape->empty() && value.elements->size() == 1;
  return "= " + (is_scalar ? value.elements->front().text : sizes_text(value.elements));
}

class NodeTable {
 public:
  NodeTable(const GraphInfo& graph, bool constants) : constants_(constants) {
    table_.add_header({"operator", "tensor", "type", "params", "flops", "details"});
    add_graph(graph, "");
  }

  void print() const { table_.print(); }

  int folded = 0;

 private:
  void add_graph(const GraphInfo& graph, const std::string& indent) {
    const std::vector<bool> is_output = mark_outputs(graph);
    for (const int input : graph.inputs) table_.add(row_of({indent + "input", Style::green}, graph.values[input]));
    for (const int weight : graph.weights) {
      if (!fold(!is_output[weight])) table_.add(row_of({indent + "weight", Style::faint}, graph.values[weight]));
    }
    for (const NodeInfo& node : graph.nodes) {
      if (!fold(is_foldable(node, is_output))) add_node(graph, node, indent);
    }
  }

  bool fold(bool foldable) {
    folded += foldable && !constants_ ? 1 : 0;
    return foldable && !constants_;
  }

  void add_node(const GraphInfo& graph, const NodeInfo& node, const std::string& indent) {
    for (const int output : node.outputs) {
      const bool is_first = output == node.outputs.front();
      auto row = row_of({indent + (is_first ? node.op : ""), Style::yellow}, graph.values[output]);
      if (is_first) {
        row[3] = count_text({node.parameters, std::to_string(node.parameters)});
        row[4] = count_text(node.flops);
        if (row[5].content.empty()) row[5] = {operands_text(graph, node), Style::faint};
      }
      table_.add(std::move(row));
    }
    for (const GraphInfo& subgraph : node.subgraphs) {
      table_.add({{indent + "  " + subgraph.name + ":", Style::bold}});
      add_graph(subgraph, indent + "    ");
    }
  }

  /// Constants and shape arithmetic are faint, so that the flow of data stands out.
  static std::vector<Text> row_of(Text op, const EdgeInfo& value) {
    std::vector<Text> row{std::move(op), value.name, {type_text(value), Style::cyan}, "", "", elements_text(value)};
    if (value.constant || value.elements) {
      for (Text& cell : row) cell.style = Style::faint;
    }
    return row;
  }

  Table table_{"<^<>~~"};
  bool constants_;
};

void print_interface(const Inspection& model) {
  Table table("<<<");
  for (const ValueInfo& input : model.inputs) {
    table.add({{"input", Style::bold}, input.name, {to_string(input), Style::cyan}});
  }
  for (const ValueInfo& output : model.outputs) {
    table.add({{"output", Style::bold}, output.name, {to_string(output), Style::cyan}});
  }
  table.print();
}

std::string bytes_text(const Dimension& bytes) {
  if (bytes.text == "?" || bytes.value == 0) return "";
  if (bytes.value) return count_text(bytes) + "B at the peak";
  return "about " + count_text(bytes) + " bytes at the peak";
}

void print_summary(const Inspection& model, const NodeTable& nodes) {
  constexpr size_t kMaxMetadataWidth = 200;
  Table table("<<");
  const auto add = [&](const std::string& key, const std::string& value) {
    if (!value.empty()) table.add({{key, Style::bold}, value});
  };
  for (const auto& [key, value] : model.metadata) add(key, shortened(value, kMaxMetadataWidth, kMaxMetadataWidth));
  if (nodes.folded > 0) add("constants", fmt::format("{}, which --constants shows", nodes.folded));
  add("parameters", count_text({model.parameters, std::to_string(model.parameters)}));
  add("flops", count_text(model.flops));
  add("activations", bytes_text(model.peak_bytes));
  for (const std::string& requirement : model.requirements) add("requires", requirement);
  table.print();
}

}  // namespace

void print_dump_table(const Inspection& model, bool constants) {
  const NodeTable nodes(model.graph, constants);
  nodes.print();
  print_line();
  print_interface(model);
  print_line();
  print_summary(model, nodes);
}

}  // namespace tinfer::cli
