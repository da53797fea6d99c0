#include "tinfer/op/thread_pool.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "core/arithmetic.hpp"
#include "core/cpus.hpp"
#include "core/float_mode.hpp"
#include "core/memory.hpp"
#include "core/memory_budget.hpp"
#include "core/relax_cpu.hpp"

namespace tinfer {
namespace {

using LoopBody = FunctionRef<void(int64_t, Scratch&)>;

/// Long enough to bridge the serial steps between two loops of a run, and short enough not to matter between runs.
constexpr auto kSpinTime = std::chrono::microseconds(300);
/// The least work, in elements, that is worth handing to another thread.
constexpr int64_t kMinRangeCost = 16384;
/// More ranges than threads, so that a thread that is late or slow holds up little.
constexpr int64_t kRangesPerThread = 4;

/// Set while this thread takes part in a parallel loop.
thread_local Scratch* scratch_in_loop = nullptr;

/// Polls `ready` for a short while, and says whether it came true.
bool spin_until(const auto& ready) {
  if (ready()) return true;
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int poll = 0; poll < 64; ++poll) {
      if (ready()) return true;
      relax_cpu();
    }
    std::this_thread::yield();  // The awaited thread may be queued behind this one.
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

/// The indices that one thread starts on. A thread gets the same part of every loop, and so finds its data in its own
/// cache. It takes from the front; those that have run out take from the back.
struct alignas(2 * kAlignment) Share {
  std::atomic<int64_t> unclaimed = 0;
  std::atomic<int64_t> back = 0;
  int64_t front = 0;

  bool claim() { return unclaimed.load(std::memory_order_relaxed) > 0 && unclaimed.fetch_sub(1) > 0; }
};

/// The workers, and the loop that they are on. The caller never waits for a worker to arrive, only for one to leave.
class Crew {
 public:
  explicit Crew(int threads) : shares_(threads), placements_(threads), has_room_(threads <= cpus_in_affinity_mask()) {
    try {
      for (int thread = 1; thread < threads; ++thread) workers_.emplace_back([this, thread] { serve(thread); });
    } catch (const std::exception&) {
      // The threads that did start take over the shares of those for which there was no thread or no memory.
    }
  }

  ~Crew() {
    stopping_ = true;
    announce();
    for (std::thread& worker : workers_) worker.join();
  }

  /// Whether the workers were left behind by a fork. The system is asked only when there is a sign of it.
  bool is_orphaned() const { return (sleepers_ > 0 || !helped_) && !is_in_own_process(); }
  bool is_in_own_process() const { return getpid() == process_; }

  void run(int64_t count, LoopBody body, Scratch& scratch) {
    const auto threads = static_cast<int64_t>(shares_.size());
    for (int64_t thread = 0; thread < threads; ++thread) {
      Share& share = shares_[thread];
      const int64_t end = ceil_div(count * (thread + 1), threads);
      share.front = ceil_div(count * thread, threads);
      share.back.store(end, std::memory_order_relaxed);
      share.unclaimed.store(end - share.front, std::memory_order_relaxed);
    }
    body_ = &body;
    budget_ = MemoryBudget::current();
    mode_ = float_mode();
    helped_.store(false, std::memory_order_relaxed);
    for (size_t index = 0; has_room_ && index < workers_.size(); ++index) {
      placements_[index + 1].keep_away(workers_[index].native_handle());
    }
    gate_ += kOpen;
    announce();
    work(0, scratch);
    gate_ -= kOpen;
    while (!spin_until([&] { return gate_ == 0; })) std::this_thread::sleep_for(kSpinTime / 4);
    if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
  }

 private:
  static constexpr int kOpen = 1 << 30;

  void announce() {
    ++round_;
    if (sleepers_ == 0) return;
    const std::lock_guard lock(mutex_);
    wake_.notify_all();
  }

  void await_round_after(uint64_t seen, Placement& placement) {
    const auto announced = [&] { return round_ != seen; };
    if (spin_until(announced)) return;
    placement.leave();
    std::unique_lock lock(mutex_);
    ++sleepers_;
    wake_.wait(lock, announced);
    --sleepers_;
  }

  void serve(int thread) {
    Scratch scratch;
    for (uint64_t seen = 0;;) {
      await_round_after(seen, placements_[thread]);
      seen = round_;
      if (stopping_) return;
      placements_[thread].arrive();
      if (gate_++ >= kOpen) {
        helped_.store(true, std::memory_order_relaxed);
        set_float_mode(mode_);
        const MemoryBudget::Scope charged(budget_);
        work(thread, scratch);
      }
      --gate_;
    }
  }

  void work(size_t thread, Scratch& scratch) {
    scratch_in_loop = &scratch;
    try {
      for (size_t offset = 0; offset < shares_.size(); ++offset) {
        Share& share = shares_[(thread + offset) % shares_.size()];
        while (share.claim()) {
          const Scratch::Frame frame(scratch);
          (*body_)(offset == 0 ? share.front++ : --share.back, scratch);
        }
      }
    } catch (...) {
      for (Share& share : shares_) share.unclaimed = 0;
      const std::lock_guard lock(mutex_);
      if (!error_) error_ = std::current_exception();
    }
    scratch_in_loop = nullptr;
  }

  std::vector<Share> shares_;
  std::vector<Placement> placements_;
  const bool has_room_;  // Whether each thread can have a CPU of its own.
  std::vector<std::thread> workers_;
  const pid_t process_ = getpid();
  std::mutex mutex_;
  std::condition_variable wake_;
  std::exception_ptr error_;

  // What passes between the threads for each loop shares one cache line.
  alignas(2 * kAlignment) std::atomic<uint64_t> round_ = 0;
  std::atomic<int> gate_ = 0;  // The number of workers inside, plus `kOpen` while more may enter.
  std::atomic<int> sleepers_ = 0;
  std::atomic<bool> helped_ = false;
  std::atomic<bool> stopping_ = false;
  const LoopBody* body_ = nullptr;
  MemoryBudget* budget_ = nullptr;
  FloatMode mode_ = 0;
};

/// After a fork the threads cannot be joined, nor their mutex trusted, so the crew is abandoned.
struct DisbandCrew {
  void operator()(Crew* crew) const {
    if (crew->is_in_own_process()) delete crew;
  }
};

}  // namespace

struct ThreadPool::State {
  Scratch scratch;
  std::unique_ptr<Crew, DisbandCrew> crew;
};

ThreadPool::ThreadPool(int threads) : threads_(std::max(threads, 1)), state_(std::make_unique<State>()) {}

ThreadPool::~ThreadPool() = default;

Scratch& ThreadPool::scratch() { return scratch_in_loop ? *scratch_in_loop : state_->scratch; }

void ThreadPool::for_each(int64_t count, LoopBody body) {
  Scratch& own = scratch();
  if (threads_ > 1 && count > 1 && !scratch_in_loop) {
    if (!state_->crew || state_->crew->is_orphaned()) state_->crew.reset(new Crew(threads_));
    return state_->crew->run(count, body, own);
  }
  for (int64_t index = 0; index < count; ++index) {
    const Scratch::Frame frame(own);
    body(index, own);
  }
}

void ThreadPool::for_ranges(int64_t count, int64_t cost, FunctionRef<void(int64_t, int64_t, Scratch&)> body) {
  if (count <= 0) return;
  const double worthwhile = std::min<double>(count, static_cast<double>(count) * cost / kMinRangeCost);
  if (threads_ == 1 || worthwhile < 2) {
    Scratch& own = scratch();
    const Scratch::Frame frame(own);
    return body(0, count, own);
  }
  auto ranges = static_cast<int64_t>(std::min<double>(worthwhile, threads_ * kRangesPerThread));
  if (ranges > threads_) ranges -= ranges % threads_;
  for_each(ranges,
           [&](int64_t range, Scratch& own) { body(count * range / ranges, count * (range + 1) / ranges, own); });
}

}  // namespace tinfer
