#include "kernels/interpolate.hpp"

#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/interpolate.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {

void interpolate_elements(const TapTable<float>& shared, const float* x, float* y) {
  const TapTable<float> table = shared;
  const hn::RebindToSigned<Floats> integers;
  for_each_vector(table.points, [&](int64_t i, auto lanes) HWY_ATTR {
    Vector sum = zeros();
    for (int64_t entry = i; entry < table.taps * table.points; entry += table.points) {
      const auto positions =
          hn::BitCast(integers, load(reinterpret_cast<const float*>(table.positions + entry), lanes));
      const auto outside = hn::Lt(positions, hn::Zero(integers));
      const Vector values = hn::GatherIndex(kFloatTag, x, hn::IfThenZeroElse(outside, positions));
      sum = hn::MulAdd(hn::IfThenZeroElse(hn::RebindMask(kFloatTag, outside), values),
                       load(table.weights + entry, lanes), sum);
    }
    store(sum, y + i, lanes);
  });
}

/// Sums the taps of one point over `kCount` vectors, so that each position and weight is fetched once for them all.
template <int kCount, class Lanes>
HWY_INLINE void interpolate_vectors(const TapTable<float>& table, int64_t point, int64_t length, const float* x,
                                    float* y, Lanes lanes) {
  Vector sums[kCount];
  TINFER_UNROLL for (int i = 0; i < kCount; ++i) sums[i] = zeros();
  for (int64_t entry = point; entry < table.taps * table.points; entry += table.points) {
    if (table.positions[entry] == kOutside) continue;
    const float* block = x + table.positions[entry] * length;
    const Vector weight = broadcast(table.weights[entry]);
    TINFER_UNROLL for (int i = 0; i < kCount; ++i) sums[i] =
        hn::MulAdd(load(block + i * kLanes, lanes), weight, sums[i]);
  }
  TINFER_UNROLL for (int i = 0; i < kCount; ++i) store(sums[i], y + i * kLanes, lanes);
}

void interpolate_blocks(const TapTable<float>& shared, int64_t begin, int64_t end, int64_t length, const float* x,
                        float* y) {
  const TapTable<float> table = shared;
  for (int64_t point = begin; point < end; ++point) {
    float* block = y + point * length;
    int64_t done = 0;
    for (; done + 4 * kLanes <= length; done += 4 * kLanes) {
      interpolate_vectors<4>(table, point, length, x + done, block + done, AllLanes());
    }
    for_each_vector(length - done, [&](int64_t i, auto lanes) HWY_ATTR {
      interpolate_vectors<1>(table, point, length, x + done + i, block + done + i, lanes);
    });
  }
}

void stretch_elements(const float* x, const int32_t* positions, int64_t count, float* y) {
  const hn::RebindToSigned<Floats> integers;
  const int64_t length = int64_t{positions[count - 1]} + 1;
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const int32_t first = positions[i];
    const auto lanes = hn::Sub(hn::LoadU(integers, positions + i), hn::Set(integers, first));
    // A masked load is slow when it misses the cache, so it is kept for the end of the row.
    const Vector values = first + kLanes <= length ? load(x + first) : load(x + first, length - first);
    __builtin_prefetch(x + first + 32 * kLanes);
    store(hn::TableLookupLanes(values, hn::IndicesFromVec(kFloatTag, lanes)), y + i);
  }
  for (; i < count; ++i) std::memcpy(y + i, x + positions[i], sizeof(float));
}

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tinfer::kernels {

void interpolate_elements(const TapTable<float>& table, const float* x, float* y) {
  TINFER_DISPATCH(interpolate_elements)(table, x, y);
}

void interpolate_elements(const TapTable<double>& table, const double* x, double* y) {
  interpolate_blocks(table, 0, table.points, 1, x, y);
}

void interpolate_blocks(const TapTable<float>& table, int64_t begin, int64_t end, int64_t length, const float* x,
                        float* y) {
  TINFER_DISPATCH(interpolate_blocks)(table, begin, end, length, x, y);
}

void interpolate_blocks(const TapTable<double>& table, int64_t begin, int64_t end, int64_t length, const double* x,
                        double* y) {
  for (int64_t point = begin; point < end; ++point) {
    double* sums = y + point * length;
    std::fill_n(sums, length, 0.0);
    for (int64_t entry = point; entry < table.taps * table.points; entry += table.points) {
      if (table.positions[entry] == kOutside) continue;
      const double* block = x + table.positions[entry] * length;
      for (int64_t i = 0; i < length; ++i) sums[i] += table.weights[entry] * block[i];
    }
  }
}

void stretch_elements(const float* x, const int32_t* positions, int64_t count, float* y) {
  TINFER_DISPATCH(stretch_elements)(x, positions, count, y);
}

}  // namespace tinfer::kernels
#endif
