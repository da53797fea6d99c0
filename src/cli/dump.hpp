// The forms in which `tinfer dump` shows a model, and the wording that they share.
#pragma once

#include <string>

#include "tinfer/inspect.hpp"

namespace tinfer::cli {

/// Without `constants`, weights and what is computed from them alone show only as operands of the nodes that read them.
void print_dump_table(const Inspection& model, bool constants);
void print_dump_dot(const Inspection& model, bool constants);
void print_dump_json(const Inspection& model);

/// A count as "25.6M", or an expression with its large numbers written so. Zero is left blank.
std::string count_text(const Dimension& count);

/// As "[N,3]", or nothing if the rank is unknown.
std::string sizes_text(const std::optional<std::vector<Dimension>>& sizes);

/// The type and shape, and the length of a sequence.
std::string type_text(const EdgeInfo& value);

/// A node's attributes and the shapes of its weights.
std::string operands_text(const GraphInfo& graph, const NodeInfo& node);

/// Which of a graph's values are its outputs.
std::vector<bool> mark_outputs(const GraphInfo& graph);

/// Whether a node only computes constants, none of which is marked as an output.
bool is_foldable(const NodeInfo& node, const std::vector<bool>& is_output);

}  // namespace tinfer::cli
