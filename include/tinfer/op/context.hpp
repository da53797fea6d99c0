// What an operator sees while it is evaluated.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "tinfer/op/fact.hpp"
#include "tinfer/op/thread_pool.hpp"

namespace tinfer {

class Backend;

using ValueId = int;
/// In place of an optional input that is absent.
inline constexpr ValueId kNoValue = -1;

/// The services of the run that an operator is part of.
class TINFER_API Environment {
 public:
  explicit Environment(ThreadPool& pool) : pool_(pool) {}
  Environment(const Environment&) = delete;
  Environment& operator=(const Environment&) = delete;
  virtual ~Environment() = default;

  ThreadPool& pool() const { return pool_; }
  virtual std::span<const int64_t> symbol_values() const { return {}; }
  virtual void run_subgraph(int index, std::span<const Value> inputs, std::vector<Value>& outputs);
  /// Makes each output whose memory was not planned.
  virtual Tensor make_tensor(DType dtype, const Shape& shape) { return {dtype, shape}; }
  virtual std::span<const std::shared_ptr<const Backend>> backends() const { return {}; }

 private:
  ThreadPool& pool_;
};

/// By the time `eval` is called the operator's rules hold for the real inputs, and not all outputs are empty.
class TINFER_API Context {
 public:
  /// `inputs` and `outputs` index `values`. An output either holds a tensor to be filled, or is none; then
  /// `output_facts` says what the rules know of it.
  Context(Environment& environment, std::span<Value> values, std::span<const ValueId> inputs,
          std::span<const ValueId> outputs, std::span<const Fact> output_facts = {})
      : environment_(environment), values_(values), inputs_(inputs), outputs_(outputs), output_facts_(output_facts) {}

  int input_count() const { return static_cast<int>(inputs_.size()); }
  int output_count() const { return static_cast<int>(outputs_.size()); }
  bool has_input(int index) const { return index < input_count() && inputs_[index] != kNoValue; }
  bool has_output(int index) const { return index < output_count(); }

  /// An input of any kind; none if it is absent.
  const Value& value(int index) const { return has_input(index) ? values_[inputs_[index]] : absent(); }
  const Tensor& input(int index) const { return value(index).tensor(); }
  /// The elements of an input, or null if it is absent.
  template <class T = float>
  const T* optional_data(int index) const {
    return has_input(index) ? input(index).data<T>() : nullptr;
  }

  /// An output with the dtype and shape that the rules gave it, to be filled.
  Tensor& output(int index = 0);
  /// An output whose shape depends on data, to be filled. Its dtype is the one that the rules gave it.
  Tensor& allocate(int index, const Shape& shape);
  /// Gives an output that already exists, such as a sequence or another operator's result.
  void set_output(int index, const Value& value);

  /// What analysis found of an output of a node that has subgraphs.
  const Fact& output_fact(int index) const { return output_facts_[index]; }

  ThreadPool& pool() const { return environment_.pool(); }
  /// The chain that the model was loaded with, for an operator that has tasks of its own to offer.
  std::span<const std::shared_ptr<const Backend>> backends() const { return environment_.backends(); }
  /// Runs one of the node's subgraphs, replacing the contents of `outputs`.
  void run_subgraph(int index, std::span<const Value> inputs, std::vector<Value>& outputs) const {
    environment_.run_subgraph(index, inputs, outputs);
  }
  /// The value in this run of an expression over the graph's input symbols.
  int64_t evaluate(const Dim& dim) const { return dim.evaluate(environment_.symbol_values()); }

  /// Calls `body` on a context whose float16 and bfloat16 tensors are float32, and rounds its outputs back.
  void widened(FunctionRef<void(Context&)> body);

 private:
  static const Value& absent();
  Value& slot(int index);

  Environment& environment_;
  std::span<Value> values_;
  std::span<const ValueId> inputs_;
  std::span<const ValueId> outputs_;
  std::span<const Fact> output_facts_;
};

}  // namespace tinfer
