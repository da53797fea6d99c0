#include "ops/quantized/linear_quantization.hpp"

#include "ops/quantized/codes.hpp"

namespace tinfer {

void CodeScale::quantize(const float* x, int64_t count, uint8_t* codes) const {
  const auto offset = static_cast<float>(zero);
  kernels::quantize(x, count, {.scales = &scale, .zeros = &offset, .varies = false}, code_range(dtype), codes);
}

void CodeScale::dequantize(const uint8_t* codes, int64_t count, float* y) const {
  const auto offset = static_cast<float>(zero);
  kernels::dequantize(codes, count, {.scales = &scale, .zeros = &offset, .varies = false}, code_range(dtype), y);
}

}  // namespace tinfer
