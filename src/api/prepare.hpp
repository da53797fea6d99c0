// The stages between a loaded graph and one that can be compiled, shared by `Model::load` and `inspect`.
#pragma once

#include <string>
#include <vector>

#include "loaders/load.hpp"
#include "tinfer/error.hpp"
#include "tinfer/model.hpp"

namespace tinfer {

/// An integer or a symbol's name.
Declaration::Size parse_size(const std::string& text);

/// The values that the model calls by these names. Throws if it lacks one.
std::vector<Graph::Output> find_values(const Graph& graph, const std::vector<std::string>& names);

/// Applies the options that change the graph's inputs and outputs.
void apply_options(Graph& graph, const LoadOptions& options);

/// One error that lists all the operators that tinfer lacks.
Error unsupported_error(const LoadedModel& model);

/// Optimises an analysed graph if the options ask for it, and analyses and optimises its subgraphs.
void finish_graph(Graph& graph, const LoadOptions& options);

/// Calls `body`, turning whatever it throws into an Error that starts with `place`, unless that is empty.
void with_errors_in(const std::string& place, FunctionRef<void()> body);

/// The same for a `body` that loads a model, within the timeout of `options`.
void while_loading(const std::string& place, const LoadOptions& options, FunctionRef<void()> body);

/// To TensorFlow, "x" and "x:0" are one tensor. This gives the one for the other.
std::string other_spelling(const std::string& name);

}  // namespace tinfer
