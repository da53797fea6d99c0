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

template <class Function>
void combine_runs(const StridedWalk& walk, int64_t begin, int64_t end, ArrayPart a, ArrayPart b, float* y, Function f) {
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
      for_each_vector(run.count, [=](int64_t i, auto lanes) HWY_ATTR {
        store(f(load(left + i, lanes), load(right + i, lanes)), out + i, lanes);
      });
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
