#pragma once

#include <cstddef>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "tinfer/model.hpp"

namespace tinfer {

/// An output that the session keeps, and gives to an input in the next run.
struct StateBinding {
  std::string output;
  std::string input;
  /// Whether an output with no elements leaves the state as it is. That is how a merged decoder says that the
  /// encoder's keys and values have not changed.
  bool keep_if_empty = false;
};

/// The bindings that the usual names suggest, such as "present.0.key" for "past_key_values.0.key", or "stateN" for
/// "state".
TINFER_API std::vector<StateBinding> find_state(const Model& model);

struct SessionOptions {
  /// 0 for all that the process may use. Results do not depend on it.
  int threads = 0;
  /// The most bytes of working memory, or 0 for no cap. It covers the intermediate tensors, the kernels' scratch space
  /// and the outputs of the run in progress, but not the weights, the caller's buffers or the text of strings.
  /// A run that needs more fails with `ErrorCode::limit` before it takes that memory.
  size_t memory_limit = 0;
  /// Receives a line, on the thread that runs, whenever new input shapes have been planned for.
  std::function<void(const std::string&)> log;
  /// The inputs and outputs named here are the session's state, and are left out of those of a run.
  /// A cache of keys or values among them grows in place.
  std::vector<StateBinding> state;
};

struct RunOptions {
  /// Cancels the run, from any thread, through its `std::stop_source` or `std::jthread`. The run looks at it before
  /// each node, in subgraphs too, and on each trip of a loop, and fails with `ErrorCode::cancelled`.
  std::stop_token stop;
  /// A run that takes longer fails with `ErrorCode::limit`, at one of the same places; 0 for no timeout.
  double timeout_seconds = 0;
  /// Asked there too, on the thread that runs, at most twenty times a second. An answer of `true` cancels the run.
  std::function<bool()> should_stop;
};

/// The time that one node took in one run.
struct NodeTiming {
  std::string name;
  std::string op;
  std::string details;  ///< The operator's main attributes.
  std::string output;   ///< The type and shape of its first output.
  double start_seconds = 0;
  double seconds = 0;
  int64_t flops = 0;
};

/// Runs a model. It owns the working memory and threads, so use one session for each thread that calls `run`: a call
/// while another is in progress fails with `ErrorCode::usage`. After any error the session can be used again.
class TINFER_API Session {
 public:
  /// The session keeps the model alive.
  explicit Session(const Model& model, const SessionOptions& options = {});
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  int threads() const;

  /// Those of the model, in its order, without the ones that are bound as state.
  const std::vector<ValueInfo>& inputs() const;
  const std::vector<ValueInfo>& outputs() const;
  /// Inputs by name, put in the order of `inputs`. An optional one may be left out.
  std::vector<Value> order_inputs(const std::map<std::string, Value>& named) const;

  /// Takes the inputs in the order of `inputs`, and gives the outputs in that of `outputs`.
  /// Inputs are read in place and never written; `Tensor::view` makes one over the caller's memory.
  /// The outputs own their memory.
  std::vector<Value> run(std::span<const Value> inputs, const RunOptions& options = {});
  std::vector<Value> run(std::initializer_list<Value> inputs, const RunOptions& options = {}) {
    return run(std::span(inputs.begin(), inputs.size()), options);
  }

  /// Takes the inputs by name. An optional one may be left out.
  std::vector<Value> run_named(const std::map<std::string, Value>& inputs, const RunOptions& options = {});

  /// Puts the outputs in the caller's memory. `outputs` has an entry for each output: a tensor to be filled,
  /// or none, which is replaced by a new value. A tensor must have the output's dtype and shape (see
  /// `Model::output_shapes`) and overlap no input or other output. After an error its elements are unspecified.
  ///
  /// The last operator writes straight into it. Only these are copied there: the result of control flow or of a node
  /// whose shapes are not known before the run, and an output that is an input, a weight or another output.
  void run_into(std::span<const Value> inputs, std::span<Value> outputs, const RunOptions& options = {});
  void run_into(std::initializer_list<Value> inputs, std::initializer_list<Tensor> outputs,
                const RunOptions& options = {}) {
    std::vector<Value> buffers(outputs.begin(), outputs.end());
    run_into(std::span(inputs.begin(), inputs.size()), buffers, options);
  }

  /// Runs once, and times each node.
  std::vector<NodeTiming> profile(std::span<const Value> inputs);

  /// A copy of what the next run will get for a bound input. A run that fails or is cancelled does not change it.
  /// If it is none, as at first, that run starts from zeros, with no positions along an axis that grows.
  Value state(const std::string& input) const;
  /// Keeps a copy of `value`.
  void set_state(const std::string& input, const Value& value);
  /// Makes all the state none, to start a new sequence.
  void reset_state();

  /// The bytes of working memory that the session keeps between runs, so as not to allocate them again.
  size_t memory_held() const;

  /// Frees that memory and ends the session's threads. Outputs and state stay valid, and the next run takes what it
  /// needs again.
  void release_memory();

 private:
  struct State;

  std::unique_ptr<State> state_;
};

}  // namespace tinfer
