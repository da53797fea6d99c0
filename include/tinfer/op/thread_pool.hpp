#pragma once

#include <cstdint>
#include <memory>

#include "tinfer/op/function_ref.hpp"
#include "tinfer/op/scratch.hpp"

namespace tinfer {

/// The number of CPUs that this process may use, under its affinity mask and its container's quota.
TINFER_API int default_thread_count();

/// Runs loops on the calling thread and on workers that start at first use and sleep when idle.
/// One thread at a time may use a pool. A loop started inside another runs on the thread that started it.
/// An exception from a body reaches the caller. Workers take on the caller's floating-point mode.
class TINFER_API ThreadPool {
 public:
  explicit ThreadPool(int threads = 1);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int threads() const { return threads_; }

  /// Calls `body` for each index below `count`. What it takes from the scratch is given back after each call.
  void for_each(int64_t count, FunctionRef<void(int64_t index, Scratch&)> body);

  /// Covers [0, count) with ranges. `cost` is the rough work for one item, in elements touched: a loop too small to
  /// be worth waking a thread for is one range on the caller. Results must not depend on where the ranges are cut.
  void for_ranges(int64_t count, int64_t cost, FunctionRef<void(int64_t begin, int64_t end, Scratch&)> body);

  /// The calling thread's scratch, for buffers that the bodies of a loop share.
  Scratch& scratch();

 private:
  struct State;

  int threads_;
  std::unique_ptr<State> state_;
};

}  // namespace tinfer
