#include "tinfer/explain.hpp"

#include "api/describe_graph.hpp"
#include "api/prepare.hpp"
#include "graph/provenance.hpp"

namespace tinfer {

Explanation explain(const std::string& path, const std::string& tensor, const LoadOptions& options) {
  Explanation explanation;
  while_loading(path, options, [&] {
    LoadedModel loaded = load_model(path, options);
    Graph& graph = loaded.graph;
    apply_options(graph, options);
    const ValueId id = find_values(graph, {tensor})[0].value;
    if (!loaded.unsupported.empty()) explanation.problems.push_back(unsupported_error(loaded).within(path));
    for (const Error& problem : analyze_and_explain(graph)) explanation.problems.push_back(problem.within(path));
    explanation.tensor = describe(tensor, graph.fact(id));
    explanation.reasons = explain_value(graph, id);
  });
  return explanation;
}

}  // namespace tinfer
