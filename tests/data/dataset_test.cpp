#include "tinfer/dataset.hpp"

#include <doctest/doctest.h>

#include "tinfer/error.hpp"

namespace tinfer {
namespace {

Examples five_examples() {
  return {.images = Tensor::of<float>({0, 10, 20, 30, 40}), .labels = Tensor::of<int32_t>({2, 0, 1, 0, 3})};
}

TEST_CASE("a shuffled pass has a fixed order and a short last batch, and outlives its data set") {
  Batches batches = Dataset::of(five_examples(), {}).batches(Split::train, {.size = 3, .seed = 5});
  CHECK(batches.size() == 2);
  std::vector<std::vector<float>> seen;
  for (const Batch& batch : batches) seen.push_back(batch.images.to_vector<float>());
  CHECK(seen == std::vector<std::vector<float>>{{40, 30, 10}, {20, 0}});
}

TEST_CASE("a label out of range ends the pass") {
  CHECK(Dataset::of({}, five_examples()).class_count() == 4);
  Batches batches = Dataset::of({}, five_examples(), {.class_count = 2}).batches(Split::test, {.size = 1});
  CHECK_THROWS_AS(batches.next(), Error);
  CHECK_FALSE(batches.next().has_value());
}

}  // namespace
}  // namespace tinfer
