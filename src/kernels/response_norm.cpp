#include "kernels/response_norm.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/response_norm.cpp"
#include <hwy/foreach_target.h>

#include "kernels/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {

void normalize_response(ResponseNorm norm, const float* x, const float* near, int64_t planes, int64_t area, float* y) {
  for_each_vector(area, [&](int64_t i, auto lanes) HWY_ATTR {
    Vector energy = zeros();
    for (int64_t plane = 0; plane < planes; ++plane) {
      const Vector value = load(near + plane * area + i, lanes);
      energy = hn::MulAdd(value, value, energy);
    }
    const Vector base = polynomial(energy, norm.bias, norm.scale);
    store(load(x + i, lanes) * exp(log(base) * broadcast(-norm.power)), y + i, lanes);
  });
}

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tinfer::kernels {

void normalize_response(const ResponseNorm& norm, const float* x, const float* near, int64_t planes, int64_t area,
                        float* y) {
  TINFER_DISPATCH(normalize_response)(norm, x, near, planes, area, y);
}

}  // namespace tinfer::kernels
#endif
