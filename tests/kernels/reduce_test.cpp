// The SIMD kernels that work along an axis, on each target, against their float64 forms.
#include "kernels/reduce.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "kernels/normalize.hpp"
#include "kernels/softmax.hpp"
#include "kernels/targets.hpp"

namespace tinfer::kernels {
namespace {

const std::vector<Shape> kAxisShapes{{3, 1, 1}, {19, 7, 1},   {2, 150, 1}, {1, 9001, 1},
                                     {2, 6, 3}, {1, 301, 21}, {2, 5, 1100}};

Tensor noise(const Shape& shape, float mean = 0) {
  std::mt19937 generator(1);
  std::normal_distribution<float> normal(mean);
  Tensor tensor(DType::float32, shape);
  std::ranges::generate(tensor.values<float>(), [&] { return normal(generator); });
  return tensor;
}

bool agree(const Tensor& a, const Tensor& b, double tolerance) {
  return std::ranges::equal(a.to_vector<double>(), b.to_vector<double>(), [=](double u, double v) {
    return std::isnan(v) ? std::isnan(u) : u == v || std::abs(u - v) <= tolerance * (1 + std::abs(v));
  });
}

Tensor reduced(Reduction reduction, const Tensor& x, int threads = 1) {
  ThreadPool pool(threads);
  Tensor y(x.dtype(), {x.shape()[0], x.shape()[2]});
  reduce(pool, reduction, x, 0b010, y);
  return y;
}

TEST_CASE("reductions") {
  for (const Shape& shape : kAxisShapes) {
    const Tensor x = noise(shape, 0.5F);
    for (const Reduction reduction : {Reduction::mean, Reduction::product, Reduction::min, Reduction::max,
                                      Reduction::l1, Reduction::l2, Reduction::log_sum_exp}) {
      INFO(to_string(shape), " reduction ", static_cast<int>(reduction));
      const Tensor exact = reduced(reduction, x.cast(DType::float64));
      for_each_target([&] { CHECK(agree(reduced(reduction, x), exact, 2e-6)); });
    }
  }
}

TEST_CASE("a sum has the same bits on any number of threads") {
  for (const Shape& shape : {Shape{1, 300001, 1}, Shape{1, 3001, 100}}) {
    const Tensor x = noise(shape);
    CHECK(agree(reduced(Reduction::sum, x, 3), reduced(Reduction::sum, x), 0));
  }
}

TEST_CASE("the average of a hundred million ones is one") {
  Tensor ones(DType::float32, {1, 100'000'000, 1});
  std::fill_n(ones.data<float>(), ones.size(), 1.0F);
  CHECK(reduced(Reduction::mean, ones).item<float>() == 1);
  CHECK(reduced(Reduction::mean, ones.reshaped({1, 6'250'000, 16})).to_vector<float>() == std::vector<float>(16, 1));
}

TEST_CASE("a NaN wins a minimum or maximum, and is found, wherever it is") {
  ThreadPool pool;
  for_each_target([&] {
    for (const int64_t inner : {1, 3}) {
      for (const int64_t length : {1, 5, 16, 83}) {
        for (int64_t position = 0; position < length; ++position) {
          Tensor x = Tensor::zeros(DType::float32, {1, length, inner});
          x.data<float>()[position * inner] = NAN;
          CHECK(std::isnan(reduced(Reduction::min, x).data<float>()[0]));
          CHECK(std::isnan(reduced(Reduction::max, x).data<float>()[0]));
          std::vector<int64_t> found(inner);
          find_extremes(pool, Reduction::max, position % 2 == 0, x, AxisView::of(x.shape(), 1), found.data());
          CHECK(found[0] == position);
        }
      }
    }
  });
}

TEST_CASE("softmax") {
  ThreadPool pool;
  for (const Shape& shape : kAxisShapes) {
    Tensor x = noise(shape, -200);
    x.data<float>()[0] = -INFINITY;
    const AxisView view = AxisView::of(shape, 1);
    for (const bool logarithm : {false, true}) {
      INFO(to_string(shape));
      Tensor exact = x.cast(DType::float64);
      softmax(pool, exact.data<double>(), view, logarithm, exact.data<double>());
      for_each_target([&] {
        Tensor y(DType::float32, shape);
        softmax(pool, x.data<float>(), view, logarithm, y.data<float>());
        CHECK(agree(y, exact, 5e-7));
      });
    }
  }
}

TEST_CASE("normalised rows stay accurate under a large mean") {
  ThreadPool pool;
  for (const int64_t length : {4, 70, 9001}) {
    for (const float mean : {0.0F, 0.9F, 40000.0F}) {
      INFO(length, " elements about ", mean);
      const Tensor x = noise({5, length}, mean);
      Tensor exact = x.cast(DType::float64);
      for (double* row = exact.data<double>(); row < exact.data<double>() + exact.size(); row += length) {
        Moments moments;
        measure_moments(pool, row, {.length = length}, &moments);
        for (int64_t i = 0; i < length; ++i) row[i] = (row[i] - moments.mean) * moments.inverse_deviation(1e-5);
      }
      const std::vector<float> ones(length, 1);
      for_each_target([&] {
        Tensor y(DType::float32, x.shape());
        normalize_rows(pool, x.data<float>(), 5, {length, true, 1e-5F, ones.data(), nullptr}, y.data<float>());
        CHECK(agree(y, exact, 3e-6));
      });
    }
  }
}

}  // namespace
}  // namespace tinfer::kernels
