#include "tinfer/session.hpp"

#include <algorithm>
#include <chrono>

#include "api/model_state.hpp"
#include "api/prepare.hpp"
#include "core/error.hpp"
#include "core/float_mode.hpp"
#include "runtime/executor.hpp"

namespace tinfer {
namespace {

class Profiler final : public Executor::Observer {
 public:
  void before_step() override { step_start_ = Clock::now(); }

  void after_step(const Program::Step& step, std::span<const Value> registers) override {
    const std::chrono::duration<double> elapsed = Clock::now() - step_start_;
    const auto facts = [&](const std::vector<ValueId>& ids) {
      Facts result;
      for (const ValueId id : ids) result.push_back(id == kNoValue ? Fact{} : Fact::of(registers[id]));
      return result;
    };
    timings.push_back({.name = step.name,
                       .op = std::string(step.op->name()),
                       .details = step.op->details(),
                       .output = to_string(registers[step.outputs[0]]),
                       .start_seconds = total_,
                       .seconds = elapsed.count(),
                       .flops = step.op->flops(facts(step.inputs), facts(step.outputs)).constant().value_or(0)});
    total_ += elapsed.count();
  }

  std::vector<NodeTiming> timings;

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point step_start_;
  double total_ = 0;
};

}  // namespace

struct Session::State {
  State(std::shared_ptr<const Model::State> shared_model, int threads)
      : model(std::move(shared_model)), pool(threads), executor(model->program, pool) {}

  std::vector<Value> run(std::span<const Value> inputs, Executor::Observer* observer) {
    std::vector<Value> outputs;
    with_errors_in(model->source, [&] {
      const FlushDenormals flush;
      executor.run(inputs, outputs, observer);
      // An output may be an input, a weight or another output; the caller must be free to write to it.
      for (Value& output : outputs) {
        if (output.is_tensor() && !output.tensor().is_sole_owner()) output = output.tensor().copy();
      }
    });
    return outputs;
  }

  std::shared_ptr<const Model::State> model;
  ThreadPool pool;
  Executor executor;
};

Session::Session(const Model& model, const SessionOptions& options)
    : state_(std::make_unique<State>(model.state_, thread_count(options.threads))) {}

Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

int Session::threads() const { return state_->pool.threads(); }

std::vector<Value> Session::run(std::span<const Value> inputs) { return state_->run(inputs, nullptr); }

std::vector<Value> Session::run_named(const std::map<std::string, Value>& inputs) {
  const std::vector<ValueInfo>& expected = state_->model->inputs;
  std::vector<Value> ordered;
  with_errors_in(state_->model->source, [&] {
    std::vector<std::string_view> names;
    names.reserve(expected.size());
    for (const ValueInfo& info : expected) names.push_back(info.name);
    for (const auto& [name, value] : inputs) {
      if (std::ranges::find(names, name) == names.end()) {
        fail("there is no input named '{}'; the inputs are {}", name, join(names, ", "));
      }
    }
    for (const ValueInfo& info : expected) {
      const auto given = inputs.find(info.name);
      require(given != inputs.end() || info.optional, "input '{}' ({}) is missing", info.name, info);
      ordered.push_back(given != inputs.end() ? given->second : Value());
    }
  });
  return run(ordered);
}

std::vector<NodeTiming> Session::profile(std::span<const Value> inputs) {
  Profiler profiler;
  state_->run(inputs, &profiler);
  return std::move(profiler.timings);
}

}  // namespace tinfer
