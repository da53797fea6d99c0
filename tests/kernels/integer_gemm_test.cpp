#include "kernels/integer_gemm.hpp"

#include <random>
#include <vector>

#include "kernels/targets.hpp"

namespace tinfer::kernels {
namespace {

int64_t wrong_integer_sums(int64_t rows, int64_t depth, int64_t columns, bool a_signed, bool b_signed) {
  std::minstd_rand engine;
  const auto random = [&](int64_t count, bool is_signed) {
    std::vector<int32_t> values(count);
    for (int32_t& value : values) value = static_cast<int32_t>(engine() % 256) - (is_signed ? 128 : 0);
    return values;
  };
  const auto a = random(rows * depth, a_signed), a_zeros = random(rows, a_signed);
  const auto b = random(depth * columns, b_signed), b_zeros = random(columns, b_signed);
  const std::vector<uint8_t> a_bytes(a.begin(), a.end()), b_bytes(b.begin(), b.end());
  ThreadPool pool(2);
  PackedBytes layout{.depth = depth, .columns = columns, .is_signed = b_signed};
  std::vector<uint8_t> packed(layout.bytes());
  pack_bytes(b_bytes.data(), layout, packed.data(), pool);
  layout.data = packed.data();
  std::vector<int32_t> c(rows * columns);
  integer_gemm({.rows = rows,
                .a = {.data = a_bytes.data(), .stride = depth, .is_signed = a_signed, .zeros = a_zeros.data()},
                .b = layout,
                .b_zeros = b_zeros.data(),
                .c = c.data(),
                .c_stride = columns},
               pool);

  int64_t wrong = 0;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      int32_t sum = 0;
      for (int64_t k = 0; k < depth; ++k)
        sum += (a[row * depth + k] - a_zeros[row]) * (b[k * columns + column] - b_zeros[column]);
      wrong += sum != c[row * columns + column];
    }
  }
  return wrong;
}

TEST_CASE("the integer GEMM is exact, with and without VNNI") {
  for_each_target([] {
    for (const bool vnni : {false, true}) {
      vnni_allowed = vnni;
      CHECK(wrong_integer_sums(1, 1, 1, true, true) == 0);
      CHECK(wrong_integer_sums(13, 64, 57, true, false) == 0);
      CHECK(wrong_integer_sums(200, 7, 19, false, false) == 0);
      CHECK(wrong_integer_sums(2, 1001, 230, false, true) == 0);
    }
  });
}

}  // namespace
}  // namespace tinfer::kernels
