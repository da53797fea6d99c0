#include "core/strided.hpp"

#include <doctest/doctest.h>

#include <vector>

namespace tinfer {

TEST_CASE("a strided walk merges the axes that all operands step through evenly") {
  const Shape shape{2, 1, 3, 4, 5};
  const StridedWalk walk(shape, {dense_strides(shape), broadcast_strides({3, 1, 1}, shape)});
  CHECK(walk.shape() == Shape{2, 3, 20});
  CHECK(walk.inner_stride(0) == 1);
  CHECK(walk.inner_stride(1) == 0);
  CHECK(StridedWalk({}, {Strides{}}).size() == 1);
  CHECK(StridedWalk({2, 0}, {Strides{0, 1}}).size() == 0);
}

TEST_CASE("a strided walk visits any range of positions in order") {
  const StridedWalk walk({2, 3, 4}, {Strides{1, -100, 10}});
  for (int64_t begin = 0; begin <= 24; ++begin) {
    for (int64_t end = begin; end <= 24; ++end) {
      std::vector<int64_t> expected;
      std::vector<int64_t> visited;
      for (int64_t i = begin; i < end; ++i) expected.push_back(i / 12 - i / 4 % 3 * 100 + i % 4 * 10);
      walk.for_each_run(begin, end, [&](const StridedWalk::Run& run) {
        REQUIRE(run.position == begin + std::ssize(visited));
        for (int64_t i = 0; i < run.count; ++i) visited.push_back(run.offsets[0] + i * walk.inner_stride(0));
      });
      REQUIRE(visited == expected);
    }
  }
}

}  // namespace tinfer
