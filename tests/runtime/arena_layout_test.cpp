#include "runtime/arena_layout.hpp"

#include <doctest/doctest.h>

namespace tinfer {

TEST_CASE("the arena reuses and merges the gaps that buffers leave") {
  ArenaLayout arena;
  const size_t first = arena.take(1000);
  const size_t second = arena.take(1000);
  arena.take(10);
  const size_t size = arena.size();
  arena.give_back(second, 1000);
  arena.give_back(first, 1000);
  CHECK(arena.take(2000) == first);
  CHECK(arena.size() == size);
}

}  // namespace tinfer
