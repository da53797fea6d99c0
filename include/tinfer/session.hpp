#pragma once

#include <initializer_list>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "tinfer/model.hpp"

namespace tinfer {

struct SessionOptions {
  /// 0 for all that the process may use. Results do not depend on it.
  int threads = 0;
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

/// Runs a model. It owns the working memory and threads, so use one session for each thread that calls `run`.
class TINFER_API Session {
 public:
  explicit Session(const Model& model, const SessionOptions& options = {});
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  int threads() const;

  /// Takes the inputs in the order of `Model::inputs`, and gives the outputs in that of `Model::outputs`.
  /// The outputs own their memory. After an error the session can be used again.
  std::vector<Value> run(std::span<const Value> inputs);
  std::vector<Value> run(std::initializer_list<Value> inputs) { return run(std::span(inputs.begin(), inputs.size())); }

  /// Takes the inputs by name. An optional one may be left out.
  std::vector<Value> run_named(const std::map<std::string, Value>& inputs);

  /// Runs once, and times each node.
  std::vector<NodeTiming> profile(std::span<const Value> inputs);

 private:
  struct State;

  std::unique_ptr<State> state_;
};

}  // namespace tinfer
