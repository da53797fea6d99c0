#include <doctest/doctest.h>

#include <numeric>

#include "core/file.hpp"
#include "support/temporary_folder.hpp"
#include "tinfer/arrays.hpp"
#include "tinfer/error.hpp"

namespace tinfer {
namespace {

Tensor counting_array(const Shape& shape) {
  Tensor tensor(DType::int32, shape);
  std::iota(tensor.data<int32_t>(), tensor.data<int32_t>() + tensor.size(), 0);
  return tensor;
}

void replace_in_file(const std::string& path, const std::string& old, const std::string& replacement) {
  std::string bytes = File::open(path)->head(SIZE_MAX);
  write_file(path, bytes.replace(bytes.find(old), old.size(), replacement));
}

TEST_CASE_FIXTURE(InTemporaryFolder, "the arrays of an archive are read side by side, with a short last batch") {
  save_npz(path("a"), {{"x", counting_array({3, 2})}, {"y", counting_array({3})}});
  const ArrayFile file(path("a"));
  CHECK(file.names() == std::vector<std::string>{"x", "y"});
  ArrayReader x = file.open("x");
  ArrayReader y = file.open("y");
  CHECK(x.read(2).to_vector<int32_t>() == std::vector{0, 1, 2, 3});
  CHECK(y.read(2).to_vector<int32_t>() == std::vector{0, 1});
  CHECK(x.read(2).to_vector<int32_t>() == std::vector{4, 5});
  CHECK(x.read(2).shape() == Shape{0, 2});
  CHECK_THROWS_WITH_AS(file.open("z"), doctest::Contains("no array is named 'z'; it has [x,y]"), Error);
}

TEST_CASE_FIXTURE(InTemporaryFolder, "the last rows of a damaged array are refused") {
  save_npz(path("a"), {{"x", Tensor::of<uint8_t>({'a', 'b', 'c', 'd'})}});
  replace_in_file(path("a"), "abcd", "Abcd");
  ArrayReader reader = ArrayFile(path("a")).open("x");
  reader.read(2);
  CHECK_THROWS_WITH_AS(reader.read(2), doctest::Contains("array 'x': the archive is damaged (CRC"), Error);
}

TEST_CASE_FIXTURE(InTemporaryFolder, "rows in Fortran order are read across blocks") {
  constexpr int64_t kRows = 9000;
  save_npy(path("a"), counting_array({kRows, 2, 500}));
  replace_in_file(path("a"), "False", "True ");
  ArrayReader reader = ArrayFile(path("a")).open();
  int64_t wrong = 0;
  for (int64_t row = 0; row < kRows;) {
    const Tensor batch = reader.read(700);
    for (int64_t index = 0; index < batch.shape()[0]; ++index, ++row) {
      for (const int64_t at : {0, 1, 500, 999}) {
        wrong += batch.data<int32_t>()[index * 1000 + at] != row + kRows * (at / 500 + at % 500 * 2);
      }
    }
  }
  CHECK(wrong == 0);
}

}  // namespace
}  // namespace tinfer
