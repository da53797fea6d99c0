#include "kernels/find.hpp"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/find.cpp"
#include <hwy/foreach_target.h>  // Before any -inl.hpp header.

#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {
namespace {

HWY_INLINE hn::Mask<Floats> matching_lanes(Vector values, Vector wanted) {
  return hn::Or(hn::Eq(values, wanted), hn::IsNaN(values));
}

HWY_INLINE int64_t find_in_row(const float* x, int64_t count, float wanted, bool last) {
  if (last) {
    while (x[count - 1] != wanted && !std::isnan(x[count - 1])) --count;
    return count - 1;
  }
  for (int64_t at = 0;; at += kLanes) {
    // The zeros after a row's end may match, but only after the element that does.
    const Vector values = count - at >= kLanes ? load(x + at) : load(x + at, count - at);
    const int64_t lane = hn::FindFirstTrue(kFloatTag, matching_lanes(values, broadcast(wanted)));
    if (lane >= 0) return at + lane;
  }
}

}  // namespace

void find_floats(const float* x, int64_t rows, int64_t stride, const float* wanted, int64_t columns, bool last,
                 int64_t* y) {
  if (stride == 1) {
    *y = find_in_row(x, rows, *wanted, last);
    return;
  }
  constexpr int64_t kStrip = 256;
  float found[kStrip];
  for (int64_t first = 0; first < columns; first += kStrip) {
    const int64_t width = std::min(kStrip, columns - first);
    std::fill_n(found, kStrip, 0.0f);
    // The wanted end comes last, and so overwrites the other matches.
    for (int64_t step = 0; step < rows; ++step) {
      const int64_t row = last ? step : rows - 1 - step;
      const Vector index = broadcast(static_cast<float>(row));
      for_each_vector(width, [&](int64_t i, auto lanes) HWY_ATTR {
        const auto hit = matching_lanes(load(x + row * stride + first + i, lanes), load(wanted + first + i, lanes));
        store(hn::IfThenElse(hit, index, load(found + i)), found + i);
      });
    }
    std::copy_n(found, width, y + first);
  }
}

bool all_finite(const float* x, int64_t columns, int64_t rows, int64_t stride) {
  // A number less itself is zero, which has no bit set, unless it is not finite.
  Vector bits = zeros();
  for (int64_t row = 0; row < rows; ++row) {
    for_each_vector(columns, [&](int64_t i, auto lanes) HWY_ATTR {
      const Vector values = load(x + row * stride + i, lanes);
      bits = hn::Or(bits, hn::Sub(values, values));
    });
  }
  return hn::AllFalse(kFloatTag, hn::IsNaN(bits));
}

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tinfer::kernels {

void find_values(const float* x, int64_t rows, int64_t stride, const float* wanted, int64_t columns, bool last,
                 int64_t* y) {
  constexpr int64_t kMostRowsCountedInFloats = 1 << 24;
  if (rows > kMostRowsCountedInFloats) return find_values<float>(x, rows, stride, wanted, columns, last, y);
  TINFER_DISPATCH(find_floats)(x, rows, stride, wanted, columns, last, y);
}

bool all_finite(const float* x, int64_t columns, int64_t rows, int64_t stride) {
  return TINFER_DISPATCH(all_finite)(x, columns, rows, stride);
}

}  // namespace tinfer::kernels
#endif
