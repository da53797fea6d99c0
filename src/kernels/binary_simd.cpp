#include <algorithm>
#include <optional>

#include "core/strided.hpp"
#include "kernels/binary.hpp"
#include "kernels/binary_range.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/binary_simd.cpp"
#include <hwy/foreach_target.h>  // Before any -inl.hpp header.

#include "kernels/math-inl.hpp"
#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kLongestShortRow = 8;

/// The operand that is one short row, such as the means of three colours, if the other has all the rows.
std::optional<int> find_short_row(const StridedWalk& walk) {
  const int64_t length = walk.shape().rank() == 2 ? walk.shape()[1] : 0;
  if (length == 0 || length > kLongestShortRow || walk.inner_stride(0) != 1 || walk.inner_stride(1) != 1) {
    return std::nullopt;
  }
  for (const int side : {0, 1}) {
    if (walk.stride(side, 0) == 0 && walk.stride(1 - side, 0) == length) return side;
  }
  return std::nullopt;
}

template <class Function>
void combine_runs(const StridedWalk& walk, int64_t begin, int64_t end, ArrayPart a, ArrayPart b, float* y, Function f) {
  const auto combine_pairs = [=](const float* left, const float* right, float* out, int64_t count) HWY_ATTR {
    for_each_vector(count, [=](int64_t i, auto lanes)
                               HWY_ATTR { store(f(load(left + i, lanes), load(right + i, lanes)), out + i, lanes); });
  };
  if (const auto side = find_short_row(walk)) {
    // Repeated, the row fills whole vectors.
    const int64_t length = walk.shape()[1];
    const int64_t period = std::min(length * kLanes, end - begin);
    float repeated[kLongestShortRow * kLanes];
    for (int64_t i = 0; i < period; ++i) {
      repeated[i] = i < length ? *(side == 0 ? a : b).at((begin + i) % length) : repeated[i - length];
    }
    for (int64_t start = begin; start < end; start += period, y += period) {
      combine_pairs(side == 0 ? repeated : a.at(start), side == 1 ? repeated : b.at(start), y,
                    std::min(period, end - start));
    }
    return;
  }
  const bool a_repeats = walk.inner_stride(0) == 0;
  const bool b_repeats = walk.inner_stride(1) == 0;
  walk.for_each_run(begin, end, [=](const StridedWalk::Run& run) HWY_ATTR {
    const float* left = a.at(run.offsets[0]);
    const float* right = b.at(run.offsets[1]);
    float* out = y + (run.position - begin);
    if (b_repeats) {
      map_vectors(left, out, run.count, [=, value = *right](Vector v) HWY_ATTR { return f(v, broadcast(value)); });
    } else if (a_repeats) {
      map_vectors(right, out, run.count, [=, value = *left](Vector v) HWY_ATTR { return f(broadcast(value), v); });
    } else {
      combine_pairs(left, right, out, run.count);
    }
  });
}

}  // namespace

void combine(BinaryFunction function, const StridedWalk& walk, int64_t begin, int64_t end, ArrayPart a, ArrayPart b,
             float* y) {
  using V = Vector;
  const auto map = [&](auto f) HWY_ATTR { combine_runs(walk, begin, end, a, b, y, f); };
  // clang-format off
  switch (function) {
    case BinaryFunction::add: return map([](V u, V v) HWY_ATTR { return u + v; });
    case BinaryFunction::sub: return map([](V u, V v) HWY_ATTR { return u - v; });
    case BinaryFunction::mul: return map([](V u, V v) HWY_ATTR { return u * v; });
    case BinaryFunction::div: return map([](V u, V v) HWY_ATTR { return u / v; });
    case BinaryFunction::min: return map([](V u, V v) HWY_ATTR { return minimum(u, v); });
    case BinaryFunction::max: return map([](V u, V v) HWY_ATTR { return maximum(u, v); });
    default:                  return map([](V u, V v) HWY_ATTR { return hn::IfThenElse(u < zeros(), u * v, u); });
  }
  // clang-format on
}

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tinfer::kernels {

void binary_range(BinaryFunction function, const StridedWalk& walk, int64_t begin, int64_t end, ArrayPart a,
                  ArrayPart b, float* y) {
  TINFER_DISPATCH(combine)(function, walk, begin, end, a, b, y);
}

void binary_simd(ThreadPool& pool, BinaryFunction function, const Tensor& a, const Tensor& b, Tensor& y) {
  const StridedWalk walk(y.shape(), {broadcast_strides(a.shape(), y.shape()), broadcast_strides(b.shape(), y.shape())});
  pool.for_ranges(y.size(), 1, [&](int64_t begin, int64_t end, Scratch&) {
    binary_range(function, walk, begin, end, {a.data<float>()}, {b.data<float>()}, y.data<float>() + begin);
  });
}

}  // namespace tinfer::kernels
#endif
