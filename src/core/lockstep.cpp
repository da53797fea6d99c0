#include "core/lockstep.hpp"

#include <atomic>
#include <memory>
#include <thread>
#include <utility>

#include "core/memory.hpp"
#include "core/relax_cpu.hpp"

namespace tinfer {
namespace {

/// How many steps of one part have been begun and ended. Others poll only the second, so the first stays in the cache.
struct PartProgress {
  alignas(kAlignment) std::atomic<int64_t> begun = 0;
  alignas(kAlignment) std::atomic<int64_t> ended = 0;
};

/// The polls after which a part's own thread is taken to be absent.
constexpr int kPatience = 256;

}  // namespace

void run_in_lockstep(ThreadPool& pool, int64_t steps, int64_t parts,
                     FunctionRef<void(int64_t step, int64_t part)> body) {
  const Scratch::Frame frame(pool.scratch());
  auto* progress = pool.scratch().take<PartProgress>(parts);
  std::uninitialized_default_construct_n(progress, parts);
  const auto attempt = [&](int64_t step, int64_t part) {
    int64_t expected = step;
    if (!progress[part].begun.compare_exchange_strong(expected, step + 1)) return false;
    body(step, part);
    progress[part].ended.store(step + 1, std::memory_order_release);
    return true;
  };
  // The pool does not promise that every thread comes, so each stands in for those that have not.
  pool.for_each(parts, [&](int64_t own, Scratch&) {
    bool stood_in = true;
    for (int64_t step = 0; step < steps; ++step) {
      const int patience = std::exchange(stood_in, false) ? 0 : kPatience;
      attempt(step, own);
      for (int64_t part = 0; part < parts; ++part) {
        for (int64_t polls = 0; progress[part].ended.load(std::memory_order_acquire) <= step; ++polls) {
          if (polls == patience && attempt(step, part)) stood_in = true;
          polls <= kPatience ? relax_cpu() : std::this_thread::yield();
        }
      }
    }
  });
}

}  // namespace tinfer
