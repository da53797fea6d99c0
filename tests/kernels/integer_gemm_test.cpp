#include "kernels/integer_gemm.hpp"

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "kernels/targets.hpp"

namespace tinfer::kernels {
namespace {

int64_t wrong_integer_sums(int64_t rows, int64_t depth, int64_t columns, bool a_signed, bool b_signed,
                           int32_t b_divisor = 1) {
  std::minstd_rand engine;
  const auto random = [&](int64_t count, bool is_signed) {
    std::vector<int32_t> values(count);
    for (int32_t& value : values) value = static_cast<int32_t>(engine() % 256) - (is_signed ? 128 : 0);
    return values;
  };
  const auto a = random(rows * depth, a_signed), a_zeros = random(rows, a_signed);
  const auto b_zeros = random(columns, b_signed);
  auto b = random(depth * columns, b_signed);
  // The last column keeps its whole range, so that only some panels are safe from saturation.
  for (int64_t i = 0; i < depth * columns; ++i) b[i] /= (i + 1) % columns == 0 ? 1 : b_divisor;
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
      CHECK(wrong_integer_sums(29, 36, 150, false, true, 2) == 0);
    }
  });
}

TEST_CASE("the integer GEMM reads transposed weights, and finishes its sums as floats or bytes") {
  constexpr int64_t kRows = 11, kDepth = 10, kColumns = 85;
  std::minstd_rand engine;
  std::vector<uint8_t> a(kRows * kDepth), b(kColumns * kDepth), residual(kRows * kColumns);
  for (auto* bytes : {&a, &b, &residual}) std::ranges::generate(*bytes, [&] { return engine() % 256; });
  const std::vector<float> scales(kColumns, 1.0F / 64), biases(kColumns, 0.5F);
  std::vector<float> expected_floats;
  std::vector<uint8_t> expected_codes;
  for (int64_t at = 0; at < kRows * kColumns; ++at) {
    int32_t sum = 0;
    for (int64_t k = 0; k < kDepth; ++k)
      sum += (a[at / kColumns * kDepth + k] - 100) * static_cast<int8_t>(b[at % kColumns * kDepth + k]);
    const float rounded = 2 * std::clamp(std::rint(static_cast<float>(sum) / 128), -100.0F, 155.0F);
    expected_floats.push_back(std::max(0.0F, rounded + 0.5F + static_cast<float>(residual[at] - 128) / 4));
    expected_codes.push_back(static_cast<uint8_t>(std::min(std::rint(expected_floats.back()) + 3, 255.0F)));
  }
  ThreadPool pool;
  for_each_target([&] {
    PackedBytes layout{.depth = kDepth, .columns = kColumns, .is_signed = true};
    std::vector<uint8_t> packed(layout.bytes()), codes(kRows * kColumns);
    std::vector<float> floats(kRows * kColumns);
    pack_transposed_bytes(b.data(), layout, packed.data(), pool);
    layout.data = packed.data();
    IntegerGemm problem{
        .rows = kRows,
        .a = {.data = a.data(), .stride = kDepth, .is_signed = false, .zero = 100},
        .b = layout,
        .c = codes.data(),
        .c_stride = kColumns,
        .epilogue = {.column_scales = scales.data(),
                     .product_grid = {.step = 2, .low = -100, .high = 155},
                     .real_bias = biases.data(),
                     .residual = {.codes = residual.data(), .stride = kColumns, .zero = 128, .scale = 0.25F},
                     .activation = Activation::relu(),
                     .zero = 3,
                     .range = {0, 255}}};
    integer_gemm(problem, pool);
    CHECK(codes == expected_codes);
    problem.c = floats.data();
    problem.epilogue.gives_floats = true;
    integer_gemm(problem, pool);
    CHECK(floats == expected_floats);
  });
}

}  // namespace
}  // namespace tinfer::kernels
