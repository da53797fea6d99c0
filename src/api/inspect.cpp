#include "tinfer/inspect.hpp"

#include <algorithm>

#include "api/describe_graph.hpp"
#include "api/prepare.hpp"
#include "core/error.hpp"
#include "graph/provenance.hpp"
#include "inference/requirements.hpp"
#include "loaders/onnx/annotate.hpp"

namespace tinfer {
namespace {

const EdgeInfo* find_edge(const GraphInfo& graph, std::string_view name) {
  const auto own = std::ranges::find(graph.values, name, &EdgeInfo::name);
  if (own != graph.values.end()) return &*own;
  for (const NodeInfo& node : graph.nodes) {
    for (const GraphInfo& subgraph : node.subgraphs) {
      if (const EdgeInfo* inner = find_edge(subgraph, name)) return inner;
    }
  }
  return nullptr;
}

/// `path` is empty for a model in memory.
Inspection inspect_model(const std::string& path, FunctionRef<LoadedModel()> read, const LoadOptions& options) {
  Inspection inspection;
  const auto report = [&](const Error& error) {
    inspection.problems.push_back(path.empty() ? error : error.within(path));
  };
  while_loading(path, options, [&] {
    LoadedModel loaded = read();
    Graph& graph = loaded.graph;
    inspection.metadata = loaded.metadata;
    apply_options(graph, options);
    if (!loaded.unsupported.empty()) report(unsupported_error(loaded));
    for (const Error& problem : analyze_and_explain(graph)) report(problem);
    inspection.inputs = describe_inputs(graph);
    inspection.outputs = describe_outputs(graph);
    inspection.requirements = describe(plain_requirements(graph.solver));

    const bool optimized = options.optimize && inspection.problems.empty();
    if (optimized) finish_graph(graph, options);
    describe_graph(graph, optimized ? nullptr : &loaded.source_nodes, inspection);
  });
  return inspection;
}

}  // namespace

const EdgeInfo& Inspection::value(std::string_view name) const {
  const EdgeInfo* edge = name.empty() ? nullptr : find_edge(graph, name);
  if (edge == nullptr) fail(ErrorCode::usage, "there is no tensor named '{}'", name);
  return *edge;
}

Inspection inspect(const std::string& path, const LoadOptions& options) {
  return inspect_model(path, [&] { return load_model(path, options); }, options);
}

Inspection inspect(std::span<const std::byte> bytes, const LoadOptions& options) {
  return inspect_model("", [&] { return load_model(bytes, options); }, options);
}

void save_annotated(const std::string& source, const GraphInfo& graph, const std::string& destination) {
  with_errors_in(source, [&] { save_annotated_onnx(source, graph, destination); });
}

}  // namespace tinfer
