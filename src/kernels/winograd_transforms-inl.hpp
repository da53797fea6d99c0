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
#include "kernels/winograd_tiling.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {

inline constexpr float kFarPoint = std::numbers::sqrt2_v<float>;
inline constexpr float kNearPoint = kFarPoint / 2;

template <int kCount>
using Line = std::array<Vector, kCount>;

HWY_INLINE Vector plus_times(Vector a, float factor, Vector b) { return hn::MulAdd(broadcast(factor), b, a); }
HWY_INLINE void add_square(Vector& sum, Vector x) { sum = hn::MulAdd(x, x, sum); }

/// Tells the output pixels of a tile that are only the remains of much larger products. Each is judged by its energy:
/// in each lane, the sum of squares of that lane's channels, before a bias that may be large in only some of them.
class CancellationCheck {
 public:
  HWY_INLINE CancellationCheck(Vector product_energy, bool has_bias)
      : least_in_lane_(product_energy * broadcast(1 / (kMaxCancellation * kMaxCancellation))),
        least_(broadcast(max_of_lanes(least_in_lane_) + (has_bias ? 0 : kLeastEnergy))) {}

  /// The second test is for when a channel on a far larger scale than the others passes the first for them all.
  HWY_INLINE bool passes(Vector energy) const {
    return !hn::AllTrue(kFloatTag, energy < least_) && 2 * hn::CountTrue(kFloatTag, energy < least_in_lane_) <= kLanes;
  }

 private:
  // How many times the products of a tile may exceed its smallest output pixel. Ordinary data gives about 13, and the
  // limit stands for an error of about 2e-5.
  static constexpr float kMaxCancellation = 128;
  // Sums of squares below this may have lost terms to underflow. Beside a bias, such outputs do not count.
  static constexpr float kLeastEnergy = 1e-30F;

  Vector least_in_lane_;
  Vector least_;
};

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

/// The points fall in two halves, which mirror each other.
inline constexpr int kHalves[2][3] = {{0, 1, 2}, {5, 3, 4}};

/// The weights at the points of one half, from the tap at its own end, the middle one times √2, and the other end's.
/// Those at the near points are doubled, which is what makes the halves alike.
HWY_INLINE Line<3> half_of_weights(Vector own, Vector middle, Vector other) {
  const Vector ends = own + other + own;
  return {own, ends + middle, ends - middle};
}

HWY_INLINE Line<6> transform_weights(Vector first, Vector middle, Vector last) {
  const Line<3> near = half_of_weights(first, middle, last);
  const Line<3> far = half_of_weights(last, middle, first);
  return {near[0], near[1], near[2], far[1], far[2], far[0]};
}

HWY_INLINE Line<4> transform_products(const Line<6>& m) {
  const Vector near_sum = m[1] + m[2];
  const Vector far_sum = m[3] + m[4];
  const Vector near = (m[1] - m[2]) * broadcast(kNearPoint);
  const Vector far = m[3] - m[4];
  return {m[0] + near_sum + far_sum, plus_times(near, kFarPoint, far), plus_times(far_sum + far_sum, 0.5F, near_sum),
          plus_times(plus_times(m[5], 0.5F, near), 2 * kFarPoint, far)};
}

/// Applies a transform of lines to the columns and then the rows of the square `read(index)`, or to its only row.
template <int kRank, int kOut, auto kTransform, int kIn = kTileInputs, class Read, class Write>
HWY_INLINE void transform_tile(const Read& read, const Write& write) {
  Line<kOut> columns[kIn];
  Line<kIn> line;
  TINFER_UNROLL
  for (int x = 0; x < kIn; ++x) {
    if constexpr (kRank == 1) {
      columns[x][0] = read(x);
    } else {
      TINFER_UNROLL
      for (int y = 0; y < kIn; ++y) line[y] = read(y * kIn + x);
      columns[x] = kTransform(line);
    }
  }
  TINFER_UNROLL
  for (int y = 0; y < (kRank == 1 ? 1 : kOut); ++y) {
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
