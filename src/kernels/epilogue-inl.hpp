// The activation of a small tile of sums that are still in registers.
#if defined(TINFER_KERNELS_EPILOGUE_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef TINFER_KERNELS_EPILOGUE_INL_HPP
#undef TINFER_KERNELS_EPILOGUE_INL_HPP
#else
#define TINFER_KERNELS_EPILOGUE_INL_HPP
#endif

#include "kernels/activation-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {

template <Activation::Kind kKind, int kCount>
HWY_INLINE void activate_tile_by(const Activation& activation, Vector (&tile)[kCount]) {
  const VectorActivation<kKind> function{activation.alpha, activation.beta};
  TINFER_UNROLL
  for (Vector& sum : tile) sum = function(sum);
}

/// Only the kinds that are common after a convolution are compiled into the caller.
template <int kCount>
HWY_INLINE void activate_tile(const Activation& activation, Vector (&tile)[kCount]) {
  using Kind = Activation::Kind;
  if (activation.kind == Kind::clip) return activate_tile_by<Kind::clip>(activation, tile);
  if (activation.kind == Kind::hard_swish) return activate_tile_by<Kind::hard_swish>(activation, tile);
  if (activation.kind == Kind::silu) return activate_tile_by<Kind::silu>(activation, tile);
  if (activation.is_none()) [[likely]] {
    return;
  }
  alignas(Vector) float values[kCount * kLanes];
  TINFER_UNROLL
  for (int i = 0; i < kCount; ++i) store(tile[i], values + i * kLanes);
  kernels::activate(activation, values, values, kCount * kLanes);
  TINFER_UNROLL
  for (int i = 0; i < kCount; ++i) tile[i] = load(values + i * kLanes);
}

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
