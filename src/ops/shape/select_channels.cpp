#include "ops/shape/select_channels.hpp"

#include <algorithm>

#include "kernels/code_images.hpp"
#include "ops/quantized/codes.hpp"
#include "ops/spatial/conv.hpp"

namespace tinfer {
namespace {

template <class T>
std::span<const kernels::Pixels<const T>> input_images(Context& c) {
  const std::span images(c.pool().scratch().take<kernels::Pixels<const T>>(c.input_count()), c.input_count());
  for (int index = 0; index < c.input_count(); ++index) {
    images[index] = {.data = reinterpret_cast<const T*>(c.input(index).raw()), .stride = c.input(index).shape()[-1]};
  }
  return images;
}

}  // namespace

void SelectChannels::rules(Rules& r) const {
  const Term y = r.output();
  r.one_of(y.dtype, kTunedImageTypes | kByteCodes);
  Ints needed(r.input_count());
  for (const auto& [image, channel] : sources_) needed[image] = std::max(needed[image], channel + 1);
  for (int index = 0; index < r.input_count(); ++index) {
    const Term x = r.input(index);
    r.equal(y.dtype, x.dtype);
    r.given(x.shape, [&](Dims shape) {
      r.at_most(needed[index], shape.back());
      shape.back() = std::ssize(sources_);
      r.equal(y.shape, shape);
    });
  }
}

void SelectChannels::compute(Context& c) const {
  const Scratch::Frame frame(c.pool().scratch());
  Tensor& y = c.output();
  const int64_t pixels = y.size() / std::ssize(sources_);
  if (kByteCodes.contains(y.dtype())) {
    return kernels::select_code_channels(input_images<uint8_t>(c), sources_, pixels, codes_of(y), c.pool());
  }
  kernels::select_channels(input_images<float>(c), sources_, pixels, y.data<float>(), c.pool());
}

}  // namespace tinfer
