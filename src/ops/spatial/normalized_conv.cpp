#include "ops/spatial/normalized_conv.hpp"

#include "kernels/normalized_convolution.hpp"

namespace tinfer {

void NormalizedConv::rules(Rules& r) const {
  const Term y = r.output();
  const Geometry& geometry = averaged_ ? *averaged_ : conv_.geometry;
  for (const Term& term : {y, r.input(kAffine)}) r.equal(term.dtype, DType::float32);
  r.equal(r.input(kAffine).shape, {3, conv_.filter.inputs});
  conv_.state_parameters(r, r.input(PackedConv::kWeights), r.input(PackedConv::kBias));
  r.alike(r.input(PackedConv::kResidual), y);
  r.equal(geometry.channels(y), conv_.filter.outputs);
  Dim channels = 0;
  for (int index = kFirstPart; index < r.input_count(); ++index) {
    const Term part = r.input(index);
    r.equal(part.dtype, DType::float32);
    geometry.relate(r, part, {geometry.kernel.begin(), geometry.kernel.end()}, y);
    channels = channels + geometry.channels(part);
  }
  r.equal(channels, conv_.filter.inputs);
}

void NormalizedConv::eval(Context& c) const {
  Scratch& scratch = c.pool().scratch();
  const Scratch::Frame frame(scratch);
  const size_t count = c.input_count() - kFirstPart;
  const std::span parts(scratch.take<kernels::Pixels<const float>>(count), count);
  for (size_t index = 0; index < count; ++index) parts[index] = pixels_of(c.input(kFirstPart + index));

  const auto window = kernels::Window::pointwise(c.output().size() / conv_.filter.outputs);
  kernels::Convolution conv = conv_.on(window, c, PackedConv::kWeights, PackedConv::kBias);
  conv.output = pixels_of(c.output());
  if (c.has_input(PackedConv::kResidual)) conv.residual = pixels_of(c.input(PackedConv::kResidual));
  kernels::Window averaged;
  if (averaged_) averaged = averaged_->window(c.input(kFirstPart).shape(), averaged_->kernel, c.output().shape());
  const float* affine = c.input(kAffine).data<float>();
  const int64_t channels = conv_.filter.inputs;
  kernels::convolve_normalized(conv,
                               {.parts = parts,
                                .centre = affine,
                                .scale = affine + channels,
                                .shift = affine + 2 * channels,
                                .activation = activation_,
                                .averaged = averaged_ ? &averaged : nullptr},
                               c.pool());
}

}  // namespace tinfer
