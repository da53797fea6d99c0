#pragma once

#include "loaders/load.hpp"
#include "runtime/program.hpp"
#include "tinfer/model.hpp"

namespace tinfer {

struct Model::State {
  State(std::string file, FunctionRef<LoadedModel()> read, const LoadOptions& options);

  std::string source;  ///< The file, for error messages; empty for a model loaded from memory.
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  std::map<std::string, std::string> metadata;
  std::shared_ptr<const Program> program;
  Precision precision = Precision::f32;
};

/// Values by name, put in the order of `inputs`. An error names the file `source`.
std::vector<Value> order_by_name(const std::vector<ValueInfo>& inputs, const std::map<std::string, Value>& named,
                                 const std::string& source);

/// The number of threads that an option asks for.
int thread_count(int requested);

}  // namespace tinfer
