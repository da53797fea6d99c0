#include "kernels/unary.hpp"

#include <doctest/doctest.h>

#include <bit>
#include <cmath>
#include <limits>
#include <vector>

#include "kernels/targets.hpp"

namespace tinfer::kernels {
namespace {

using Kind = UnaryFunction::Kind;

/// Every binade, the range that networks use, and the special values.
std::vector<float> unary_probes() {
  std::vector<float> values{0.0F, -0.0F, INFINITY, -INFINITY, NAN, std::numeric_limits<float>::max(), 88.7F, 88.8F};
  for (uint32_t bits = 1; bits < 0x7f800000; bits += 3000017) {
    values.insert(values.end(), {std::bit_cast<float>(bits), -std::bit_cast<float>(bits)});
  }
  for (int step = -1500; step <= 1500; ++step) values.push_back(static_cast<float>(step) / 125);
  return values;
}

Tensor applied(const UnaryFunction& function, const Tensor& x) {
  ThreadPool pool;
  Tensor y(x.dtype(), x.shape());
  unary(pool, function, x, y);
  return y;
}

// The float64 path is the C library's formula; the Python tests check that against NumPy and ONNX Runtime.
TEST_CASE("float32 functions are within a few units in the last place of float64 ones") {
  const Tensor x = Tensor::of(unary_probes());
  for (int number = 0; number <= static_cast<int>(Kind::mish); ++number) {
    const auto kind = static_cast<Kind>(number);
    const UnaryFunction function{kind, 0.75F, 0.5F};
    // Functions that fade to zero are held to an absolute error there.
    const double floor = kind >= Kind::hard_sigmoid && kind <= Kind::gelu_tanh ? 1e-7 : 1e-37;
    const std::vector<double> exact = applied(function, x.cast(DType::float64)).to_vector<double>();
    for_each_target([&] {
      const std::vector<float> y = applied(function, x).to_vector<float>();
      for (size_t i = 0; i < y.size(); ++i) {
        const auto rounded = static_cast<float>(exact[i]);
        const bool right = std::isfinite(rounded) ? std::abs(y[i] - exact[i]) <= 5e-7 * std::abs(exact[i]) + floor
                                                  : y[i] == rounded || (std::isnan(y[i]) && std::isnan(rounded));
        if (right) continue;
        FAIL_CHECK("function ", number, " of ", x.data<float>()[i], " is ", y[i], ", off by ", y[i] - exact[i]);
        break;
      }
    });
  }
}

TEST_CASE("a value gives the same bits in a vector's body and in its tail") {
  for_each_target([] {
    for (int number = 0; number <= static_cast<int>(Kind::mish); ++number) {
      for (const float value : {0.3F, -2.7F, 20001.0F}) {
        const Tensor y = applied({static_cast<Kind>(number), 0.75F, 0.5F}, Tensor::of(std::vector<float>(37, value)));
        CHECK(std::bit_cast<uint32_t>(y.data<float>()[0]) == std::bit_cast<uint32_t>(y.data<float>()[36]));
      }
    }
  });
}

TEST_CASE("activating rows leaves the gaps between them alone") {
  for_each_target([] {
    std::vector<float> y{-1, 9, -5, 2, -3, -7};
    activate_rows(Activation::clip(0, 6), y.data(), 2, 2, 3);
    CHECK(y == std::vector<float>{0, 6, -5, 2, 0, -7});
  });
}

}  // namespace
}  // namespace tinfer::kernels
