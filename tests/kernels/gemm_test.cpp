#include "kernels/gemm.hpp"

#include <cmath>
#include <random>
#include <vector>

#include "kernels/targets.hpp"

namespace tinfer::kernels {
namespace {

struct GemmCase {
  int64_t rows;
  int64_t depth;
  int64_t columns;
  int64_t segments = 0;  // Zero for rows at a stride.
  bool transposed = false;
  bool fused = false;
  Activation activation;
};

class GemmFixture {
 public:
  explicit GemmFixture(const GemmCase& spec) : spec_(spec) {}

  std::vector<float> compute(int threads) const {
    const auto [rows, depth, columns, segments, transposed, fused, activation] = spec_;
    ThreadPool pool(threads);
    std::vector<float> packed(packed_size(depth, columns));
    const StridedMatrix matrix{.data = b_.data(),
                               .depth = depth,
                               .columns = columns,
                               .depth_stride = transposed ? 1 : columns,
                               .column_stride = transposed ? depth : 1,
                               .column_scale = fused ? scale_.data() : nullptr};
    std::vector<const float*> table;
    for (int64_t piece = 0; piece < rows * segments; ++piece) table.push_back(&a_[piece * (depth / segments)]);
    std::vector<float> c = residual_;
    gemm({.rows = rows,
          .a = segments ? GemmRows{.table = table.data(), .segments = segments}
                        : GemmRows{.data = a_.data(), .stride = depth},
          .b = pack_matrix(matrix, packed.data(), pool),
          .c = c.data(),
          .c_stride = stride_,
          .epilogue = {.bias = fused ? bias_.data() : nullptr,
                       .residual = fused ? c.data() : nullptr,
                       .residual_stride = stride_,
                       .activation = activation}},
         pool);
    return c;
  }

  /// The elements that are off by more than rounding explains, or that were changed between the rows.
  int64_t mistakes(const std::vector<float>& c) const {
    int64_t count = 0;
    for (int64_t at = 0; at < std::ssize(c); ++at) {
      const bool inside = at % stride_ < spec_.columns;
      const double error = std::abs(c[at] - (inside ? expected(at / stride_, at % stride_) : residual_[at]));
      count += !(error <= (inside ? 2e-7 * (spec_.depth + 4) : 0));
    }
    return count;
  }

 private:
  double expected(int64_t row, int64_t column) const {
    const float* a = a_.data() + row * spec_.depth;
    const float* b = b_.data() + (spec_.transposed ? column * spec_.depth : column);
    double sum = 0;
    for (int64_t k = 0; k < spec_.depth; ++k) sum += double{a[k]} * b[spec_.transposed ? k : k * spec_.columns];
    if (spec_.fused) sum = sum * scale_[column] + bias_[column] + residual_[row * stride_ + column];
    if (spec_.activation.kind == Activation::Kind::tanh) return std::tanh(sum);
    return spec_.activation.is_none() ? sum : std::max(sum, 0.0);
  }

  std::vector<float> random(int64_t count) {
    std::vector<float> values(count);
    for (float& value : values) value = static_cast<float>(engine_() % 65536) / 32767.5f - 1;
    return values;
  }

  GemmCase spec_;
  std::minstd_rand engine_;
  int64_t stride_ = spec_.columns + 3;
  std::vector<float> a_ = random(spec_.rows * spec_.depth);
  std::vector<float> b_ = random(spec_.depth * spec_.columns);
  std::vector<float> scale_ = random(spec_.columns);
  std::vector<float> bias_ = random(spec_.columns);
  std::vector<float> residual_ = random(spec_.rows * stride_);
};

TEST_CASE("gemm is right for every tile shape") {
  for (int64_t rows = 0; rows <= 13; ++rows) {
    for (const int64_t columns : {0, 1, 2, 3, 8, 16, 23, 32, 47, 63, 64, 70}) {
      const GemmFixture fixture({rows, 7, columns, 0, rows % 2 == 0, columns % 2 == 1});
      INFO(rows, " by ", columns);
      for_each_target([&] { CHECK(fixture.mistakes(fixture.compute(1)) == 0); });
    }
  }
}

TEST_CASE("gemm is right across blocks, with the same bits on any number of threads") {
  const Activation tanh{.kind = Activation::Kind::tanh};
  const GemmCase cases[] = {
      {5, 0, 20, 0, false, true, Activation::relu()},
      {1, 900, 333, 0, true, false},
      {9, 1601, 70, 0, false, true, Activation::relu()},
      {13, 9 * 101, 65, 9, true, true, tanh},
      {7, 2 * 1000, 17, 2, false, false},
      {170, 730, 46, 0, true, true},
      {700, 27, 130, 9, false, true, tanh},
  };
  for (const GemmCase& spec : cases) {
    const GemmFixture fixture(spec);
    INFO(spec.rows, " by ", spec.depth, " by ", spec.columns);
    for_each_target([&] {
      const std::vector<float> c = fixture.compute(1);
      CHECK(fixture.mistakes(c) == 0);
      for (const int threads : {2, 3}) CHECK((fixture.compute(threads) == c));
    });
  }
}

TEST_CASE("gemm keeps NaN through a fused relu, and in its own row") {
  for_each_target([] {
    const float a[] = {NAN, 1, 2, -3};
    const float b[] = {1, 1};
    float packed[packed_size(2, 1)];
    float c[2];
    gemm({.rows = 2,
          .a = {.data = a, .stride = 2},
          .b = pack_matrix({.data = b, .depth = 2, .columns = 1, .depth_stride = 1, .column_stride = 1}, packed),
          .c = c,
          .c_stride = 1,
          .epilogue = {.activation = Activation::relu()}});
    CHECK(std::isnan(c[0]));
    CHECK(c[1] == 0);
  });
}

}  // namespace
}  // namespace tinfer::kernels
