#include "kernels/unary.hpp"

#include <cmath>
#include <numbers>

#include "core/error.hpp"
#include "kernels/blocks.hpp"
#include "kernels/wrapping.hpp"
#include "tinfer/op/dtypes.hpp"

namespace tinfer::kernels {
namespace {

using UnaryKind = UnaryFunction::Kind;

constexpr int64_t kVectorUnaryCost = 2;
constexpr int64_t kScalarUnaryCost = 30;

double logistic(double x) { return 1 / (1 + std::exp(-x)); }
double gelu_logit(double x) { return std::sqrt(8 / std::numbers::pi) * (x + 0.044715 * x * x * x); }
double smooth_ramp(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }

/// The definition of every function of a real number.
void unary_of_doubles(UnaryKind kind, double alpha, double beta, const Block& block) {
  using enum UnaryFunction::Kind;
  using X = double;
  const auto map = [&](auto f) { block.map<double, double>(f); };
  // clang-format off
  switch (kind) {
    case abs:              return map([](X x) { return std::abs(x); });
    case neg:              return map([](X x) { return -x; });
    case sign:             return map([](X x) { return x > 0 ? 1 : x < 0 ? -1 : x; });
    case ceil:             return map([](X x) { return std::ceil(x); });
    case floor:            return map([](X x) { return std::floor(x); });
    case round:            return map([](X x) { return std::nearbyint(x); });
    case reciprocal:       return map([](X x) { return 1 / x; });
    case sqrt:             return map([](X x) { return std::sqrt(x); });
    case exp:              return map([](X x) { return std::exp(x); });
    case log:              return map([](X x) { return std::log(x); });
    case erf:              return map([](X x) { return std::erf(x); });
    case erfc:             return map([](X x) { return std::erfc(x); });
    case sin:              return map([](X x) { return std::sin(x); });
    case cos:              return map([](X x) { return std::cos(x); });
    case tan:              return map([](X x) { return std::tan(x); });
    case asin:             return map([](X x) { return std::asin(x); });
    case acos:             return map([](X x) { return std::acos(x); });
    case atan:             return map([](X x) { return std::atan(x); });
    case sinh:             return map([](X x) { return std::sinh(x); });
    case cosh:             return map([](X x) { return std::cosh(x); });
    case tanh:             return tanh_simd(static_cast<const X*>(block.inputs[0]), static_cast<X*>(block.output), block.count);
    case asinh:            return map([](X x) { return std::asinh(x); });
    case acosh:            return map([](X x) { return std::acosh(x); });
    case atanh:            return map([](X x) { return std::atanh(x); });
    case relu:             return map([](X x) { return x < 0 ? 0 : x; });
    case leaky_relu:       return map([=](X x) { return x < 0 ? alpha * x : x; });
    case thresholded_relu: return map([=](X x) { return x > alpha ? x : 0; });
    case shrink:           return map([=](X x) { return x < -alpha ? x + beta : x > alpha ? x - beta : 0; });
    case elu:              return map([=](X x) { return beta * (x < 0 ? alpha * std::expm1(x) : x); });
    case celu:             return map([=](X x) { return x < 0 ? alpha * std::expm1(x / alpha) : x; });
    case hard_sigmoid:     return map([=](X x) { return std::clamp(alpha * x + beta, 0.0, 1.0); });
    case hard_swish:       return map([](X x) { return x * std::clamp(x / 6 + 0.5, 0.0, 1.0); });
    case sigmoid:          return map([](X x) { return logistic(x); });
    case swish:            return map([=](X x) { return x * logistic(alpha * x); });
    case gelu:             return map([](X x) { return x / 2 * std::erfc(-x / std::numbers::sqrt2); });
    case gelu_tanh:        return map([](X x) { return x * logistic(gelu_logit(x)); });
    case softplus:         return map([](X x) { return smooth_ramp(x); });
    case softsign:         return map([](X x) { return x / (1 + std::abs(x)); });
    case mish:             return map([](X x) { return x * std::tanh(smooth_ramp(x)); });
    default:               fail("this function takes no real number");
  }
  // clang-format on
}

/// The functions that must be exact on integers too long for a double.
template <class T>
void unary_of_integers(UnaryKind kind, const Block& block) {
  const auto map = [&](auto function) { block.map<T, T>(function); };
  if (kind == UnaryKind::bitwise_not) return map(std::bit_not<>());
  if (kind == UnaryKind::neg) return map(wrapping_neg);
  if (kind == UnaryKind::abs) return map(wrapping_abs);
  if (kind == UnaryKind::sign) return map([](T x) { return (x > T{0}) - (x < T{0}); });
  map([](T x) { return std::max(x, T{0}); });
}

template <class T>
void classify_floats(const UnaryFunction& function, const Block& block) {
  if (function.kind == UnaryKind::is_nan) return block.map<bool, T>([](T x) { return std::isnan(x); });
  // Nothing equals NaN, so that stands for an infinity that is not wanted.
  const T positive = function.alpha != 0 ? INFINITY : NAN;
  const T negative = function.beta != 0 ? -INFINITY : NAN;
  block.map<bool, T>([=](T x) { return (x == positive) | (x == negative); });
}

}  // namespace

std::optional<Activation> UnaryFunction::activation() const {
  using To = Activation::Kind;
  // clang-format off
  switch (kind) {
    case Kind::relu:         return Activation::relu();
    case Kind::leaky_relu:   return Activation{To::leaky_relu, alpha};
    case Kind::hard_sigmoid: return Activation{To::hard_sigmoid, alpha, beta};
    case Kind::hard_swish:   return Activation{To::hard_swish, 1.0f / 6, 0.5f};
    case Kind::sigmoid:      return Activation{To::sigmoid};
    case Kind::swish:        return alpha == 1 ? std::optional(Activation{To::silu}) : std::nullopt;
    case Kind::tanh:         return Activation{To::tanh};
    case Kind::gelu:         return Activation{To::gelu};
    case Kind::gelu_tanh:    return Activation{To::gelu_tanh};
    default:                 return std::nullopt;
  }
  // clang-format on
}

void unary(ThreadPool& pool, const UnaryFunction& function, const Tensor& x, Tensor& y) {
  using enum UnaryFunction::Kind;
  const UnaryKind kind = function.kind;
  const DType dtype = x.dtype();
  const auto map = [&](DType from, DType to, int64_t cost, FunctionRef<void(const Block&)> body) {
    for_each_block(pool, {{x, from}}, y, to, cost, body);
  };

  if (kind == logical_not) {
    map(dtype, dtype, 1, [](const Block& block) { block.map<bool, uint8_t>([](uint8_t a) { return a == 0; }); });
  } else if (kind == is_nan || kind == is_inf) {
    const bool wide = dtype == DType::float64;
    map(wide ? dtype : DType::float32, DType::boolean, 1,
        [&](const Block& block) { (wide ? classify_floats<double> : classify_floats<float>)(function, block); });
  } else if (kIntegers.contains(dtype) && kind != erf && kind != shrink) {
    const DType carrier = arithmetic_carrier(dtype);
    dispatch<int64_t, int32_t, uint64_t, uint8_t>(carrier, [&]<class T>() {
      map(carrier, carrier, 2, [=](const Block& block) { unary_of_integers<T>(kind, block); });
    });
  } else if (arithmetic_carrier(dtype) != DType::float32) {
    map(DType::float64, DType::float64, kScalarUnaryCost,
        [&](const Block& block) { unary_of_doubles(kind, function.alpha, function.beta, block); });
  } else if (dtype == DType::float32) {
    pool.for_ranges(x.size(), kVectorUnaryCost, [&](int64_t begin, int64_t end, Scratch&) {
      unary_simd(function, x.data<float>() + begin, y.data<float>() + begin, end - begin);
    });
  } else {
    map(DType::float32, DType::float32, 2 * kVectorUnaryCost, [&](const Block& block) {
      unary_simd(function, static_cast<const float*>(block.inputs[0]), static_cast<float*>(block.output), block.count);
    });
  }
}

}  // namespace tinfer::kernels
