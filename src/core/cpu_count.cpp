#include <sched.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <limits>
#include <string>
#include <thread>

#include "core/thread_pool.hpp"

namespace tinfer {
namespace {

constexpr double kNoQuota = std::numeric_limits<double>::infinity();

int cpus_in_affinity_mask() {
#ifdef __linux__
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) == 0) return CPU_COUNT(&mask);
#endif
  return static_cast<int>(std::thread::hardware_concurrency());
}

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

/// The tightest quota of this process's control group and of those above it.
double cpu_quota() {
  double quota = kNoQuota;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string id, controllers, path;
       std::getline(groups, id, ':') && std::getline(groups, controllers, ':') && std::getline(groups, path);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    const std::string mount = "/sys/fs/cgroup/" + controllers;
    for (path += '/'; path.find('/') != std::string::npos;) {
      path.resize(path.rfind('/'));
      quota = std::min(quota, quota_in_folder(mount + path));
    }
  }
  return quota;
}

}  // namespace

int default_thread_count() {
  return std::max(1, static_cast<int>(std::min<double>(cpus_in_affinity_mask(), std::ceil(cpu_quota()))));
}

}  // namespace tinfer
