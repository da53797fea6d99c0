#include "core/cpus.hpp"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <limits>
#include <thread>

#include "core/machine.hpp"
#include "tinfer/op/thread_pool.hpp"

namespace tinfer {
namespace {

constexpr double kNoQuota = std::numeric_limits<double>::infinity();
/// On a busy machine the scheduler puts two threads together on purpose, and to keep parting them only does harm.
constexpr auto kTimeBetweenMoves = std::chrono::milliseconds(100);

/// The CPUs' worth of time that one control group's folder allows, in either version of the interface.
double quota_in_folder(const std::string& folder) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    if (quota > 0) std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? quota / period : kNoQuota;
}

}  // namespace

int cpus_in_affinity_mask() {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) == 0) return CPU_COUNT(&mask);
  return static_cast<int>(std::thread::hardware_concurrency());
}

double cpu_quota(const std::string& root) {
  double quota = kNoQuota;
  for (const std::string& folder : control_group_folders("cpu", root)) quota = std::min(quota, quota_in_folder(folder));
  return quota;
}

int default_thread_count() {
  return std::max(1, static_cast<int>(std::min<double>(cpus_in_affinity_mask(), std::ceil(cpu_quota()))));
}

void Placement::keep_away(pthread_t worker) {
  const int here = sched_getcpu();
  const int there = cpu_.load(std::memory_order_relaxed);
  if (here < 0 || (there != here && there != kNowhere) || barred_) return;
  if (there == here) {
    const auto now = std::chrono::steady_clock::now();
    if (now < next_move_) return;
    next_move_ = now + kTimeBetweenMoves;
  }
  if (pthread_getaffinity_np(worker, sizeof allowed_, &allowed_) != 0) return;
  cpu_set_t elsewhere = allowed_;
  CPU_CLR(here, &elsewhere);
  barred_ = pthread_setaffinity_np(worker, sizeof elsewhere, &elsewhere) == 0;
}

void Placement::arrive() {
  // Written only when it changes, so that the other thread finds it in its own cache.
  if (const int here = sched_getcpu(); cpu_.load(std::memory_order_relaxed) != here) cpu_ = here;
  if (!barred_) return;
  sched_setaffinity(0, sizeof allowed_, &allowed_);
  barred_ = false;
}

}  // namespace tinfer
