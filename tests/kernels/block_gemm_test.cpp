#include "kernels/block_gemm.hpp"

#include <cmath>
#include <random>
#include <vector>

#include "kernels/integer_gemm.hpp"
#include "kernels/targets.hpp"

namespace tinfer::kernels {
namespace {

/// The largest error of a product whose rows lose nothing by being rounded to 8 bits. With `extreme`, every code and
/// every element is the largest there is.
double block_product_error(int64_t rows, const BlockFormat& format, bool may_round, bool extreme) {
  const int64_t depth = format.depth, columns = format.columns, blocks = format.blocks();
  const int64_t column_bytes = ceil_div(depth * format.bits, 8);
  const int mask = (1 << format.bits) - 1;
  std::minstd_rand engine;
  std::vector<uint8_t> codes(columns * column_bytes), zeros(columns * blocks);
  std::vector<float> scales(zeros.size()), a(rows * depth), c(rows * columns);
  for (uint8_t& code : codes) code = extreme ? 255 : engine();
  for (uint8_t& zero : zeros) zero = format.zero_type == DType::uint8 ? engine() & mask : format.zero;
  for (float& scale : scales) scale = static_cast<float>(1 + engine() % 9) / 1024 / static_cast<float>(mask);
  for (int64_t i = 0; i < rows * depth; ++i) {
    a[i] = extreme || i % depth % 16 == 0 ? 127 : static_cast<float>(engine() % 255) - 127;
  }
  ThreadPool pool(1);
  std::vector<std::byte> packed(format.bytes());
  const auto bytes = [](const auto& values) { return reinterpret_cast<const std::byte*>(values.data()); };
  pack_blocks(format, {bytes(codes), column_bytes, bytes(scales), bytes(zeros), format.block}, packed.data(), pool);
  block_gemm(
      {.rows = rows, .a = a.data(), .format = format, .weights = packed.data(), .c = c.data(), .may_round = may_round},
      pool);
  double worst = 0;
  for (int64_t i = 0; i < rows * columns; ++i) {
    double sum = 0;
    for (int64_t k = 0, column = i % columns; k < depth; ++k) {
      const int code = (codes[column * column_bytes + k * format.bits / 8] >> k * format.bits % 8) & mask;
      const int64_t block = column * blocks + k / format.block;
      sum += double{a[i / columns * depth + k]} * (code - zeros[block]) * scales[block];
    }
    if (const double error = std::abs(c[i] - sum); !(error <= worst)) worst = std::isnan(error) ? INFINITY : error;
  }
  return worst;
}

TEST_CASE("products with block-quantised weights are right on every target") {
  for_each_target([] {
    for (const int bits : {2, 4, 8}) {
      for (const int64_t block : {16, 64}) {
        const BlockFormat format{.depth = 77,
                                 .columns = 69,
                                 .bits = bits,
                                 .block = block,
                                 .scale_type = DType::float32,
                                 .zero_type = block == 16 ? DType::uint8 : DType::undefined,
                                 .zero = 1 << (bits - 1)};
        for (const int64_t rows : {3, 10, 13}) {
          INFO(bits, " bits, blocks of ", block, ", rows ", rows);
          CHECK(block_product_error(rows, format, false, false) < 1e-4);
          for (const bool vnni : {false, true}) {
            vnni_allowed = vnni;
            CHECK(block_product_error(rows, format, true, rows == 3) < 1e-4);
          }
        }
      }
    }
  });
}

}  // namespace
}  // namespace tinfer::kernels
