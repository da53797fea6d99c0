#include "core/lockstep.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <vector>

namespace tinfer {
namespace {

TEST_CASE("a step in lockstep sees all of the one before, with more parts than threads or fewer") {
  constexpr int64_t kSteps = 200;
  for (const int threads : {1, 2, 3}) {
    ThreadPool pool(threads);
    for (const int64_t parts : {1, 2, 5}) {
      std::vector<std::vector<int64_t>> counts(kSteps + 1, std::vector<int64_t>(parts));
      run_in_lockstep(pool, kSteps, parts, [&](int64_t step, int64_t part) {
        counts[step + 1][part] += std::ranges::min(counts[step]) + 1;
      });
      CHECK((counts.back() == std::vector<int64_t>(parts, kSteps)));
    }
  }
}

}  // namespace
}  // namespace tinfer
