// A tile of 6x6 inputs and a 3x3 filter are each evaluated at 6x6 points, multiplied point by point (one GEMM over the
// channels for each point), and interpolated to 4x4 outputs. The points on each axis are 0, ±1/√2, ±√2 and infinity,
// which lose fewer digits than the usual whole numbers.
#if defined(TINFER_KERNELS_WINOGRAD_TRANSFORMS_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef TINFER_KERNELS_WINOGRAD_TRANSFORMS_INL_HPP
#undef TINFER_KERNELS_WINOGRAD_TRANSFORMS_INL_HPP
#else
#define TINFER_KERNELS_WINOGRAD_TRANSFORMS_INL_HPP
#endif

#include <array>
#include <numbers>

#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {

inline constexpr int kTileOutputs = 4;
inline constexpr int kTileInputs = 6;
inline constexpr int kPoints = kTileInputs * kTileInputs;
inline constexpr float kFarPoint = std::numbers::sqrt2_v<float>;
inline constexpr float kNearPoint = kFarPoint / 2;

template <int kCount>
using Line = std::array<Vector, kCount>;

HWY_INLINE Vector plus_times(Vector a, float factor, Vector b) { return hn::MulAdd(broadcast(factor), b, a); }
HWY_INLINE void add_square(Vector& sum, Vector x) { sum = hn::MulAdd(x, x, sum); }

constexpr bool is_far(int coordinate) { return coordinate == 3 || coordinate == 4; }

/// The interpolation's divisors are applied here, where they are cheapest.
HWY_INLINE Line<6> transform_inputs(const Line<6>& d) {
  const Vector near_even = plus_times(d[4], -2, d[2]) * broadcast(-1.0F / 3);
  const Vector near_odd = plus_times(d[3], -2, d[1]);
  const Vector far_even = plus_times(d[4], -0.5F, d[2]) * broadcast(1.0F / 6);
  const Vector far_odd = plus_times(d[3], -0.5F, d[1]);
  return {plus_times(d[0] + d[4], -2.5F, d[2]),
          plus_times(near_even, -kNearPoint / 3, near_odd),
          plus_times(near_even, kNearPoint / 3, near_odd),
          plus_times(far_even, kFarPoint / 6, far_odd),
          plus_times(far_even, -kFarPoint / 6, far_odd),
          plus_times(d[1] + d[5], -2.5F, d[3])};
}

/// The values at the near points are doubled, which leaves a single constant to keep in a register.
HWY_INLINE Line<6> transform_weights(const Line<3>& g) {
  const Vector root = broadcast(kFarPoint);
  const Vector ends = g[0] + g[2];
  const Vector near = ends + g[0];
  const Vector far = ends + g[2];
  return {g[0],
          hn::MulAdd(root, g[1], near),
          hn::NegMulAdd(root, g[1], near),
          hn::MulAdd(root, g[1], far),
          hn::NegMulAdd(root, g[1], far),
          g[2]};
}

HWY_INLINE Line<4> transform_products(const Line<6>& m) {
  const Vector near_sum = m[1] + m[2];
  const Vector far_sum = m[3] + m[4];
  const Vector near = (m[1] - m[2]) * broadcast(kNearPoint);
  const Vector far = m[3] - m[4];
  return {m[0] + near_sum + far_sum, plus_times(near, kFarPoint, far), plus_times(far_sum + far_sum, 0.5F, near_sum),
          plus_times(plus_times(m[5], 0.5F, near), 2 * kFarPoint, far)};
}

/// Applies a transform of lines to the columns and then the rows of the square `read(row, column)`.
template <int kIn, int kOut, Line<kOut> (*kTransform)(const Line<kIn>&), class Read, class Write>
HWY_INLINE void transform_square(const Read& read, const Write& write) {
  Line<kOut> columns[kIn];
  Line<kIn> line;
  TINFER_UNROLL
  for (int x = 0; x < kIn; ++x) {
    TINFER_UNROLL
    for (int y = 0; y < kIn; ++y) line[y] = read(y * kIn + x);
    columns[x] = kTransform(line);
  }
  TINFER_UNROLL
  for (int y = 0; y < kOut; ++y) {
    TINFER_UNROLL
    for (int x = 0; x < kIn; ++x) line[x] = columns[x][y];
    const Line<kOut> row = kTransform(line);
    TINFER_UNROLL
    for (int x = 0; x < kOut; ++x) write(y * kOut + x, row[x]);
  }
}

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
