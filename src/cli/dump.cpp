// `tinfer dump`: what can be told of a model without running it.

#include <fmt/core.h>

#include <set>

#include "cli/json.hpp"
#include "cli/log.hpp"
#include "cli/options.hpp"
#include "cli/setup.hpp"
#include "cli/terminal.hpp"
#include "tinfer/inspect.hpp"

namespace tinfer::cli {
namespace {

/// A count as "25.6M", or as its expression if it depends on symbols. Zero is left blank.
std::string count_text(const Dimension& count) {
  if (!count.value) return count.text;
  if (*count.value < 1000) return *count.value == 0 ? "" : std::to_string(*count.value);
  double scaled = static_cast<double>(*count.value) / 1000;
  const char* unit = "kMGTPE";
  for (; scaled >= 999.5; ++unit) scaled /= 1000;
  return fmt::format("{:.3g}{}", scaled, *unit);
}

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

/// A row for each output of each node. Weights and other constants are faint.
void print_nodes(const Inspection& model) {
  Table table("<<<>><");
  table.add_header({"operator", "tensor", "type", "params", "flops", "attributes"});
  for (const NodeInfo& node : model.nodes) {
    const auto styled = [&](const std::string& text, Style style) {
      return Text(text, node.constant ? Style::faint : style);
    };
    for (const ValueInfo& output : node.outputs) {
      std::vector<Text> row{"", styled(output.name, Style::plain), styled(to_string(output), Style::cyan)};
      if (&output == &node.outputs.front()) {
        row[0] = styled(node.op, Style::yellow);
        row.insert(row.end(), {count_text({node.parameters}), count_text(node.flops), {node.details, Style::faint}});
      }
      table.add(std::move(row));
    }
  }
  table.print();
}

void print_summary(const Inspection& model) {
  Table table("<<");
  const auto add = [&](const std::string& key, const std::string& value) {
    if (!value.empty()) table.add({{key, Style::bold}, value});
  };
  for (const auto& [key, value] : model.metadata) add(key, value);
  add("parameters", count_text({model.parameters}));
  add("flops", count_text(model.flops));
  for (const std::string& requirement : model.requirements) add("requires", requirement);
  table.print();
}

Json dimension_json(const Dimension& dimension) {
  if (dimension.value) return *dimension.value;
  return dimension.text.empty() || dimension.text == "?" ? Json() : Json(dimension.text);
}

Json type_json(const ValueInfo& info) {
  Json json{{"dtype", nullptr}, {"shape", nullptr}};
  if (info.dtype != DType::undefined) json["dtype"] = to_string(info.dtype);
  if (info.shape) {
    json["shape"] = Json::array();
    for (const Dimension& dimension : *info.shape) json["shape"].push_back(dimension_json(dimension));
  }
  if (info.kind != Value::Kind::tensor) json["kind"] = to_string(info.kind);
  if (info.optional) json["optional"] = true;
  return json;
}

Json tensors_json(const Inspection& model) {
  Json::object_t tensors;
  // The object's own look-up is linear.
  std::set<std::string_view> seen{""};
  const auto add = [&](const std::vector<ValueInfo>& infos) {
    for (const ValueInfo& info : infos) {
      if (seen.insert(info.name).second) tensors.emplace_back(info.name, type_json(info));
    }
  };
  add(model.inputs);
  for (const NodeInfo& node : model.nodes) {
    add(node.inputs);
    add(node.outputs);
  }
  add(model.outputs);
  return tensors;
}

Json names_json(const std::vector<ValueInfo>& infos) {
  Json names = Json::array();
  for (const ValueInfo& info : infos) names.push_back(info.name);
  return names;
}

Json inspection_json(const Inspection& model) {
  Json nodes = Json::array();
  for (const NodeInfo& node : model.nodes) {
    nodes.push_back({{"name", node.name},
                     {"op", node.op},
                     {"details", node.details},
                     {"inputs", names_json(node.inputs)},
                     {"outputs", names_json(node.outputs)},
                     {"constant", node.constant},
                     {"parameters", node.parameters},
                     {"flops", dimension_json(node.flops)}});
  }
  Json problems = Json::array();
  for (const Error& problem : model.problems) problems.push_back(problem.what());
  return {{"metadata", model.metadata},
          {"inputs", names_json(model.inputs)},
          {"outputs", names_json(model.outputs)},
          {"tensors", tensors_json(model)},
          {"nodes", std::move(nodes)},
          {"parameters", model.parameters},
          {"flops", dimension_json(model.flops)},
          {"requirements", model.requirements},
          {"problems", std::move(problems)}};
}

}  // namespace

int dump(const CommonOptions& common, const DumpOptions& options) {
  LoadOptions loading = load_options(common);
  loading.optimize = options.optimized && !common.no_optimize;
  const Inspection model = inspect(common.model, loading);
  if (common.json) {
    print_json(inspection_json(model));
  } else {
    print_nodes(model);
    print_line();
    print_interface(model);
    print_line();
    print_summary(model);
  }
  // What could be inferred is shown even for a model that cannot run, and the reasons come last.
  std::fflush(stdout);
  for (const Error& problem : model.problems) log_error(problem.what());
  return model.problems.empty() ? 0 : static_cast<int>(model.problems.front().code());
}

}  // namespace tinfer::cli
