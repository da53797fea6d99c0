// The CPUs that the process may use, and where its threads run.
#pragma once

#include <pthread.h>
#include <sched.h>

#include <atomic>
#include <chrono>
#include <string>

namespace tinfer {

int cpus_in_affinity_mask();

/// The CPUs' worth of time that the tightest of this process's control groups allows; infinite if none has a quota.
/// `root` is the folder that holds `proc` and `sys`.
double cpu_quota(const std::string& root = "");

/// Keeps a worker from sharing the CPU of the thread that it works for.
///
/// The scheduler often queues a new or woken thread behind its waker, though another CPU is idle, and may leave it
/// there for a hundred milliseconds. So the worker is barred from that CPU until it runs, and no longer.
class Placement {
 public:
  /// For the thread that hands out work, before it does so.
  void keep_away(pthread_t worker);

  /// For the worker, when it starts on some work and when it goes to sleep.
  void arrive();
  void leave() { cpu_.store(kNowhere, std::memory_order_relaxed); }

 private:
  static constexpr int kNowhere = -1;

  std::atomic<int> cpu_ = kNowhere;
  std::atomic<bool> barred_ = false;
  cpu_set_t allowed_{};  // The worker's own mask, while it is barred.
  std::chrono::steady_clock::time_point next_move_;
};

}  // namespace tinfer
