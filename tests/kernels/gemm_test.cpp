#include "kernels/gemm.hpp"

#include <cmath>
#include <numeric>
#include <random>
#include <vector>

#include "kernels/gemm_weights.hpp"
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

  std::vector<float> compute(int threads, bool paired) const {
    const auto [rows, depth, columns, segments, transposed, fused, activation] = spec_;
    ThreadPool pool(threads);
    const WeightsFormat format{.depth = depth, .columns = columns, .paired = paired && !b_.empty()};
    std::vector<float> packed(format.size());
    const StridedMatrix matrix{.data = b_.data(),
                               .depth = depth,
                               .columns = columns,
                               .depth_stride = transposed ? 1 : columns,
                               .column_stride = transposed ? depth : 1,
                               .column_scale = fused ? scale_.data() : nullptr};
    format.pack(packed.data(), pool, [&](int64_t first, int64_t count, float* to, Scratch&) {
      pack_matrix(matrix.column_slice(first, count), to);
    });
    std::vector<const float*> table;
    for (int64_t piece = 0; piece < rows * segments; ++piece) table.push_back(&a_[piece * (depth / segments)]);
    std::vector<float> c = residual_;
    gemm({.rows = rows,
          .a = segments ? GemmRows{.table = table.data(), .segments = segments}
                        : GemmRows{.data = a_.data(), .stride = depth},
          .b = format.matrix(packed.data()),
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
    const float* b = b_.data();
    double sum = 0;
    for (int64_t k = 0; k < spec_.depth; ++k) {
      sum += double{a[k]} * b[spec_.transposed ? column * spec_.depth + k : k * spec_.columns + column];
    }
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

void for_each_method(FunctionRef<void(bool paired)> body) {
  for_each_target([&] {
    body(false);
    INFO("paired");
    if (active_target >= Target::avx2) body(true);
  });
}

TEST_CASE("gemm is right for every tile shape") {
  for (int64_t rows = 0; rows <= 13; ++rows) {
    for (const int64_t columns : {0, 1, 2, 3, 8, 16, 23, 32, 47, 63, 64, 70}) {
      const GemmFixture fixture({rows, 7, columns, 0, rows % 2 == 0, columns % 2 == 1});
      INFO(rows, " by ", columns);
      for_each_method([&](bool paired) { CHECK(fixture.mistakes(fixture.compute(1, paired)) == 0); });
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
    for_each_method([&](bool paired) {
      const std::vector<float> c = fixture.compute(1, paired);
      CHECK(fixture.mistakes(c) == 0);
      for (const int threads : {2, 3}) CHECK((fixture.compute(threads, paired) == c));
    });
  }
}

using Distortion = double (*)(double value, int64_t depth, int64_t line);

/// The largest relative error of a row, or infinity if NaN or infinity is misplaced.
double worst_row_error(Distortion left, Distortion right, bool paired) {
  constexpr int64_t kRows = 10, kDepth = 800, kColumns = 40;
  std::minstd_rand engine;
  const auto random = [&] { return static_cast<double>(engine() % 65536) / 32767.5 - 1; };
  std::vector<float> a(kRows * kDepth), b(kColumns * kDepth), c(kRows * kColumns);
  for (int64_t at = 0; at < std::ssize(a); ++at) a[at] = static_cast<float>(left(random(), at % kDepth, at / kDepth));
  for (int64_t at = 0; at < std::ssize(b); ++at) b[at] = static_cast<float>(right(random(), at % kDepth, at / kDepth));
  ThreadPool pool;
  const WeightsFormat format{.depth = kDepth, .columns = kColumns, .paired = paired};
  std::vector<float> packed(format.size());
  format.pack(packed.data(), pool,
              [&](int64_t, int64_t, float* to, Scratch&) { pack_matrix({b.data(), kDepth, kColumns, 1, kDepth}, to); });
  gemm({.rows = kRows, .a = {a.data(), kDepth}, .b = format.matrix(packed.data()), .c = c.data(), .c_stride = kColumns},
       pool);

  double worst = 0;
  for (int64_t row = 0; row < kRows; ++row) {
    double error = 0, norm = 0;
    for (int64_t column = 0; column < kColumns; ++column) {
      const double expected = std::inner_product(&a[row * kDepth], a.data() + (row + 1) * kDepth, &b[column * kDepth],
                                                 0.0, std::plus<double>(), std::multiplies<double>());
      const double actual = c[row * kColumns + column];
      if (std::isnormal(expected)) {
        error += std::pow(actual - expected, 2);
        norm += std::pow(expected, 2);
      } else if (actual != expected && !(std::isnan(actual) && std::isnan(expected))) {
        return INFINITY;
      }
    }
    if (!std::isfinite(error)) return INFINITY;
    worst = std::fmax(worst, std::sqrt(error / norm));
  }
  return worst;
}

TEST_CASE("gemm stays accurate on badly scaled operands, and keeps zeros, NaN and infinity in place") {
  const Distortion same = [](double x, int64_t, int64_t) { return x; };
  const Distortion by_line = [](double x, int64_t, int64_t line) { return x * std::pow(10, line % 7 * 5 - 15); };
  const Distortion zero_line = [](double x, int64_t, int64_t line) { return line == 3 ? 0 : x; };
  const Distortion special = [](double x, int64_t k, int64_t line) -> double {
    return k != line || line > 2 ? x : line == 0 ? NAN : line == 1 ? INFINITY : 0;
  };
  const Distortion tiny = [](double x, int64_t, int64_t) { return x * 1e-30; };
  const Distortion huge = [](double x, int64_t, int64_t) { return x * 1e30; };
  const Distortion offset = [](double x, int64_t, int64_t) { return x + 1000; };
  const std::pair<Distortion, Distortion> cases[] = {
      {by_line, by_line},
      {zero_line, zero_line},
      {special, zero_line},
      {zero_line, special},
      {tiny, huge},
      {huge, tiny},
      {same, tiny},
      {offset, same},
      {offset, offset},
      {[](double x, int64_t k, int64_t row) { return k % 100 == 5 && row % 3 == 0 ? x * 1e6 : x; },
       [](double x, int64_t k, int64_t) { return k % 100 == 5 ? x * 1e-6 : x; }},
      {[](double x, int64_t k, int64_t) { return k == 5 ? 0 : x; },
       [](double x, int64_t k, int64_t column) { return k == 5 && column == 1 ? 1e8 : x; }},
      {[](double x, int64_t k, int64_t row) { return k % 134 == row ? x * 1e4 : x; }, same},
  };
  for (const auto& distortions : cases) {
    INFO("case ", &distortions - cases);
    for_each_method([&](bool paired) { CHECK(worst_row_error(distortions.first, distortions.second, paired) < 1e-5); });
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
