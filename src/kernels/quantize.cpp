#include "kernels/quantize.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/quantize.cpp"
#include <hwy/foreach_target.h>

#include "kernels/integer-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {
namespace {

/// Calls `body(offset, lanes, scale, zero)` for each vector.
template <class Body>
HWY_INLINE void for_each_affine_vector(int64_t count, Affine affine, const Body& body) {
  if (affine.varies) {
    return for_each_vector(count, [=](int64_t i, auto lanes) TINFER_INLINE_LAMBDA {
      body(i, lanes, load(affine.scales + i, lanes), load(affine.zeros + i, lanes));
    });
  }
  const Vector scale = broadcast(*affine.scales);
  const Vector zero = broadcast(*affine.zeros);
  for_each_vector(count, [&](int64_t i, auto lanes) TINFER_INLINE_LAMBDA { body(i, lanes, scale, zero); });
}

}  // namespace

void quantize_codes(const float* x, int64_t count, Affine affine, CodeRange range, uint8_t* codes) {
  if (!affine.varies) {
    const Vector scale = broadcast(*affine.scales);
    return map_to_codes(x, count, *affine.zeros, range, codes,
                        [=](Vector v) TINFER_INLINE_LAMBDA { return v / scale; });
  }
  for_each_affine_vector(count, affine, [=](int64_t i, auto lanes, Vector scale, Vector zero) TINFER_INLINE_LAMBDA {
    store_codes(load(x + i, lanes) / scale, zero, range, codes + i, lanes);
  });
}

Extremes find_extremes(const float* x, int64_t count) {
  constexpr int kChains = 4;
  Vector low[kChains];
  Vector high[kChains];
  const auto take = [&](int chain, Vector value) TINFER_INLINE_LAMBDA {
    // The minimum and maximum of x86 give their second operand for NaN.
    if (HWY_TARGET > HWY_AVX2) value = hn::IfThenElseZero(value == value, value);
    low[chain] = hn::Min(value, low[chain]);
    high[chain] = hn::Max(value, high[chain]);
  };
  TINFER_UNROLL
  for (int chain = 0; chain < kChains; ++chain) low[chain] = high[chain] = zeros();
  for (; count >= kChains * kLanes; count -= kChains * kLanes, x += kChains * kLanes) {
    TINFER_UNROLL
    for (int chain = 0; chain < kChains; ++chain) take(chain, load(x + chain * kLanes));
  }
  for_each_vector(count, [&](int64_t i, auto lanes) TINFER_INLINE_LAMBDA { take(0, load(x + i, lanes)); });
  TINFER_UNROLL
  for (int chain = 1; chain < kChains; ++chain) {
    take(0, low[chain]);
    take(0, high[chain]);
  }
  return {.low = hn::GetLane(hn::MinOfLanes(kFloatTag, low[0])), .high = max_of_lanes(high[0])};
}

void dequantize_codes(const uint8_t* codes, int64_t count, Affine affine, CodeRange range, float* y) {
  for_each_affine_vector(count, affine, [=](int64_t i, auto lanes, Vector scale, Vector zero) TINFER_INLINE_LAMBDA {
    store((hn::ConvertTo(kFloatTag, load_codes(codes + i, range, lanes)) - zero) * scale, y + i, lanes);
  });
}

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tinfer::kernels {

Extremes find_extremes(const float* x, int64_t count) { return TINFER_DISPATCH(find_extremes)(x, count); }

void quantize(const float* x, int64_t count, Affine affine, CodeRange range, uint8_t* codes) {
  TINFER_DISPATCH(quantize_codes)(x, count, affine, range, codes);
}

void dequantize(const uint8_t* codes, int64_t count, Affine affine, CodeRange range, float* y) {
  TINFER_DISPATCH(dequantize_codes)(codes, count, affine, range, y);
}

}  // namespace tinfer::kernels
#endif
