#include "api/prepare.hpp"

#include <algorithm>
#include <charconv>
#include <new>
#include <set>
#include <stdexcept>

#include "core/error.hpp"
#include "core/watch.hpp"
#include "graph/analysis.hpp"
#include "graph/assumptions.hpp"
#include "inference/symbol_name.hpp"
#include "optimizer/optimizer.hpp"
#include "tinfer/text.hpp"

namespace tinfer {
namespace {

void replace_shapes(Graph& graph, const LoadOptions& options) {
  std::vector<std::string> names;
  for (const ValueId id : graph.inputs()) names.push_back(graph.edge(id).name);
  for (const auto& [name, sizes] : options.shapes) {
    auto position = std::ranges::find(names, name);
    if (position == names.end()) position = std::ranges::find(names, other_spelling(name));
    if (position == names.end()) {
      fail(ErrorCode::usage, "there is no input named '{}'; the inputs are {}", name, join(names, ", "));
    }
    auto& shape = graph.edge(graph.inputs()[position - names.begin()]).declared.shape.emplace();
    for (const std::string& size : sizes) shape.push_back(parse_size(size));
  }
}

void set_sizes(Graph& graph, const LoadOptions& options) {
  std::set<std::string> symbols;
  for (const ValueId id : graph.inputs()) {
    auto& shape = graph.edge(id).declared.shape;
    if (!shape) continue;
    for (Declaration::Size& size : *shape) {
      if (size.name.empty()) continue;
      symbols.insert(size.name);
      if (const auto given = options.sizes.find(size.name); given != options.sizes.end())
        size = {.value = given->second};
    }
  }
  for (const auto& [name, value] : options.sizes) {
    if (value < 0) fail(ErrorCode::usage, "the size {} cannot be {}", name, value);
    if (symbols.contains(name)) continue;
    fail(ErrorCode::usage, "no input has a size named '{}'; the named sizes are: {}", name,
         symbols.empty() ? "none" : join(symbols, ", "));
  }
}

void select_outputs(Graph& graph, const LoadOptions& options) {
  if (options.outputs.empty()) return;
  graph.set_outputs(find_values(graph, options.outputs));
  graph.remove_unused();
}

void finish_subgraph(Subgraph& subgraph, const LoadOptions& options) {
  auto graph = std::make_shared<Graph>(*subgraph.graph);
  graph->remove_unused();
  subgraph.inputs.resize(graph->inputs().size());
  const std::vector<Error> problems = analyze(*graph, subgraph.inputs);
  if (problems.empty()) {
    finish_graph(*graph, options);
  } else {
    subgraph.failure = problems.front();
  }
  subgraph.graph = std::move(graph);
}

}  // namespace

std::string other_spelling(const std::string& name) {
  return name.ends_with(":0") ? name.substr(0, name.size() - 2) : name + ":0";
}

Declaration::Size parse_size(const std::string& text) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc() && end == text.data() + text.size() && value >= 0) return {.value = value};
  if (to_symbol_name(text) != text) {
    fail(ErrorCode::usage, "'{}' is neither a size nor a symbol's name: a Python identifier other than min and max",
         text);
  }
  return {.name = text};
}

std::vector<Graph::Output> find_values(const Graph& graph, const std::vector<std::string>& names) {
  std::map<std::string_view, ValueId> values;
  for (ValueId id = 0; id < graph.value_count(); ++id) values.emplace(graph.edge(id).name, id);
  for (const Graph::Output& output : graph.outputs()) values[output.name] = output.value;
  std::vector<Graph::Output> outputs;
  for (const std::string& name : names) {
    const auto value = values.find(name);
    if (name.empty() || value == values.end()) fail(ErrorCode::usage, "there is no tensor named '{}'", name);
    outputs.push_back({.name = name, .value = value->second});
  }
  return outputs;
}

void apply_options(Graph& graph, const LoadOptions& options) {
  replace_shapes(graph, options);
  set_sizes(graph, options);
  select_outputs(graph, options);
}

Error unsupported_error(const LoadedModel& model) {
  return {ErrorCode::unsupported, format("unsupported operators: {}", join(model.unsupported, ", "))};
}

void finish_graph(Graph& graph, const LoadOptions& options) {
  if (options.optimize) optimize(graph, options.skip_passes, options.backends, available_precision(options.precision));
  // These infer subgraphs again, which they cannot do once those have symbols of their own.
  if (!graph.assumptions) graph.assumptions = std::make_shared<Assumptions>(graph);
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    for (Subgraph& subgraph : graph.node(id).subgraphs) finish_subgraph(subgraph, options);
  }
}

std::vector<std::string> optimizer_passes() { return pass_names(); }

void with_errors_in(const std::string& place, FunctionRef<void()> body) {
  const auto placed = [&](const Error& error) {
    const Error quoted(error.code(), printable_message(error.what()));
    return place.empty() || std::string_view(quoted.what()).starts_with(printable(place) + ":")
               ? quoted
               : quoted.within(printable(place));
  };
  try {
    body();
  } catch (const Error& error) {
    throw placed(error);
  } catch (const std::bad_alloc&) {
    throw placed({ErrorCode::limit, "out of memory"});
  } catch (const std::length_error&) {
    throw placed({ErrorCode::limit, "out of memory"});
  }
}

void while_loading(const std::string& place, const LoadOptions& options, FunctionRef<void()> body) {
  with_errors_in(place, [&] {
    Watch watch(options.timeout_seconds);
    const Watch::Scope watched(watch);
    body();
    // A timeout within a subgraph may have been put down as a fault of that subgraph.
    watch.check();
  });
}

}  // namespace tinfer
