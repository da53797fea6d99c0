#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

namespace tinfer {

/// Counts and caps the memory of one session. `allocate` charges the budget that is current on its thread, so the
/// temporaries of every operator and kernel are covered without their knowing.
class MemoryBudget {
 public:
  enum class Use : uint8_t {
    lasting,  ///< Kept from run to run: arenas and scratch space.
    passing,  ///< Tensors. They are counted only under a limit.
  };

  /// Makes a budget, or none, current on this thread until the end of the scope.
  class Scope {
   public:
    explicit Scope(MemoryBudget* budget);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    MemoryBudget* outer_;
  };

  /// A `limit` of 0 is none.
  explicit MemoryBudget(size_t limit) : limit_(limit) {}

  static MemoryBudget* current();
  /// Whether the current budget has a limit. Memory should then not be held in case it is needed later.
  static bool is_capped();

  /// Counts `bytes` for as long as the result lives, which is null if they need no counting. Throws past the limit.
  std::shared_ptr<void> charge(size_t bytes, Use use);

  /// Stops counting the tensors that are still alive: after a run, they are the caller's.
  void hand_over();

  size_t lasting_bytes() const { return *lasting_; }

 private:
  using Counter = std::atomic<size_t>;

  size_t limit_;
  std::shared_ptr<Counter> lasting_ = std::make_shared<Counter>();
  std::shared_ptr<Counter> passing_ = std::make_shared<Counter>();
};

}  // namespace tinfer
