// Elementary functions of float32 vectors, to a few units in the last place, and right on NaN, infinity and extremes.
// Each lane's result depends on that lane alone. The polynomials are minimax fits on the intervals named beside them.
#if defined(TINFER_KERNELS_MATH_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef TINFER_KERNELS_MATH_INL_HPP
#undef TINFER_KERNELS_MATH_INL_HPP
#else
#define TINFER_KERNELS_MATH_INL_HPP
#endif

#include <hwy/highway.h>

#include <limits>
#include <numbers>

#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {

/// Writes `f(vector)` for `count` elements of `x` to `y`, which may be the same memory.
template <class Function>
HWY_INLINE void map_vectors(const float* x, float* y, int64_t count, Function f) {
  for_each_vector(count, [=](int64_t i, auto lanes) HWY_ATTR { store(f(load(x + i, lanes)), y + i, lanes); });
}

/// A vector like `V` with `value` in every lane.
template <class V>
HWY_INLINE V splat(float value) {
  return hn::Set(hn::DFromV<V>(), value);
}

// The x86 instructions return their second operand when either is NaN, which is just what a bound needs.
inline constexpr bool kMinMaxKeepSecond = HWY_ARCH_X86 && HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128;

/// The larger of the two. A NaN in `x` stays.
template <class V>
HWY_INLINE V at_least(V x, V low) {
  return kMinMaxKeepSecond ? hn::Max(low, x) : hn::IfThenElse(hn::Lt(x, low), low, x);
}

/// The smaller of the two. A NaN in `x` stays.
template <class V>
HWY_INLINE V at_most(V x, V high) {
  return kMinMaxKeepSecond ? hn::Min(high, x) : hn::IfThenElse(hn::Gt(x, high), high, x);
}

/// The smaller of the two, or NaN if either is.
template <class V>
HWY_INLINE V minimum(V a, V b) {
  return hn::IfThenElse(hn::IsNaN(b), b, at_most(a, b));
}

/// The larger of the two, or NaN if either is.
template <class V>
HWY_INLINE V maximum(V a, V b) {
  return hn::IfThenElse(hn::IsNaN(b), b, at_least(a, b));
}

/// `x` within the bounds. NaN stays, and `high` wins if the bounds cross.
template <class V>
HWY_INLINE V clamp(V x, float low, float high) {
  return at_most(at_least(x, splat<V>(low)), splat<V>(high));
}

/// `first + x * (second + x * (...))`.
template <class V, class... Rest>
HWY_INLINE V polynomial(V x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat<V>(first);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, splat<V>(first));
  }
}

/// `x * 2^n`, for a whole `n` of at most 250 in size.
template <class V>
HWY_INLINE V times_power_of_two(V x, V n) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  if constexpr (sizeof(V) == 64) return V{_mm512_maskz_scalef_ps(0xffff, x.raw, n.raw)};
#endif
  // In two steps, since 2^n itself may be out of range.
  const hn::DFromV<V> d;
  const hn::RebindToSigned<decltype(d)> di;
  const auto biased_twice = hn::Add(hn::NearestInt(n), hn::Set(di, 2 * 127));
  const auto half = hn::ShiftRight<1>(biased_twice);
  const V partial = hn::Mul(x, hn::BitCast(d, hn::ShiftLeft<23>(half)));
  return hn::Mul(partial, hn::BitCast(d, hn::ShiftLeft<23>(hn::Sub(biased_twice, half))));
}

// ln 2 in two parts. The first is short enough for its product with any exponent to be exact.
inline constexpr float kLn2High = 0.693359375f;
inline constexpr float kLn2Low = -2.12194440e-4f;

/// 2^x, for `x` of at most 250 in size.
template <class V>
HWY_INLINE V exp2_in_range(V x) {
  const V n = hn::Round(x);
  // On [-1/2, 1/2].
  const V power = polynomial(hn::Sub(x, n), 1.0f, 0.693147f, 0.24022242f, 0.055507336f, 9.671513e-3f, 1.3264727e-3f);
  return times_power_of_two(power, n);
}

/// e^x, for `x` of at most 170 in size.
template <class V>
HWY_INLINE V exp_in_range(V x) {
  const V n = hn::Round(hn::Mul(x, splat<V>(std::numbers::log2e_v<float>)));
  const V r = hn::NegMulAdd(n, splat<V>(kLn2Low), hn::NegMulAdd(n, splat<V>(kLn2High), x));
  // On [-ln(2)/2, ln(2)/2].
  return times_power_of_two(polynomial(r, 1.0f, 0.9999997f, 0.49999145f, 0.16667642f, 0.041898496f, 8.29021e-3f), n);
}

/// The exponential of anything beyond this is zero or infinite.
inline constexpr float kExpLimit = 105.0f;

template <class V>
HWY_INLINE V exp(V x) {
  return exp_in_range(clamp(x, -kExpLimit, kExpLimit));
}

/// e^x for `x <= 0`, as in a softmax.
template <class V>
HWY_INLINE V exp_of_nonpositive(V x) {
  return exp_in_range(at_least(x, splat<V>(-kExpLimit)));
}

/// e^x - 1, without the cancellation near zero.
template <class V>
HWY_INLINE V expm1(V x) {
  const V near_zero = hn::Mul(x, polynomial(x, 1.0f, 0.49999997f, 0.16666543f, 0.0416672f, 8.366596e-3f, 1.38825e-3f));
  return hn::IfThenElse(hn::Lt(hn::Abs(x), splat<V>(0.347f)), near_zero, hn::Sub(exp(x), splat<V>(1)));
}

template <class V>
HWY_INLINE V log(V x) {
  using Limits = std::numeric_limits<float>;
  const hn::DFromV<V> d;
  const hn::RebindToSigned<decltype(d)> di;
  const auto denormal = hn::Lt(x, splat<V>(Limits::min()));
  const auto bits = hn::BitCast(di, hn::IfThenElse(denormal, hn::Mul(x, splat<V>(0x1p24f)), x));

  // x = (1 + f) * 2^n, with 1 + f in [sqrt(1/2), sqrt(2)).
  const auto exponent = hn::ShiftRight<23>(hn::Sub(bits, hn::BitCast(di, splat<V>(0.70710678f))));
  const V f = hn::Sub(hn::BitCast(d, hn::Sub(bits, hn::ShiftLeft<23>(exponent))), splat<V>(1));
  const V n = hn::Sub(hn::ConvertTo(d, exponent), hn::IfThenElseZero(denormal, splat<V>(24)));
  const V curve = polynomial(f, -0.49999988f, 0.33333325f, -0.25001583f, 0.20001975f, -0.16609082f, 0.14181814f,
                             -0.13242985f, 0.12904494f, -0.07621856f);
  const V small_terms = hn::Add(f, hn::MulAdd(hn::Mul(f, f), curve, hn::Mul(n, splat<V>(kLn2Low))));
  const V finite = hn::MulAdd(n, splat<V>(kLn2High), small_terms);

  const V positive = hn::IfThenElse(hn::Eq(x, splat<V>(Limits::infinity())), x, finite);
  const V other = hn::IfThenElse(hn::Eq(x, hn::Zero(d)), splat<V>(-Limits::infinity()), splat<V>(Limits::quiet_NaN()));
  return hn::IfThenElse(hn::Gt(x, hn::Zero(d)), positive, other);
}

/// ln(1 + x), without losing a small `x` in the sum.
template <class V>
HWY_INLINE V log1p(V x) {
  const V sum = hn::Add(x, splat<V>(1));
  const V rounded_away = hn::Sub(x, hn::Sub(sum, splat<V>(1)));
  return hn::Add(log(sum), hn::IfThenElseZero(hn::Lt(hn::Abs(x), splat<V>(1)), hn::Div(rounded_away, sum)));
}

/// ln(1 + e^x).
template <class V>
HWY_INLINE V softplus(V x) {
  return hn::Add(at_least(x, splat<V>(0)), log1p(exp_of_nonpositive(hn::Neg(hn::Abs(x)))));
}

/// `factor * sigmoid(x)`, for the price of the sigmoid.
template <class V>
HWY_INLINE V times_sigmoid(V factor, V x) {
  // The rounding of this product costs digits only where the sigmoid is far below 1e-7.
  const V exponent = hn::Mul(x, splat<V>(-std::numbers::log2e_v<float>));
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  if constexpr (sizeof(V) == 64) {
    // The scaling rounds its exponent down by itself, and takes any. The polynomial is on [0, 1].
    const V fraction{_mm512_maskz_reduce_ps(0xffff, exponent.raw, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC)};
    const V power = polynomial(fraction, 1.0f, 0.6931513f, 0.24016444f, 0.055799916f, 9.017028e-3f, 1.867131e-3f);
    return hn::Div(factor, hn::Add(times_power_of_two(power, exponent), splat<V>(1)));
  }
#endif
  return hn::Div(factor, hn::Add(exp2_in_range(clamp(exponent, -64, 128)), splat<V>(1)));
}

template <class V>
HWY_INLINE V sigmoid(V x) {
  return times_sigmoid(splat<V>(1), x);
}

template <class V>
HWY_INLINE V silu(V x) {
  return times_sigmoid(x, x);
}

template <class V>
HWY_INLINE V tanh(V x) {
  const V size = hn::Abs(x);
  // On [0, 0.625].
  const V ratio = polynomial(hn::Mul(x, x), 1.0f, -0.3333328f, 0.13331442f, -0.053739715f, 0.020639088f, -5.704987e-3f);
  const V growth = exp2_in_range(at_most(hn::Mul(size, splat<V>(2 * std::numbers::log2e_v<float>)), splat<V>(64)));
  const V far = hn::Sub(splat<V>(1), hn::Div(splat<V>(2), hn::Add(growth, splat<V>(1))));
  return hn::IfThenElse(hn::Lt(size, splat<V>(0.625f)), hn::Mul(x, ratio), hn::CopySignToAbs(far, x));
}

/// The chance that a standard normal variable exceeds `x >= 0`.
template <class V>
HWY_INLINE V normal_tail(V x) {
  // Its logarithm on [0, 6]. Beyond, the polynomial keeps falling, so that the result reaches zero.
  const V t = at_most(x, splat<V>(12));
  const V square = hn::Mul(t, t);
  // Two short chains finish sooner than one long one.
  const V even = polynomial(square, -1.0f, -0.45917922f, 7.241085e-3f, -1.182394e-4f, -1.4877155e-6f);
  const V odd = polynomial(square, -1.1511077f, -0.052603032f, -2.880762e-4f, 2.4099452e-5f);
  return exp2_in_range(hn::MulAdd(odd, t, even));
}

template <class V>
HWY_INLINE V erf(V x) {
  const V size = hn::Abs(x);
  // On [0, 0.75].
  const V ratio =
      polynomial(hn::Mul(x, x), 1.1283791f, -0.3761262f, 0.11283377f, -0.026834626f, 5.1143486e-3f, -6.7495333e-4f);
  const V tail = normal_tail(hn::Mul(size, splat<V>(std::numbers::sqrt2_v<float>)));
  const V far = hn::NegMulAdd(tail, splat<V>(2), splat<V>(1));
  return hn::IfThenElse(hn::Lt(size, splat<V>(0.75f)), hn::Mul(x, ratio), hn::CopySignToAbs(far, x));
}

/// `x / 2 * (1 + erf(x / sqrt(2)))`.
template <class V>
HWY_INLINE V gelu(V x) {
  const V tail = normal_tail(hn::Abs(x));
  return hn::Mul(x, hn::IfThenElse(hn::Lt(x, splat<V>(0)), tail, hn::Sub(splat<V>(1), tail)));
}

/// `x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3)))`.
template <class V>
HWY_INLINE V gelu_tanh(V x) {
  constexpr float kSlope = 1.59576912f;  // 2 * sqrt(2 / pi), since 1 + tanh(u) = 2 * sigmoid(2 * u).
  return times_sigmoid(x, hn::Mul(x, polynomial(hn::Mul(x, x), kSlope, kSlope * 0.044715f)));
}

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
