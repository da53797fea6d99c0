#include "tinfer/session.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <optional>

#include "api/model_state.hpp"
#include "api/prepare.hpp"
#include "core/error.hpp"
#include "core/float_mode.hpp"
#include "core/memory_budget.hpp"
#include "runtime/executor.hpp"
#include "runtime/output_buffers.hpp"

namespace tinfer {
namespace {

class Profiler final : public StepObserver {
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

/// Marks a session as in use until the end of the scope.
class ExclusiveUse {
 public:
  explicit ExclusiveUse(std::atomic<bool>& in_use) : in_use_(in_use) {
    if (in_use.exchange(true, std::memory_order_acquire)) {
      fail(ErrorCode::usage, "the session is in use by another call; give each thread a session of its own");
    }
  }
  ExclusiveUse(const ExclusiveUse&) = delete;
  ExclusiveUse& operator=(const ExclusiveUse&) = delete;
  ~ExclusiveUse() { in_use_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool>& in_use_;
};

/// All that holds memory between runs.
struct Workspace {
  Workspace(std::shared_ptr<const Program> program, int threads) : pool(threads), executor(std::move(program), pool) {}

  ThreadPool pool;
  Executor executor;
  std::vector<Value> results;
};

}  // namespace

struct Session::State {
  State(std::shared_ptr<const Model::State> shared_model, const SessionOptions& options)
      : model(std::move(shared_model)),
        threads(thread_count(options.threads)),
        log(options.log),
        budget(options.memory_limit) {}

  /// Replaces each of `outputs` that has no buffer in the request.
  void run(std::span<const Value> inputs, std::span<Value> outputs, const RunRequest& request) {
    const ExclusiveUse exclusive(in_use);
    try {
      with_errors_in(model->source, [&] {
        if (!workspace) workspace.emplace(model->program, threads);
        const int64_t plans = workspace->executor.plans_made();
        compute(inputs, outputs, request);
        if (log && workspace->executor.plans_made() > plans) {
          log(format("planned for {}; holding {} bytes", join(inputs, ", "), memory_held()));
        }
      });
    } catch (const Error& error) {
      // What a run that was too large has left behind must not count against the next.
      if (error.code() == ErrorCode::limit) workspace.reset();
      throw;
    }
  }

  void compute(std::span<const Value> inputs, std::span<Value> outputs, const RunRequest& request) {
    for (size_t index = 0; index < std::min(inputs.size(), model->inputs.size()); ++index) {
      require(!lacks_elements(inputs[index]), "the elements of input '{}' are null", model->inputs[index].name);
    }
    budget.hand_over();
    const MemoryBudget::Scope charged(&budget);
    const FlushDenormals flush;
    std::vector<Value>& results = workspace->results;
    workspace->executor.run(inputs, results, request);
    // An output may be an input, a weight or another output; the caller must be free to write to it.
    for (size_t index = 0; index < results.size(); ++index) {
      Value& result = results[index];
      if (result.is_tensor() && !result.tensor().is_sole_owner()) result = result.tensor().copy();
      if (!result.is_none()) outputs[index] = std::move(result);
    }
  }

  size_t memory_held() const { return budget.lasting_bytes() + (workspace ? workspace->executor.cached_bytes() : 0); }

  const std::shared_ptr<const Model::State> model;
  const int threads;
  const std::function<void(const std::string&)> log;
  MemoryBudget budget;
  std::optional<Workspace> workspace;
  std::atomic<bool> in_use = false;
};

Session::Session(const Model& model, const SessionOptions& options)
    : state_(std::make_unique<State>(model.state_, options)) {}

Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

int Session::threads() const { return state_->threads; }

std::vector<Value> Session::run(std::span<const Value> inputs, const RunOptions& options) {
  std::vector<Value> outputs(state_->model->outputs.size());
  state_->run(inputs, outputs, {.stop = &options.stop});
  return outputs;
}

void Session::run_into(std::span<const Value> inputs, std::span<Value> outputs, const RunOptions& options) {
  state_->run(inputs, outputs, {.buffers = outputs, .stop = &options.stop});
}

std::vector<Value> Session::run_named(const std::map<std::string, Value>& inputs, const RunOptions& options) {
  return run(Model(state_->model).order_inputs(inputs), options);
}

std::vector<NodeTiming> Session::profile(std::span<const Value> inputs) {
  Profiler profiler;
  std::vector<Value> outputs(state_->model->outputs.size());
  state_->run(inputs, outputs, {.observer = &profiler});
  return std::move(profiler.timings);
}

size_t Session::memory_held() const {
  const ExclusiveUse exclusive(state_->in_use);
  return state_->memory_held();
}

void Session::release_memory() {
  const ExclusiveUse exclusive(state_->in_use);
  state_->workspace.reset();
}

}  // namespace tinfer
