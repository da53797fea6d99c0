#include "kernels/activation.hpp"

#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/activation.cpp"
#include <hwy/foreach_target.h>  // Before any -inl.hpp header.

#include "kernels/activation-inl.hpp"
#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tinfer::kernels::HWY_NAMESPACE {

void activate(const Activation& activation, const float* x, float* y, int64_t rows, int64_t columns, int64_t stride) {
  with_activation(activation, [=](auto f) HWY_ATTR {
    for (int64_t row = 0; row < rows; ++row) {
      map_vectors(x + row * stride, y + row * stride, columns, f);
    }
  });
}

}  // namespace tinfer::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tinfer::kernels {

std::string_view to_string(const Activation& activation) {
  constexpr std::array kNames{"none",    "clip", "leaky_relu", "hard_sigmoid", "hard_swish",
                              "sigmoid", "silu", "tanh",       "gelu",         "gelu_tanh"};
  return activation == Activation::relu() ? "relu" : kNames[static_cast<size_t>(activation.kind)];
}

void activate(const Activation& activation, const float* x, float* y, int64_t count) {
  if (activation.is_none() && x == y) return;
  TINFER_DISPATCH(activate)(activation, x, y, 1, count, 0);
}

void activate_rows(const Activation& activation, float* y, int64_t rows, int64_t columns, int64_t stride) {
  if (activation.is_none()) return;
  if (stride == columns) return activate(activation, y, y, rows * columns);
  TINFER_DISPATCH(activate)(activation, y, y, rows, columns, stride);
}

}  // namespace tinfer::kernels
#endif
