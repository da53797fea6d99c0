#include "tinfer/inspect.hpp"

#include "api/describe_graph.hpp"
#include "api/prepare.hpp"
#include "graph/provenance.hpp"
#include "inference/requirements.hpp"
#include "loaders/onnx/annotate.hpp"

namespace tinfer {

Inspection inspect(const std::string& path, const LoadOptions& options) {
  Inspection inspection;
  with_errors_in(path, [&] {
    LoadedModel loaded = load_model(path, options.operators);
    Graph& graph = loaded.graph;
    inspection.metadata = loaded.metadata;
    apply_options(graph, options);
    if (!loaded.unsupported.empty()) inspection.problems.push_back(unsupported_error(loaded).within(path));
    for (const Error& problem : analyze_and_explain(graph)) inspection.problems.push_back(problem.within(path));
    inspection.inputs = describe_inputs(graph);
    inspection.outputs = describe_outputs(graph);
    for (const Requirement& requirement : plain_requirements(graph.solver)) {
      inspection.requirements.push_back(to_string(requirement.condition));
    }

    const bool optimized = options.optimize && inspection.problems.empty();
    if (optimized) finish_graph(graph, options);
    describe_graph(graph, optimized ? nullptr : &loaded.source_nodes, inspection);
  });
  return inspection;
}

void save_annotated(const std::string& source, const GraphInfo& graph, const std::string& destination) {
  with_errors_in(source, [&] { save_annotated_onnx(source, graph, destination); });
}

}  // namespace tinfer
