#include "core/cpus.hpp"

#include <doctest/doctest.h>

#include <cmath>
#include <map>
#include <semaphore>
#include <thread>

#include "core/machine.hpp"
#include "support/temporary_folder.hpp"
#include "tinfer/op/thread_pool.hpp"

namespace tinfer {
namespace {

using GroupFiles = std::map<std::string, std::string>;

auto read_under(const auto& read, const std::string& groups, GroupFiles files) {
  const InTemporaryFolder root;
  files["../../../proc/self/cgroup"] = groups;
  for (const auto& [name, content] : files) {
    const auto path = std::filesystem::path(root.path("sys/fs/cgroup/" + name)).lexically_normal();
    std::filesystem::create_directories(path.parent_path());
    write_file(path, content);
  }
  return read(root.folder);
}

double quota_under(const std::string& groups, const GroupFiles& files) { return read_under(cpu_quota, groups, files); }

TEST_CASE("the memory is that of the tightest control group") {
  CHECK(read_under(machine_memory, "0::/a/b\n", {{"a/b/memory.max", "max\n"}, {"a/memory.max", "4096\n"}}) == 4096);
  CHECK(read_under(machine_memory, "3:memory:/a\n", {{"memory/memory.limit_in_bytes", "8192\n"}}) == 8192);
  CHECK(read_under(machine_memory, "0::/\n", {{"memory.max", "max\n"}}) > 1 << 24);
}

TEST_CASE("the quota is the tightest of the control group and those above it") {
  CHECK(quota_under("0::/\n", {{"cpu.max", "150000 100000\n"}}) == 1.5);
  CHECK(quota_under("0::/a/b\n", {{"a/b/cpu.max", "max 100000\n"}, {"a/cpu.max", "50000 25000\n"}}) == 2);
  CHECK(quota_under("0::/a/b\n", {{"a/b/cpu.max", "50 100\n"}, {"a/cpu.max", "400 100\n"}}) == 0.5);
  // A container sees its own group at the top, under whatever name the host has for it.
  CHECK(quota_under("5:cpuset:/\n4:cpu,cpuacct:/docker/f00\n", {{"cpu,cpuacct/cpu.cfs_quota_us", "300000\n"},
                                                                {"cpu,cpuacct/cpu.cfs_period_us", "100000\n"}}) == 3);
}

TEST_CASE("a quota that is missing, unlimited or unreadable sets no limit") {
  CHECK(std::isinf(quota_under("", {})));
  CHECK(std::isinf(quota_under("0::/\n", {{"cpu.max", "max 100000\n"}})));
  CHECK(std::isinf(quota_under("0::/\n", {{"cpu.max", "100 0\n"}})));
  CHECK(std::isinf(quota_under("1:cpu:/\n", {{"cpu/cpu.cfs_quota_us", "-1\n"}, {"cpu/cpu.cfs_period_us", "100\n"}})));
}

TEST_CASE("the default number of threads follows the affinity mask") {
  std::jthread([] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    REQUIRE(sched_setaffinity(0, sizeof one, &one) == 0);
    CHECK(default_thread_count() == 1);
  });
}

TEST_CASE("a worker is barred from one CPU only until it arrives, and the caller from none") {
  const int cpus = cpus_in_affinity_mask();
  Placement placement;
  std::binary_semaphore woken(0);
  int before = 0;
  int after = 0;
  std::thread worker([&] {
    woken.acquire();
    before = cpus_in_affinity_mask();
    placement.arrive();
    after = cpus_in_affinity_mask();
  });
  placement.keep_away(worker.native_handle());
  woken.release();
  worker.join();
  CHECK(before == std::max(cpus - 1, 1));
  CHECK(after == cpus);
  CHECK(cpus_in_affinity_mask() == cpus);
}

}  // namespace
}  // namespace tinfer
