// One line of a window over a tile of neighbouring pixels, which share each load of the input.
#if defined(TINFER_KERNELS_SLIDING_LINE_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef TINFER_KERNELS_SLIDING_LINE_INL_HPP
#undef TINFER_KERNELS_SLIDING_LINE_INL_HPP
#else
#define TINFER_KERNELS_SLIDING_LINE_INL_HPP
#endif

#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {

/// Adds the line to the sums of one vector of channels. `read(x)` is the input `x` pixels after the tile's first tap.
template <int kKernel, int kStride, int kTile, class Read>
HWY_INLINE void add_sliding_line(const Read& read, const float* weights, int64_t tap_stride, Vector (&sums)[kTile]) {
  Vector taps[kKernel];
  TINFER_UNROLL
  for (int tap = 0; tap < kKernel; ++tap) taps[tap] = load(weights + tap * tap_stride);
  TINFER_UNROLL
  for (int x = 0; x < (kTile - 1) * kStride + kKernel; ++x) {
    const Vector value = read(x);
    TINFER_UNROLL
    for (int pixel = 0; pixel < kTile; ++pixel) {
      const int tap = x - pixel * kStride;
      if (tap >= 0 && tap < kKernel) sums[pixel] = hn::MulAdd(value, taps[tap], sums[pixel]);
    }
  }
}

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
