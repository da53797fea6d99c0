// Functions of vectors to the precision of bfloat16. Like the instructions for that, they need AVX-512.
#if defined(TINFER_KERNELS_CURVES_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef TINFER_KERNELS_CURVES_INL_HPP
#undef TINFER_KERNELS_CURVES_INL_HPP
#else
#define TINFER_KERNELS_CURVES_INL_HPP
#endif

#include "kernels/curves.hpp"
#include "kernels/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {

#if HWY_TARGET <= HWY_AVX3

HWY_INLINE Vector follow_curve(const Curve& curve, Vector x) {
  constexpr int kLeastMagnitude = 0b1010;
  const Vector t{_mm512_maskz_range_ps(0xffff, x.raw, broadcast(curve.limit).raw, kLeastMagnitude)};
  const hn::RebindToUnsigned<Floats> tag;
  const auto piece = hn::ShiftRight<21>(hn::BitCast(tag, hn::MulAdd(t, broadcast(curve.scale), broadcast(1))));
  const auto coefficient = [&](int power) TINFER_INLINE_LAMBDA {
    return Vector{_mm512_maskz_permutexvar_ps(0xffff, piece.raw, load(curve.coefficients[power]).raw)};
  };
  return at_least(x, zeros()) + hn::MulAdd(hn::MulAdd(coefficient(2), t, coefficient(1)), t, coefficient(0));
}

/// e^x, to within 1e-4 of its size.
HWY_INLINE Vector rough_exp(Vector x) {
  // The scaling rounds its exponent down by itself, and takes any. The polynomial is on [0, 1].
  const Vector exponent = x * broadcast(std::numbers::log2e_v<float>);
  const Vector fraction{_mm512_maskz_reduce_ps(0xffff, exponent.raw, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC)};
  return times_power_of_two(polynomial(fraction, 1.0f, 0.69511664f, 0.22764485f, 0.07706704f), exponent);
}

#else

// Never reached.
HWY_INLINE Vector follow_curve(const Curve&, Vector) { __builtin_trap(); }
HWY_INLINE Vector rough_exp(Vector) { __builtin_trap(); }

#endif

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
