#pragma once

#include <memory>
#include <stop_token>
#include <vector>

#include "tinfer/session.hpp"
#include "values.hpp"

namespace tinfer::python {

/// Python's `RunOptions`, whose `terminate` can be set and cleared.
struct Stopper {
  std::stop_source source;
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
  std::vector<Value> read_inputs(nb::handle feed, std::vector<nb::object>& lenders) const;
  std::vector<size_t> find_outputs(nb::handle names) const;
  std::vector<Value> run_without_gil(const std::vector<Value>& inputs, const RunOptions& options);

  Model model_;
  SessionOptions options_;
  nb::dict input_positions_;
  nb::dict output_positions_;
  std::vector<std::unique_ptr<Session>> idle_;
};

}  // namespace tinfer::python
