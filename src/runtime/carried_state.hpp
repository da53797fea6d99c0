// What a session hands from the outputs of one run to the inputs of the next.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "graph/caches.hpp"
#include "runtime/executor.hpp"

namespace tinfer {

class CarriedState {
 public:
  /// Positions among the program's outputs and inputs.
  struct Link {
    size_t output;
    size_t input;
    bool keep_if_empty;
  };

  CarriedState(std::shared_ptr<const Program> program, std::vector<Link> links);

  /// The positions of the inputs that the caller gives, and of the outputs that it gets.
  const std::vector<size_t>& open_inputs() const { return open_inputs_; }
  const std::vector<size_t>& open_outputs() const { return open_outputs_; }

  /// Takes the open inputs and the buffers of the open outputs, and replaces each of `outputs` that has no buffer by a
  /// value that shares its memory with nothing. The state moves on only if this succeeds.
  void run(Executor& executor, std::span<const Value> inputs, std::span<Value> outputs, RunRequest request);

  /// A copy of the value for a linked input; none if the next run is to make the first.
  Value get(std::string_view input) const;
  void set(std::string_view input, const Value& value);
  void reset();

 private:
  size_t link_of(std::string_view input) const;
  void gather_inputs(std::span<const Value> given);
  Value first_value(const Link& link, int64_t batch) const;
  void take_next_values();
  void hand_over(std::span<Value> outputs);
  void finish_run();
  Value unshared(const Value& value) const;

  std::shared_ptr<const Program> program_;
  std::vector<Link> links_;
  std::vector<size_t> open_inputs_;
  std::vector<size_t> open_outputs_;
  std::vector<Value> values_;  // For each link.
  Caches caches_;
  // Of the run in progress. They are members so that a run need not allocate them.
  std::vector<Value> inputs_;
  std::vector<Value> buffers_;
  std::vector<Value> results_;
  std::vector<Value> next_values_;
};

}  // namespace tinfer
