// Whole-graph inference: the rules of all nodes, run to a fixed point.
#pragma once

#include <optional>
#include <vector>

#include "graph/graph.hpp"
#include "graph/history.hpp"
#include "tinfer/error.hpp"

namespace tinfer {

/// What a declaration says. `symbol` gives the size for each name.
Fact declared_fact(const Declaration& declared, FunctionRef<Dim(const std::string&)> symbol);

/// Gives each value its fact, starting from the declarations of the inputs. Sizes that stay unknown get symbols.
/// It goes on past contradictions, and returns them all.
std::vector<Error> analyze(Graph& graph);

/// The same, with a record of how each fact was found. Sizes stay as the rules gave them.
History analyze_with_history(Graph& graph);

/// As `analyze`, for a subgraph that is to be compiled. `inputs` are in the enclosing graph's symbols, for which the
/// subgraph gets symbols of its own.
std::vector<Error> analyze(Graph& graph, const Facts& inputs);

/// Gives each value of a subgraph its fact in the symbols of `enclosing`. Sizes that stay unknown get no symbols.
std::vector<Error> analyze_within(Graph& graph, const Facts& inputs, const Graph& enclosing);

/// The facts of a subgraph's outputs, in the symbols of `enclosing`; nothing if it cannot run on its inputs.
std::optional<Facts> infer_outputs(const Subgraph& subgraph, Graph& enclosing);

}  // namespace tinfer
