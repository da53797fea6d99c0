#pragma once

#include <list>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "core/watch.hpp"
#include "runtime/block_cache.hpp"
#include "runtime/plan.hpp"

namespace tinfer {

/// Told of each step of a run, with the registers as they are after it.
class StepObserver {
 public:
  virtual ~StepObserver() = default;
  virtual void before_step() = 0;
  virtual void after_step(const Program::Step& step, std::span<const Value> registers) = 0;
};

/// What the caller of one run may add to its inputs.
struct RunRequest {
  /// For each output, a tensor to put it in, or none.
  std::optional<std::span<const Value>> buffers;
  Watch* watch = nullptr;
  StepObserver* observer = nullptr;
  /// If given, the inputs may be among these caches, and so may the outputs.
  Caches* caches = nullptr;
};

/// Runs one program, again and again. It owns the arena and the recent plans, so a run at a known shape allocates
/// only its outputs.
class Executor final : public Environment {
 public:
  Executor(std::shared_ptr<const Program> program, ThreadPool& pool);

  /// Replaces the contents of `outputs`. They keep their elements alive, but may share them with inputs or constants.
  /// One that went to a buffer is none.
  void run(std::span<const Value> inputs, std::vector<Value>& outputs, const RunRequest& request = {});

  int64_t plans_made() const { return plans_made_; }
  /// The size of the blocks that it keeps for tensors outside the arena.
  size_t cached_bytes() const;

 private:
  std::span<const int64_t> symbol_values() const override { return plans_.front().symbol_values; }
  std::span<const std::shared_ptr<const Backend>> backends() const override { return program_->backends; }
  void run_subgraph(int index, std::span<const Value> inputs, std::vector<Value>& outputs) override;
  Tensor make_tensor(DType dtype, const Shape& shape) override { return heap_.make_tensor(dtype, shape); }

  void choose_plan(std::span<const Value> inputs);
  void bind_arena();
  void expose(std::span<const ValueId> ids, bool is_exposed) const;
  void check_stop() const;
  void run_steps(StepObserver* observer);
  void collect_outputs(std::span<const Value> buffers, std::vector<Value>& outputs) const;
  void make_inputs_readable(const Program::Step& step);
  void extend_caches(const Plan& plan, const Program::Step& step);
  void run_step(const Plan& plan, const Program::Step& step);
  void run_dynamic_step(const Plan& plan, const Program::Step& step);
  void clear_registers();

  std::shared_ptr<const Program> program_;
  std::vector<Value> registers_;
  std::list<Plan> plans_;  // The most recently used first.
  bool bound_ = false;     // Whether the registers point into the arena as the first plan says.
  std::shared_ptr<std::byte> arena_;
  size_t arena_bytes_ = 0;
  BlockCache heap_;
  int64_t plans_made_ = 0;
  size_t current_step_ = 0;
  Watch* watch_ = nullptr;                                                 // Of the run in progress.
  Caches* caches_ = nullptr;                                               // Likewise.
  std::map<std::pair<size_t, int>, std::unique_ptr<Executor>> subgraphs_;  // By step and index.
};

}  // namespace tinfer
