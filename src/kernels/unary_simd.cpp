#include <cmath>

#include "kernels/unary.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/unary_simd.cpp"
#include <hwy/foreach_target.h>  // Before any -inl.hpp header.

#include "kernels/math-inl.hpp"
#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {
namespace {

/// Beyond this, four float32 parts of pi no longer reduce an angle exactly.
constexpr float kLargestReducedAngle = 16000;

HWY_NOINLINE Vector with_large_angles(Vector x, Vector result, bool cosine) {
  float angles[kLanes];
  float results[kLanes];
  store(x, angles);
  store(result, results);
  for (int64_t lane = 0; lane < kLanes; ++lane) {
    const float angle = angles[lane];
    if (std::abs(angle) > kLargestReducedAngle) results[lane] = cosine ? std::cos(angle) : std::sin(angle);
  }
  return load(results);
}

/// sin(x), or cos(x) as the sine of a quarter turn further on.
HWY_INLINE Vector sine(Vector x, bool cosine) {
  const Vector phase = broadcast(cosine ? 0.5f : 0.0f);
  const Vector half_turns = hn::Round(hn::MulAdd(x, broadcast(std::numbers::inv_pi_v<float>), phase));
  Vector r = x;
  TINFER_UNROLL
  for (const float part_of_pi : {3.140625f, 9.670257568359375e-4f, 6.2771141529e-7f, 1.2154201257e-10f}) {
    r = hn::NegMulAdd(half_turns - phase, broadcast(part_of_pi), r);
  }
  // On [-pi/2, pi/2].
  const Vector size = r * polynomial(r * r, 1.0f, -0.1666666f, 8.333055e-3f, -1.9808782e-4f, 2.6038713e-6f);
  const Vector result = hn::Xor(size, hn::BitCast(kFloatTag, hn::ShiftLeft<31>(hn::NearestInt(half_turns))));
  const bool reduced = hn::AllFalse(kFloatTag, hn::Abs(x) > broadcast(kLargestReducedAngle));
  return reduced ? result : with_large_angles(x, result, cosine);
}

/// tanh(softplus(x)) is n / (n + 2), for n = e^x * (e^x + 2).
HWY_INLINE Vector mish(Vector x) {
  const Vector growth = exp(at_most(x, broadcast(20)));
  const Vector n = growth * (growth + broadcast(2));
  return x * (n / (n + broadcast(2)));
}

HWY_INLINE Vector sign(Vector x) { return hn::IfThenElse(hn::Abs(x) > zeros(), hn::CopySign(broadcast(1), x), x); }

HWY_INLINE Vector shrink(Vector x, Vector threshold, Vector bias) {
  return hn::IfThenElse(x < hn::Neg(threshold), x + bias, hn::IfThenElseZero(x > threshold, x - bias));
}

/// Elu, Selu and Celu.
HWY_INLINE Vector exponential_linear(Vector x, float above, float below, float rate) {
  return hn::IfThenElse(x < zeros(), broadcast(below) * expm1(x * broadcast(rate)), broadcast(above) * x);
}

}  // namespace

bool unary_simd(const UnaryFunction& function, const float* x, float* y, int64_t count) {
  using Kind = UnaryFunction::Kind;
  using V = Vector;
  const float alpha = function.alpha;
  const float beta = function.beta;
  const auto map = [=](auto f) HWY_ATTR {
    map_vectors(x, y, count, f);
    return true;
  };
  // clang-format off
  switch (function.kind) {
    case Kind::abs:        return map([](V v) HWY_ATTR { return hn::Abs(v); });
    case Kind::neg:        return map([](V v) HWY_ATTR { return hn::Neg(v); });
    case Kind::sign:       return map([](V v) HWY_ATTR { return sign(v); });
    case Kind::ceil:       return map([](V v) HWY_ATTR { return hn::Ceil(v); });
    case Kind::floor:      return map([](V v) HWY_ATTR { return hn::Floor(v); });
    case Kind::round:      return map([](V v) HWY_ATTR { return hn::Round(v); });
    case Kind::reciprocal: return map([](V v) HWY_ATTR { return broadcast(1) / v; });
    case Kind::sqrt:       return map([](V v) HWY_ATTR { return hn::Sqrt(v); });
    case Kind::exp:        return map([](V v) HWY_ATTR { return exp(v); });
    case Kind::log:        return map([](V v) HWY_ATTR { return log(v); });
    case Kind::erf:        return map([](V v) HWY_ATTR { return erf(v); });
    case Kind::sin:        return map([](V v) HWY_ATTR { return sine(v, false); });
    case Kind::cos:        return map([](V v) HWY_ATTR { return sine(v, true); });
    case Kind::softplus:   return map([](V v) HWY_ATTR { return softplus(v); });
    case Kind::softsign:   return map([](V v) HWY_ATTR { return v / (broadcast(1) + hn::Abs(v)); });
    case Kind::mish:       return map([](V v) HWY_ATTR { return mish(v); });
    case Kind::swish:      return map([=](V v) HWY_ATTR { return times_sigmoid(v, v * broadcast(alpha)); });
    case Kind::shrink:     return map([=](V v) HWY_ATTR { return shrink(v, broadcast(alpha), broadcast(beta)); });
    case Kind::thresholded_relu:
      return map([=](V v) HWY_ATTR { return hn::IfThenElseZero(v > broadcast(alpha), v); });
    case Kind::elu:
    case Kind::celu: {
      const float gain = function.kind == Kind::elu ? beta : 1;
      const float rate = function.kind == Kind::elu ? 1 : 1 / alpha;
      return map([=](V v) HWY_ATTR { return exponential_linear(v, gain, gain * alpha, rate); });
    }
    default:
      return false;
  }
  // clang-format on
}

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tinfer::kernels {

bool unary_simd(const UnaryFunction& function, const float* x, float* y, int64_t count) {
  const std::optional<Activation> activation = function.activation();
  if (activation) activate(*activation, x, y, count);
  return activation || TINFER_DISPATCH(unary_simd)(function, x, y, count);
}

}  // namespace tinfer::kernels
#endif
