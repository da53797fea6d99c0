#pragma once

#include <functional>
#include <memory>
#include <stop_token>
#include <vector>

#include "tinfer/session.hpp"
#include "values.hpp"

namespace tinfer::python {

/// Python's `RunOptions`, whose `terminate` can be set and cleared.
struct Stopper {
  std::stop_source source;
  double timeout_seconds = 0;
};

/// Takes the inputs of a run, and chooses its outputs, by their names.
class Signature {
 public:
  using Run = std::function<std::vector<Value>(const std::vector<Value>&, const RunOptions&)>;

  Signature(std::vector<ValueInfo> inputs, const std::vector<ValueInfo>& outputs);

  nb::list call(const Run& run, nb::handle output_names, nb::handle feed, const Stopper* stopper) const;

  const ValueInfo& input(nb::handle name) const;

 private:
  std::vector<Value> read_inputs(nb::handle feed, std::vector<nb::object>& lenders) const;
  std::vector<size_t> find_outputs(nb::handle names) const;

  std::vector<ValueInfo> inputs_;
  nb::dict input_positions_;
  nb::dict output_positions_;
};

/// The part of `InferenceSession` that is in C++. Any number of threads may call it at once: each run takes a session
/// that is idle, or makes one. The GIL guards the members, so a fork finds no lock held.
class Runner {
 public:
  Runner(Model model, int threads, size_t memory_limit);
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;

  nb::list run(nb::handle output_names, nb::handle feed, const Stopper* stopper);

  /// Gives back the working memory and threads of the sessions that are idle.
  void release_memory() { idle_.clear(); }

 private:
  friend class StatefulRunner;

  std::vector<Value> run_without_gil(const std::vector<Value>& inputs, const RunOptions& options);

  Model model_;
  SessionOptions options_;
  Signature signature_;
  std::vector<std::unique_ptr<Session>> idle_;
};

/// Python's `StatefulSession`: one session on the model of a runner, for one thread at a time.
class StatefulRunner {
 public:
  /// `bindings` maps the names of outputs to those of inputs, or is None for the usual ones.
  StatefulRunner(const Runner& runner, nb::handle bindings);

  nb::list run(nb::handle output_names, nb::handle feed, const Stopper* stopper);

  nb::dict bindings() const;
  nb::object state(nb::handle input) const { return to_object(session_.state(to_bytes(input))); }
  void set_state(nb::handle input, nb::handle value);
  void reset_state() { session_.reset_state(); }
  size_t memory_held() const { return session_.memory_held(); }

 private:
  SessionOptions options_;
  Session session_;
  Signature signature_;
  Signature whole_signature_;
};

}  // namespace tinfer::python
