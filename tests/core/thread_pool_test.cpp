#include "tinfer/op/thread_pool.hpp"

#include <doctest/doctest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <ctime>
#include <stdexcept>
#include <thread>
#include <vector>

#include "core/float_mode.hpp"

namespace tinfer {
namespace {

bool visits_each_once(ThreadPool& pool, int64_t count) {
  std::vector<int> visits(count);
  pool.for_each(count, [&](int64_t index, Scratch&) { ++visits[index]; });
  pool.for_ranges(count, 5000, [&](int64_t begin, int64_t end, Scratch&) {
    for (int64_t index = begin; index < end; ++index) ++visits[index];
  });
  return visits == std::vector<int>(count, 2);
}

/// Calls `body` on both threads of `pool` at once.
void on_both_threads(ThreadPool& pool, FunctionRef<void(int64_t, Scratch&)> body) {
  std::atomic<int> arrived = 0;
  pool.for_each(2, [&](int64_t index, Scratch& scratch) {
    for (++arrived; arrived < 2;) std::this_thread::yield();
    body(index, scratch);
  });
}

TEST_CASE("a loop visits each index once") {
  CHECK(default_thread_count() >= 1);
  for (const int threads : {1, 2, 5}) {
    ThreadPool pool(threads);
    for (int64_t count = 0; count < 200; ++count) CHECK(visits_each_once(pool, count));
  }
}

TEST_CASE("a loop inside a loop stays on its thread, with that thread's scratch") {
  ThreadPool pool(2);
  std::atomic<int> same = 0;
  on_both_threads(pool, [&](int64_t, Scratch& outer) {
    pool.for_each(3, [&](int64_t, Scratch& inner) { same += &inner == &outer && &inner == &pool.scratch(); });
  });
  CHECK(same == 6);
}

TEST_CASE("an exception from a worker reaches the caller and leaves the pool usable") {
  ThreadPool pool(2);
  const auto throw_on_worker = [](int64_t index, Scratch&) {
    if (index == 1) throw std::runtime_error("from a worker");
  };
  CHECK_THROWS_WITH(on_both_threads(pool, throw_on_worker), "from a worker");
  CHECK(visits_each_once(pool, 50));
}

TEST_CASE("workers follow the caller in flushing denormals") {
  ThreadPool pool(2);
  const auto flushing_threads = [&] {
    std::atomic<int> count = 0;
    on_both_threads(pool, [&](int64_t, Scratch&) {
      const volatile float tiny = 1e-30f;
      count += tiny * 1e-10f == 0;
    });
    return count.load();
  };
  {
    const FlushDenormals flush;
    CHECK(flushing_threads() == (kFlushDenormalBits ? 2 : 0));
  }
  CHECK(flushing_threads() == 0);
}

TEST_CASE("an idle pool uses next to no CPU, and wakes again") {
  ThreadPool pool(2);
  on_both_threads(pool, [](int64_t, Scratch&) {});
  const std::clock_t start = std::clock();
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  CHECK(std::clock() - start < CLOCKS_PER_SEC / 50);
  on_both_threads(pool, [](int64_t, Scratch&) {});
}

TEST_CASE("a pool works, and can be destroyed, after a fork") {
  auto pool = std::make_unique<ThreadPool>(3);
  REQUIRE(visits_each_once(*pool, 50));
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    const bool works = visits_each_once(*pool, 50) && visits_each_once(*pool, 70);
    pool.reset();
    _exit(works ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
}

}  // namespace
}  // namespace tinfer
