#include "kernels/copy.hpp"

#include <doctest/doctest.h>

#include <numeric>

#include "targets.hpp"

namespace tinfer::kernels {
namespace {

template <class T>
void check_batched_transpose(int64_t rows, int64_t columns, ThreadPool& pool) {
  constexpr int64_t kBatch = 3;
  Tensor x(dtype_of<T>, {kBatch, rows, columns});
  std::iota(x.data<T>(), x.data<T>() + x.size(), 0);
  Tensor y(dtype_of<T>, {kBatch, columns, rows});
  copy(x, {.strides = {rows * columns, 1, columns}}, y, pool);
  std::vector<T> expected;
  for (int64_t i = 0; i < y.size(); ++i) {
    expected.push_back(static_cast<T>(i - i % (rows * columns) + i % rows * columns + i / rows % columns));
  }
  INFO(rows, " by ", columns);
  CHECK(y.to_vector<T>() == expected);
}

}  // namespace

TEST_CASE("matrices of any proportions are transposed on every target") {
  ThreadPool pool(3);
  for_each_target([&] {
    for (const int64_t rows : {1, 2, 3, 4, 5, 16, 37, 130}) {
      for (const int64_t columns : {1, 2, 3, 4, 7, 32, 67}) check_batched_transpose<int32_t>(rows, columns, pool);
    }
    check_batched_transpose<int32_t>(3, 30001, pool);
    check_batched_transpose<int32_t>(30001, 2, pool);
  });
  check_batched_transpose<uint8_t>(3, 1500, pool);
  check_batched_transpose<int64_t>(130, 67, pool);
}

TEST_CASE("blocks are gathered wherever the threads cut the work") {
  ThreadPool pool(3);
  const std::vector<int64_t> offsets{4, 0, 2, 4, 1, 1, 3};
  constexpr int64_t kRepeats = 20011;
  Tensor x(DType::int32, {kRepeats, 6});
  std::iota(x.data<int32_t>(), x.data<int32_t>() + x.size(), 0);
  for (const int64_t length : {1, 2}) {
    Tensor y(DType::int32, {kRepeats, 7, length});
    gather_blocks(x, offsets, length, 6, y, pool);
    std::vector<int32_t> expected;
    for (int64_t i = 0; i < y.size(); ++i)
      expected.push_back(i / length / 7 * 6 + offsets[i / length % 7] + i % length);
    CHECK(y.to_vector<int32_t>() == expected);
  }
}

}  // namespace tinfer::kernels
