#include "runtime/executor.hpp"

#include <algorithm>
#include <functional>

#include "core/error.hpp"
#include "core/limits.hpp"
#include "core/memory.hpp"
#include "core/memory_budget.hpp"
#include "core/place.hpp"
#include "core/poison.hpp"
#include "graph/evaluate.hpp"
#include "graph/text_size.hpp"
#include "runtime/output_buffers.hpp"

namespace tinfer {
namespace {

constexpr size_t kMaxPlans = 16;

}  // namespace

Executor::Executor(std::shared_ptr<const Program> program, ThreadPool& pool)
    : Environment(pool), program_(std::move(program)), registers_(program_->registers.size()) {
  clear_registers();
}

void Executor::clear_registers() {
  for (size_t id = 0; id < registers_.size(); ++id) registers_[id] = program_->registers[id].constant;
  bound_ = false;
}

void Executor::choose_plan(std::span<const Value> inputs) {
  const auto known = std::ranges::find_if(plans_, [&](const Plan& plan) { return plan.serves(inputs); });
  if (known == plans_.end()) {
    plans_.emplace_front(*program_, inputs, plans_.empty() ? nullptr : &plans_.front());
    ++plans_made_;
    if (plans_.size() > kMaxPlans) plans_.pop_back();
    bound_ = false;
  } else if (known != plans_.begin()) {
    plans_.splice(plans_.begin(), plans_, known);
    bound_ = false;
  }
  if (!plans_.front().has_shapes) return clear_registers();
  if (!bound_) bind_arena();
}

void Executor::bind_arena() {
  const Plan& plan = plans_.front();
  if (plan.layout->bytes > arena_bytes_) {
    // Growing by half keeps a shape that grows on every run from paying for new pages each time.
    const size_t grown = std::min(std::exchange(arena_bytes_, 0) / 2 * 3, kMaxAllocation);
    const size_t bytes = std::max(plan.layout->bytes, MemoryBudget::is_capped() ? 0 : grown);
    arena_.reset();
    arena_ = allocate_lasting(bytes);
    arena_bytes_ = bytes;
  }
  for (size_t id = 0; id < registers_.size(); ++id) {
    const Program::Register& item = program_->registers[id];
    if (item.storage != Program::Storage::arena) continue;
    const std::byte* place = arena_.get() + plan.layout->offsets[id];
    const Shape& shape = plan.shapes[item.form];
    Value& value = registers_[id];
    if (value.is_tensor() && value.tensor().raw() == place && value.tensor().shape() == shape) continue;
    value = Tensor::view(item.fact.dtype, shape, place);
  }
  bound_ = true;
}

// Under AddressSanitizer a step may touch only its own operands, so an overrun within the arena is seen too.
void Executor::expose(std::span<const ValueId> ids, bool is_exposed) const {
  if constexpr (!kPoisonsMemory) return;
  for (const ValueId id : ids) {
    if (id == kNoValue || !registers_[id].is_tensor()) continue;
    const Tensor& tensor = registers_[id].tensor();
    if (std::less()(tensor.raw(), arena_.get()) || !std::less()(tensor.raw(), arena_.get() + arena_bytes_)) continue;
    (is_exposed ? unpoison : poison)(tensor.raw(), tensor.bytes());
  }
}

void Executor::run(std::span<const Value> inputs, std::vector<Value>& outputs, const RunRequest& request) {
  watch_ = request.watch;
  caches_ = request.caches;
  heap_.start_run();
  check_stop();
  choose_plan(inputs);
  if (request.buffers) check_buffers(*program_, plans_.front(), inputs, *request.buffers);
  const std::span<const Value> buffers = request.buffers.value_or(std::span<const Value>());
  try {
    bind_buffers(*program_, plans_.front(), buffers, registers_);
    for (size_t index = 0; index < inputs.size(); ++index) registers_[program_->inputs[index]] = inputs[index];
    poison(arena_.get(), arena_bytes_);
    run_steps(request.observer);
    expose(program_->outputs, true);
    collect_outputs(buffers, outputs);
  } catch (...) {
    clear_registers();
    throw;
  }
  if (!plans_.front().has_shapes) return clear_registers();
  for (const ValueId id : program_->inputs) registers_[id] = {};
  for (const ValueId id : program_->lasting) registers_[id] = {};
}

void Executor::collect_outputs(std::span<const Value> buffers, std::vector<Value>& outputs) const {
  outputs.clear();
  outputs.reserve(program_->outputs.size());
  for (size_t index = 0; index < program_->outputs.size(); ++index) {
    const Value& output = registers_[program_->outputs[index]];
    const bool has_buffer = !buffers.empty() && !buffers[index].is_none();
    if (has_buffer) {
      const bool is_cache = caches_ != nullptr && caches_->holds(output);
      fill_buffer(*program_, index, is_cache ? caches_->dense(output.tensor()) : output, buffers[index]);
    }
    outputs.push_back(has_buffer ? Value() : output.retained());
  }
}

size_t Executor::cached_bytes() const {
  size_t total = heap_.free_bytes();
  for (const auto& [key, executor] : subgraphs_) total += executor ? executor->cached_bytes() : 0;
  return total;
}

void Executor::check_stop() const {
  if (watch_ != nullptr) watch_->check();
}

void Executor::run_steps(StepObserver* observer) {
  const Plan& plan = plans_.front();
  for (current_step_ = 0; current_step_ < program_->steps.size(); ++current_step_) {
    const Program::Step& step = program_->steps[current_step_];
    check_stop();
    for (const auto* ids : {&step.inputs, &step.outputs}) expose(*ids, true);
    if (observer != nullptr) observer->before_step();
    try {
      run_step(plan, step);
    } catch (const Error& error) {
      throw error.within(node_place(step.name, step.op->name()));
    }
    if (observer != nullptr) observer->after_step(step, registers_);
    for (const auto* ids : {&step.inputs, &step.outputs}) expose(*ids, false);
    for (const ValueId id : step.expiring) registers_[id] = {};
  }
}

void Executor::make_inputs_readable(const Program::Step& step) {
  const bool is_as_planned = plans_.front().has_shapes || !step.subprograms.empty();
  for (const int index : step.heap_inputs) {
    const ValueId id = step.inputs[index];
    if (caches_->holds(registers_[id]) && !(is_as_planned && step.takes_cache(index))) {
      registers_[id] = caches_->dense(registers_[id].tensor());
    }
  }
}

void Executor::extend_caches(const Plan& plan, const Program::Step& step) {
  for (const auto& [input, output, axis] : step.extensions) {
    const ValueId id = step.outputs[output];
    const Shape& shape = plan.shapes[program_->registers[id].form];
    if (!registers_[id].is_none() || shape.product() == 0) continue;
    registers_[id] = caches_->extended(registers_[step.inputs[input]].tensor(), static_cast<int>(axis), shape);
  }
}

void Executor::run_step(const Plan& plan, const Program::Step& step) {
  if (caches_ != nullptr && !caches_->empty()) make_inputs_readable(step);
  if (step.mode == Program::Mode::dynamic || !plan.has_shapes) return run_dynamic_step(plan, step);
  if (step.casts_cache && caches_ != nullptr && caches_->holds(registers_[step.inputs[0]])) {
    const ValueId id = step.outputs[0];
    registers_[id] = caches_->cast(registers_[step.inputs[0]].tensor(), program_->registers[id].fact.dtype);
    return;
  }
  Context context(*this, registers_, step.inputs, step.outputs);
  if (caches_ != nullptr && !step.extensions.empty() && step.reader->only_appends(context)) extend_caches(plan, step);
  bool idle = true;
  for (const ValueId id : step.outputs) {
    if (registers_[id].is_none()) {
      const Program::Register& output = program_->registers[id];
      const Shape& shape = plan.shapes[output.form];
      registers_[id] = step.mode == Program::Mode::view ? registers_[step.inputs[0]].tensor().reshaped(shape)
                                                        : heap_.make_tensor(output.fact.dtype, shape);
    }
    idle = idle && registers_[id].tensor().size() == 0;
  }
  if (step.mode == Program::Mode::view || idle) return;
  if (const Tensor& first = registers_[step.outputs[0]].tensor(); first.dtype() == DType::string) {
    check_room_for_text(expected_text_bytes(registers_, step.inputs, first.size()));
  }
  if (caches_ != nullptr && step.reader != nullptr) return step.reader->eval_with(context, *caches_);
  step.op->eval(context);
}

void Executor::run_dynamic_step(const Plan& plan, const Program::Step& step) {
  if (step.subprograms.empty()) {
    evaluate_in_place(*step.op, *this, registers_, step.inputs, step.outputs, program_->names);
  } else {
    // Its rules would analyse the subgraphs again, and those check their own inputs anyway.
    Facts facts;
    facts.reserve(step.outputs.size());
    for (const ValueId id : step.outputs) facts.push_back(program_->registers[id].fact);
    Context context(*this, registers_, step.inputs, step.outputs, facts);
    step.op->eval(context);
  }
  for (const ValueId id : step.outputs) plan.verify(*program_, id, registers_[id]);
}

void Executor::run_subgraph(int index, std::span<const Value> inputs, std::vector<Value>& outputs) {
  const Program::Step& step = program_->steps[current_step_];
  const Program::Subprogram& subprogram = step.subprograms.at(index);
  if (subprogram.failure) throw Error(*subprogram.failure);
  // What an endless loop gathers in a sequence need not be new tensors, which are counted.
  constexpr unsigned kTripsBetweenChecks = 1 << 14;
  thread_local unsigned trips = 0;
  if (++trips % kTripsBetweenChecks == 0) check_resident_memory();
  std::unique_ptr<Executor>& executor = subgraphs_[{current_step_, index}];
  if (!executor) executor = std::make_unique<Executor>(subprogram.program, pool());
  executor->run(inputs, outputs, {.watch = watch_, .caches = step.reader != nullptr ? caches_ : nullptr});
}

}  // namespace tinfer
