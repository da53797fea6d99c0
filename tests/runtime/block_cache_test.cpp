#include "runtime/block_cache.hpp"

#include <doctest/doctest.h>

namespace tinfer {

TEST_CASE("an output's memory is reused only once the caller has let go of it") {
  BlockCache cache;
  Tensor first = cache.make_tensor(DType::float32, {100000});
  const std::byte* memory = first.raw();
  CHECK(first.is_sole_owner());
  CHECK(cache.make_tensor(DType::float32, {100000}).raw() != memory);
  first = {};
  CHECK(cache.make_tensor(DType::int32, {90000}).raw() == memory);
}

TEST_CASE("blocks of several sizes are kept while runs use them, and replaced once none does") {
  BlockCache cache;
  const auto run = [&](int64_t first_size, int64_t second_size) {
    cache.start_run();
    for (const int64_t size : {first_size, second_size}) cache.make_tensor(DType::uint8, {size});
    return cache.free_bytes();
  };
  CHECK(run(100'000, 4'000'000) == 4'100'000);
  CHECK(run(100'000, 4'000'000) == 4'100'000);
  CHECK(run(100'000, 100'000) == 4'100'000);
  CHECK(run(100'000, 40'000) == 140'000);
}

}  // namespace tinfer
