// The files that the command line names for a model's inputs and outputs.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/options.hpp"
#include "tinfer/arrays.hpp"
#include "tinfer/model.hpp"

namespace tinfer::cli {

/// The message that a `.pb` file for this input or output holds.
PbMessage message_of(const ValueInfo& info);

/// For each of `ports`, the value that the files give it, if any. `role` is "input" or "output".
std::vector<std::optional<Value>> read_values(const std::vector<std::string>& files,
                                              const std::vector<ValueInfo>& ports, const std::string& role);

/// A value for each of the model's inputs.
std::vector<Value> gather_inputs(const Model& model, const InputOptions& options);

/// The same, with `--random` implied if there are no files.
std::vector<Value> given_or_random_inputs(const Model& model, InputOptions options);

/// Throws unless `path` is that of a .npy or .npz file that can be written.
void check_array_destination(const std::string& path);

}  // namespace tinfer::cli
