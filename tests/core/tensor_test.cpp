#include "tinfer/tensor.hpp"

#include <doctest/doctest.h>

#include "tinfer/error.hpp"
#include "tinfer/value.hpp"

namespace tinfer {

TEST_CASE("a reshaped tensor shares its elements and a copy does not") {
  Tensor tensor = Tensor::of<float>({2, 2}, {1, 2, 3, 4});
  const Tensor flat = tensor.reshaped({4});
  const Tensor copy = tensor.copy();
  tensor.data<float>()[3] = 9;
  CHECK(flat.data<float>()[3] == 9);
  CHECK(copy.data<float>()[3] == 4);
  CHECK_THROWS_WITH(tensor.reshaped({3}), "cannot reshape [2,2] to [3]");
}

TEST_CASE("a sequence outlives the memory that its items viewed") {
  float number = 1;
  const Value sequence = Value::sequence({Tensor::view(DType::float32, {}, &number)});
  number = 2;
  CHECK(sequence.items()[0].tensor().item<float>() == 1);
}

TEST_CASE("impossible tensors and accesses are refused") {
  CHECK_THROWS_WITH(Tensor(DType::int8, {2, -1}), "the shape [2,-1] has a negative size");
  CHECK_THROWS_AS(Tensor(DType::int8, {0, 1LL << 40, 1LL << 40}), Error);
  CHECK_THROWS_AS(Tensor(DType::float32, {1LL << 40}), Error);
  CHECK_THROWS_WITH(Tensor::scalar(1).data<float>(), "expected float32, got int32[]");
}

}  // namespace tinfer
