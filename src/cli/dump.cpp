// `tinfer dump`: what can be told of a model without running it.

#include "cli/dump.hpp"

#include <algorithm>

#include "cli/load_options.hpp"
#include "cli/log.hpp"
#include "cli/options.hpp"
#include "tinfer/arrays.hpp"

namespace tinfer::cli {
namespace {

/// Leaves what has one of `filters` in its name, and the nodes that enclose it. Returns whether anything is left.
bool keep_matches(GraphInfo& graph, const std::vector<std::string>& filters) {
  const auto matches = [&](const std::string& name) {
    return std::ranges::any_of(filters, [&](const std::string& text) { return name.find(text) != std::string::npos; });
  };
  const auto value_matches = [&](int value) { return matches(graph.values[value].name); };
  std::erase_if(graph.inputs, std::not_fn(value_matches));
  std::erase_if(graph.weights, std::not_fn(value_matches));
  std::vector<NodeInfo> kept;
  for (NodeInfo& node : graph.nodes) {
    bool keep = matches(node.name) || matches(node.op) || std::ranges::any_of(node.outputs, value_matches);
    if (!keep) {
      for (GraphInfo& subgraph : node.subgraphs) keep = keep_matches(subgraph, filters) || keep;
    }
    if (keep) kept.push_back(std::move(node));
  }
  graph.nodes = std::move(kept);
  return !graph.inputs.empty() || !graph.weights.empty() || !graph.nodes.empty();
}

/// What was inferred around an unknown operator still holds, but not what was inferred around a contradiction.
void save_unless_contradictory(const Inspection& model, const std::string& source, const std::string& destination) {
  const auto is_unsupported = [](const Error& problem) { return problem.code() == ErrorCode::unsupported; };
  if (std::ranges::all_of(model.problems, is_unsupported)) {
    save_annotated(source, model.graph, destination);
  } else {
    log_error("not saving " + destination + ": the model contradicts itself");
  }
}

}  // namespace

int dump(const CommonOptions& common, const DumpOptions& options) {
  if (!options.save_to.empty()) check_writable(options.save_to);
  LoadOptions loading = load_options(common);
  loading.optimize = options.optimized && !common.no_optimize;
  Inspection model = inspect(common.model, loading);
  if (!options.save_to.empty()) save_unless_contradictory(model, common.model, options.save_to);
  if (!options.filters.empty() && !keep_matches(model.graph, options.filters)) {
    throw Error(ErrorCode::usage, "no node, operator or tensor matches --filter " + options.filters.front());
  }
  const bool constants = options.constants || !options.filters.empty();
  if (common.json) {
    print_dump_json(model);
  } else if (options.dot) {
    print_dump_dot(model, constants);
  } else {
    print_dump_table(model, constants);
  }
  return report_problems(model.problems);
}

}  // namespace tinfer::cli
