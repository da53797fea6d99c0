#include <algorithm>
#include <cmath>

#include "kernels/unary.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/unary_simd.cpp"
#include <hwy/foreach_target.h>  // Before any -inl.hpp header.

// Then the headers that are compiled for each target.
#include <hwy/contrib/math/math-inl.h>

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

HWY_INLINE Vector arctangent(Vector x) {
  const Vector size = hn::Abs(x);
  const auto steep = size > broadcast(1);
  const Vector t = hn::IfThenElse(steep, broadcast(1) / size, size);
  // On [0, 1].
  const Vector angle = t * polynomial(t * t, 1.0f, -3.3333153e-01f, 1.9993773e-01f, -1.4211056e-01f, 1.06660046e-01f,
                                      -7.552215e-02f, 4.3211862e-02f, -1.6367929e-02f, 2.9206923e-03f);
  return hn::CopySignToAbs(hn::IfThenElse(steep, broadcast(std::numbers::pi_v<float> / 2) - angle, angle), x);
}

HWY_INLINE Vector arcsine(Vector x) { return arctangent(x / hn::Sqrt((broadcast(1) - x) * (broadcast(1) + x))); }
HWY_INLINE Vector arccosine(Vector x) {
  return broadcast(2) * arctangent(hn::Sqrt((broadcast(1) - x) / (broadcast(1) + x)));
}

/// The vector form of `normal_tail` is too coarse far out. A GELU that is spelled with this does not come here.
void erfc_of_each(const float* x, float* y, int64_t count) {
  for (int64_t i = 0; i < count; ++i) y[i] = std::erfc(x[i]);
}

/// From e^(|x| / 2), which overflows no sooner than the result does.
HWY_INLINE Vector hyperbolic(Vector x, bool cosine) {
  const Vector root = exp(hn::Abs(x) * broadcast(0.5f));
  const Vector rising = root * broadcast(0.5f) * root;
  const Vector falling = broadcast(0.25f) / rising;
  if (cosine) return rising + falling;
  const Vector series = x * polynomial(x * x, 1.0f, 1.0f / 6, 1.0f / 120, 1.0f / 5040, 1.0f / 362880);
  return hn::IfThenElse(hn::Abs(x) < broadcast(1), series, hn::CopySignToAbs(rising - falling, x));
}

/// ln(size + sqrt(size^2 +- 1)), given that sum less one. For a size whose square may overflow, it is ln(2 * size).
HWY_INLINE Vector area_function(Vector size, Vector excess) {
  const auto huge = size > broadcast(0x1p30f);
  return log1p(hn::IfThenElse(huge, size, excess)) + hn::IfThenElseZero(huge, broadcast(std::numbers::ln2_v<float>));
}

HWY_INLINE Vector area_sine(Vector x) {
  const Vector excess = hn::Abs(x) + x * x / (broadcast(1) + hn::Sqrt(x * x + broadcast(1)));
  return hn::CopySign(area_function(hn::Abs(x), excess), x);
}

HWY_INLINE Vector area_cosine(Vector x) {
  const Vector above = x - broadcast(1);
  return area_function(x, above + hn::Sqrt(above) * hn::Sqrt(x + broadcast(1)));
}

HWY_INLINE Vector area_tangent(Vector x) {
  const Vector size = hn::Abs(x);
  return hn::CopySign(broadcast(0.5f) * log1p((size + size) / (broadcast(1) - size)), x);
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

void unary_simd(const UnaryFunction& function, const float* x, float* y, int64_t count) {
  using Kind = UnaryFunction::Kind;
  using V = Vector;
  const float alpha = function.alpha;
  const float beta = function.beta;
  const auto map = [=](auto f) HWY_ATTR { map_vectors(x, y, count, f); };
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
    case Kind::erfc:       return erfc_of_each(x, y, count);
    case Kind::sin:        return map([](V v) HWY_ATTR { return sine(v, false); });
    case Kind::cos:        return map([](V v) HWY_ATTR { return sine(v, true); });
    case Kind::tan:        return map([](V v) HWY_ATTR { return sine(v, false) / sine(v, true); });
    case Kind::asin:       return map([](V v) HWY_ATTR { return arcsine(v); });
    case Kind::acos:       return map([](V v) HWY_ATTR { return arccosine(v); });
    case Kind::atan:       return map([](V v) HWY_ATTR { return arctangent(v); });
    case Kind::sinh:       return map([](V v) HWY_ATTR { return hyperbolic(v, false); });
    case Kind::cosh:       return map([](V v) HWY_ATTR { return hyperbolic(v, true); });
    case Kind::asinh:      return map([](V v) HWY_ATTR { return area_sine(v); });
    case Kind::acosh:      return map([](V v) HWY_ATTR { return area_cosine(v); });
    case Kind::atanh:      return map([](V v) HWY_ATTR { return area_tangent(v); });
    case Kind::softplus:   return map([](V v) HWY_ATTR { return softplus(v); });
    case Kind::softsign:   return map([](V v) HWY_ATTR { return v / (broadcast(1) + hn::Abs(v)); });
    case Kind::mish:       return map([](V v) HWY_ATTR { return mish(v); });
    case Kind::swish:      return map([=](V v) HWY_ATTR { return times_sigmoid(v, v * broadcast(alpha)); });
    case Kind::shrink:     return map([=](V v) HWY_ATTR { return shrink(v, broadcast(alpha), broadcast(beta)); });
    case Kind::thresholded_relu:
      return map([=](V v) HWY_ATTR { return hn::IfThenElseZero(v > broadcast(alpha), v); });
    default: {
      const float gain = function.kind == Kind::elu ? beta : 1;
      const float rate = function.kind == Kind::celu ? 1 / alpha : 1;
      return map([=](V v) HWY_ATTR { return exponential_linear(v, gain, gain * alpha, rate); });
    }
  }
  // clang-format on
}

void tanh_of_doubles(const double* x, double* y, int64_t count) {
  constexpr hn::ScalableTag<double> kTag;
  constexpr int64_t kWidth = hn::MaxLanes(kTag);
  const auto map = [&](const double* from, double* to) HWY_ATTR {
    const auto v = hn::LoadU(kTag, from);
    hn::StoreU(hn::IfThenElse(hn::IsNaN(v), v, hn::Tanh(kTag, v)), kTag, to);
  };
  for (; count >= kWidth; count -= kWidth, x += kWidth, y += kWidth) map(x, y);
  double tail[kWidth] = {};
  std::copy_n(x, count, tail);
  map(tail, tail);
  std::copy_n(tail, count, y);
}

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tinfer::kernels {

void unary_simd(const UnaryFunction& function, const float* x, float* y, int64_t count) {
  if (const auto activation = function.activation()) return activate(*activation, x, y, count);
  TINFER_DISPATCH(unary_simd)(function, x, y, count);
}

void tanh_simd(const double* x, double* y, int64_t count) { TINFER_DISPATCH(tanh_of_doubles)(x, y, count); }

}  // namespace tinfer::kernels
#endif
