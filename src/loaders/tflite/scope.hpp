// The values of the tensors of one TFLite subgraph, as stored and as the real numbers that they stand for.
#pragma once

#include <unordered_map>

#include "loaders/builder.hpp"
#include "loaders/tflite/model_file.hpp"

namespace tinfer {

class TfLiteScope {
 public:
  TfLiteScope(TfLiteFile& file, const tflite::Subgraph& subgraph) : file_(file), subgraph_(subgraph) {}

  const tflite::Tensor& tensor(int64_t index) const { return item_at(subgraph_.tensors(), index, "tensor"); }

  bool is_defined(int64_t index) const { return values_.contains(index); }
  void define(int64_t index, ValueId value) { values_[index] = value; }

  /// In the tensor's own dtype. A constant is added when it is first asked for.
  ValueId stored(Builder& b, int64_t index);

  /// Dequantised, if the tensor is quantised. With a `perm`, it is transposed before that, so that the optimizer finds
  /// a DequantizeLinear next to the operator.
  ValueId real(Builder& b, int64_t index, const Ints& perm = {}, bool may_round_operand = false);

  /// What the tensor stores for `real`.
  ValueId to_stored(Builder& b, int64_t index, ValueId real);

 private:
  ValueId convert(Builder& b, std::string_view op, ValueId x, const tflite::Tensor& tensor, const Ints& perm,
                  Attributes attributes = {});

  TfLiteFile& file_;
  const tflite::Subgraph& subgraph_;
  std::unordered_map<int64_t, ValueId> values_;
};

/// An operator on its way into a graph.
struct TfLiteNode {
  Builder& b;
  TfLiteScope& scope;
  const tflite::Operator& op;
  Ints inputs;  ///< Indices of tensors, with -1 for one that is absent.
  Ints outputs;

  bool has_input(size_t index) const { return index < inputs.size() && inputs[index] >= 0; }
  /// Throws if the input is absent, as do those that follow.
  int64_t input(size_t index) const {
    require(has_input(index), "input {} is missing", index);
    return inputs[index];
  }
  const tflite::Tensor& tensor(size_t index) const { return scope.tensor(input(index)); }
  ValueId stored(size_t index) const { return scope.stored(b, input(index)); }
  ValueId real(size_t index) const { return scope.real(b, input(index)); }
  /// Input 1. A dynamic-range model has quantised weights for an operand that is not, and allows that to be rounded.
  ValueId weights(const Ints& perm = {}) const { return scope.real(b, input(1), perm, !is_quantized(tensor(0))); }
  ValueId optional_real(size_t index) const { return has_input(index) ? real(index) : kNoValue; }
  const tflite::Tensor& result(size_t index = 0) const {
    require(index < outputs.size(), "output {} is missing", index);
    return scope.tensor(outputs[index]);
  }
};

}  // namespace tinfer
