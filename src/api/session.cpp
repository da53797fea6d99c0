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
#include "runtime/carried_state.hpp"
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
};

size_t position_named(const std::vector<ValueInfo>& infos, const std::string& name, std::string_view role) {
  const auto info = std::ranges::find(infos, name, &ValueInfo::name);
  if (info == infos.end()) fail(ErrorCode::usage, "there is no {} named '{}' to bind as state", role, name);
  return info - infos.begin();
}

std::vector<CarriedState::Link> link_state(const std::vector<ValueInfo>& inputs, const std::vector<ValueInfo>& outputs,
                                           const std::vector<StateBinding>& bindings) {
  std::vector<CarriedState::Link> links;
  for (const StateBinding& binding : bindings) {
    const CarriedState::Link link{.output = position_named(outputs, binding.output, "output"),
                                  .input = position_named(inputs, binding.input, "input"),
                                  .keep_if_empty = binding.keep_if_empty};
    if (std::ranges::count(links, link.input, &CarriedState::Link::input) != 0) {
      fail(ErrorCode::usage, "input '{}' is bound twice", binding.input);
    }
    const ValueInfo& from = outputs[link.output];
    const ValueInfo& to = inputs[link.input];
    if (from.dtype != to.dtype && from.dtype != DType::undefined && to.dtype != DType::undefined) {
      fail(ErrorCode::usage, "output '{}' ({}) cannot be bound to input '{}' ({})", from.name, from, to.name, to);
    }
    links.push_back(link);
  }
  return links;
}

std::vector<ValueInfo> infos_at(const std::vector<ValueInfo>& infos, const std::vector<size_t>& positions) {
  std::vector<ValueInfo> chosen;
  chosen.reserve(positions.size());
  for (const size_t position : positions) chosen.push_back(infos[position]);
  return chosen;
}

}  // namespace

struct Session::State {
  State(std::shared_ptr<const Model::State> shared_model, const SessionOptions& options)
      : model(std::move(shared_model)),
        threads(thread_count(options.threads)),
        log(options.log),
        budget(options.memory_limit),
        carried(model->program, link_state(model->inputs, model->outputs, options.state)),
        open_inputs(infos_at(model->inputs, carried.open_inputs())),
        open_outputs(infos_at(model->outputs, carried.open_outputs())) {}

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
    for (size_t index = 0; index < std::min(inputs.size(), open_inputs.size()); ++index) {
      require(!lacks_elements(inputs[index]), "the elements of input '{}' are null", open_inputs[index].name);
    }
    budget.hand_over();
    const MemoryBudget::Scope charged(&budget);
    const FlushDenormals flush;
    carried.run(workspace->executor, inputs, outputs, request);
  }

  size_t memory_held() const { return budget.lasting_bytes() + (workspace ? workspace->executor.cached_bytes() : 0); }

  const std::shared_ptr<const Model::State> model;
  const int threads;
  const std::function<void(const std::string&)> log;
  MemoryBudget budget;
  CarriedState carried;
  const std::vector<ValueInfo> open_inputs;
  const std::vector<ValueInfo> open_outputs;
  std::optional<Workspace> workspace;
  std::atomic<bool> in_use = false;
};

Session::Session(const Model& model, const SessionOptions& options)
    : state_(std::make_unique<State>(model.state_, options)) {}

Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

int Session::threads() const { return state_->threads; }
const std::vector<ValueInfo>& Session::inputs() const { return state_->open_inputs; }
const std::vector<ValueInfo>& Session::outputs() const { return state_->open_outputs; }

std::vector<Value> Session::order_inputs(const std::map<std::string, Value>& named) const {
  return order_by_name(inputs(), named, state_->model->source);
}

std::vector<Value> Session::run(std::span<const Value> inputs, const RunOptions& options) {
  std::vector<Value> outputs;
  with_errors_in(state_->model->source, [&] { outputs.resize(state_->open_outputs.size()); });
  Watch watch(options.timeout_seconds, options.stop, &options.should_stop);
  state_->run(inputs, outputs, {.watch = &watch});
  return outputs;
}

void Session::run_into(std::span<const Value> inputs, std::span<Value> outputs, const RunOptions& options) {
  Watch watch(options.timeout_seconds, options.stop, &options.should_stop);
  state_->run(inputs, outputs, {.buffers = outputs, .watch = &watch});
}

std::vector<Value> Session::run_named(const std::map<std::string, Value>& inputs, const RunOptions& options) {
  return run(order_inputs(inputs), options);
}

std::vector<NodeTiming> Session::profile(std::span<const Value> inputs) {
  Profiler profiler;
  std::vector<Value> outputs(state_->open_outputs.size());
  state_->run(inputs, outputs, {.observer = &profiler});
  return std::move(profiler.timings);
}

Value Session::state(const std::string& input) const {
  const ExclusiveUse exclusive(state_->in_use);
  return state_->carried.get(input);
}

void Session::set_state(const std::string& input, const Value& value) {
  const ExclusiveUse exclusive(state_->in_use);
  require(!lacks_elements(value), "the elements of state '{}' are null", input);
  state_->carried.set(input, value);
}

void Session::reset_state() {
  const ExclusiveUse exclusive(state_->in_use);
  state_->carried.reset();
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
