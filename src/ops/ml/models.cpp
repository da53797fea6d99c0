#include "ops/ml/models.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/error.hpp"

namespace tinfer {
namespace {

class TreeScores final : public WideningOp {
 public:
  explicit TreeScores(const TreeDescription& trees) : forest_(trees) {}

  std::string_view name() const override { return "TreeEnsemble"; }
  std::string details() const override { return format("{} trees", forest_.tree_count()); }

  void rules(Rules& r) const override {
    const auto [x] = r.inputs<1>();
    const Term y = r.output();
    r.one_of(x.dtype, kFloats | kIndices);
    r.given(x.dtype, [&](DType dtype) { r.equal(y.dtype, kIndices.contains(dtype) ? DType::float64 : dtype); });
    r.equal(x.rank, 2);
    r.at_most(forest_.feature_count(), x.shape[1]);
    r.equal(y.shape, {x.shape[0], forest_.target_count()});
  }

 private:
  void compute(Context& c) const override {
    Tensor& y = c.output();
    const Tensor x = c.input(0).cast(y.dtype());
    dispatch_float(y.dtype(),
                   [&]<class T>() { forest_.score(c.pool(), x.data<T>(), x.shape()[0], x.shape()[1], y.data<T>()); });
  }

  Forest forest_;
};

/// It subtracts first. A matrix product would be faster, but loses the digits of points that are near each other.
class SquaredDistances final : public Op {
 public:
  std::string_view name() const override { return "SquaredDistances"; }

  void rules(Rules& r) const override {
    const auto [a, b] = r.inputs<2>();
    for (const Term& term : {a, b, r.output()}) {
      r.equal(term.dtype, DType::float32);
      r.equal(term.rank, 2);
    }
    r.equal(a.shape[1], b.shape[0]);
    r.equal(r.output().shape, {a.shape[0], b.shape[1]});
  }

  void eval(Context& c) const override {
    const float* a = c.input(0).data<float>();
    const float* b = c.input(1).data<float>();
    float* y = c.output().data<float>();
    const int64_t features = c.input(1).shape()[0];
    const int64_t points = c.input(1).shape()[1];
    c.pool().for_ranges(c.input(0).shape()[0], features * points, [&](int64_t begin, int64_t end, Scratch&) {
      std::fill(y + begin * points, y + end * points, 0.0f);
      for (int64_t row = begin; row < end; ++row) {
        for (int64_t f = 0; f < features; ++f) add(a[row * features + f], b + f * points, points, y + row * points);
      }
    });
  }

 private:
  static void add(float a, const float* b, int64_t count, float* sums) {
    for (int64_t i = 0; i < count; ++i) sums[i] += (a - b[i]) * (a - b[i]);
  }
};

class Probit final : public WideningOp {
 public:
  std::string_view name() const override { return "Probit"; }

  void rules(Rules& r) const override {
    const auto [x] = r.inputs<1>();
    r.one_of(x.dtype, kFloats);
    r.alike(r.output(), x);
  }

 private:
  // Newton's method on the logarithm of the tail, which is concave, so that it converges from any start.
  static double quantile(double p) {
    constexpr int kSteps = 7;
    constexpr double kDensityAtZero = std::numbers::inv_sqrtpi / std::numbers::sqrt2;
    if (p == 0 || p == 1) return std::copysign(HUGE_VAL, p - 0.5);
    const double wanted = std::min(p, 1 - p);
    double z = std::sqrt(-2 * std::log(2 * wanted));
    for (int step = 0; step < kSteps; ++step) {
      const double tail = std::erfc(z / std::numbers::sqrt2) / 2;
      z += std::log(tail / wanted) * tail / (kDensityAtZero * std::exp(-z * z / 2));
    }
    return std::copysign(z, p - 0.5);
  }

  void compute(Context& c) const override {
    dispatch_float(c.input(0).dtype(),
                   [&]<class T>() { std::ranges::transform(c.input(0).values<T>(), c.output().data<T>(), quantile); });
  }
};

}  // namespace

OpPtr make_tree_scores(const TreeDescription& trees) { return make_op<TreeScores>(trees); }
OpPtr make_squared_distances() { return make_op<SquaredDistances>(); }
OpPtr make_probit() { return make_op<Probit>(); }

}  // namespace tinfer
