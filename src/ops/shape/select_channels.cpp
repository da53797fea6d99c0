#include "ops/shape/select_channels.hpp"

#include <algorithm>

#include "ops/spatial/conv.hpp"

namespace tinfer {

void SelectChannels::rules(Rules& r) const {
  const Term y = r.output();
  r.one_of(y.dtype, kTunedImageTypes);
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
  const std::span images(c.pool().scratch().take<kernels::Pixels<const float>>(c.input_count()), c.input_count());
  for (int index = 0; index < c.input_count(); ++index) images[index] = pixels_of(c.input(index));
  Tensor& y = c.output();
  kernels::select_channels(images, sources_, y.size() / std::ssize(sources_), y.data<float>(), c.pool());
}

}  // namespace tinfer
