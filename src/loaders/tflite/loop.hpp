// What the condition and the body of a WHILE tell about it. Its variables are numbered as its inputs.
#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "loaders/tflite/model_file.hpp"

namespace tinfer {

class TfLiteLoop {
 public:
  /// Throws unless the condition and the body have `count` variables.
  TfLiteLoop(TfLiteFile& file, const tflite::Subgraph& condition, const tflite::Subgraph& body, size_t count);

  /// A variable that rises by 1 on each trip, while it is below a limit that the loop does not change.
  struct Counter {
    size_t variable;
    OpPtr constant_limit;
    size_t limit_variable = 0;  ///< If there is no constant.
  };

  /// Empty unless the condition is only that each of them is below its limit.
  std::vector<Counter> counters() const;

  /// Whether the body joins a variable from parts, and the file says that this keeps its shape. That is how a tensor
  /// list is written to, and no rule could tell that the sizes of the parts add up.
  bool rejoins(size_t variable) const;

 private:
  struct Function {
    const tflite::Subgraph* subgraph;
    Ints inputs;
    Ints outputs;
    std::unordered_map<int64_t, const tflite::Operator*> producers;

    const tflite::Tensor& tensor(int64_t index) const { return item_at(subgraph->tensors(), index, "tensor"); }
  };

  Function read(const tflite::Subgraph& subgraph) const;
  /// The inputs of the operator that gives a tensor, if it is that builtin; else none.
  Ints operands(const Function& function, int64_t tensor, tflite::Builtin builtin) const;
  std::optional<Counter> as_counter(int64_t comparison) const;
  bool counts_up(size_t variable) const;

  TfLiteFile& file_;
  Function condition_;
  Function body_;
};

}  // namespace tinfer
