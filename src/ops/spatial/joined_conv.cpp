#include "ops/spatial/joined_conv.hpp"

#include "core/error.hpp"
#include "kernels/copy.hpp"

namespace tinfer {
namespace {

/// The rule that `part`, if it is present, has the pixels of `whole` and so many channels.
void state_part_of(Rules& r, Term part, Term whole, int64_t channels) {
  r.given(whole.shape, [&](Dims shape) {
    shape.back() = channels;
    r.equal(part.shape, shape);
  });
}

void copy_part(const Tensor& x, int64_t first, Tensor& y, ThreadPool& pool) {
  kernels::copy(x.shape(), x, kernels::Placement::dense(x.shape()), y,
                kernels::Placement::dense(y.shape()).moved(y.rank() - 1, first), pool);
}

}  // namespace

std::string JoinedConv::details() const {
  Strings descriptions;
  for (const Part& part : parts_) descriptions.push_back(part.conv ? part.conv->details() : "copy");
  return join(descriptions, "; ");
}

void JoinedConv::rules(Rules& r) const {
  const Term y = r.output();
  r.one_of(y.dtype, kTunedImageTypes);
  for (int start = 0; const Part& part : parts_) {
    const Term x = r.input(start + PackedConv::kX);
    const Term residual = r.input(start + PackedConv::kResidual);
    for (const Term& image : {x, residual}) r.equal(image.dtype, y.dtype);
    if (const auto& conv = part.conv) {
      const Geometry& geometry = conv->geometry;
      geometry.relate(r, part.source ? y : x, {geometry.kernel.begin(), geometry.kernel.end()}, y);
      if (!part.source) r.equal(x.shape[geometry.reads_planes ? 1 : -1], conv->filter.input_channels());
      conv->state_parameters(r, r.input(start + PackedConv::kWeights), r.input(start + PackedConv::kBias));
      r.equal(y.shape[-1], parts_.back().first + parts_.back().channels);
    }
    start += kInputsPerPart;
  }
  for (int start = 0; const Part& part : parts_) {
    state_part_of(r, r.input(start + (part.conv ? PackedConv::kResidual : PackedConv::kX)), y, part.channels);
    start += kInputsPerPart;
  }
}

Dim JoinedConv::flops(const Facts&, const Facts& outputs) const {
  int64_t per_pixel = 0;
  for (const Part& part : parts_) per_pixel += part.conv ? 2 * part.channels * part.conv->filter.depth() : 0;
  return product(std::span(*outputs[0].shape).first(outputs[0].rank() - 1)) * per_pixel;
}

void JoinedConv::compute(Context& c) const {
  Tensor& y = c.output();
  for (int index = 0; index < std::ssize(parts_); ++index) {
    const Part& part = parts_[index];
    const int start = index * kInputsPerPart;
    const Tensor& x = part.source ? y : c.input(start + PackedConv::kX);
    if (!part.conv) {
      copy_part(x, part.first, y, c.pool());
      continue;
    }
    const Geometry& geometry = part.conv->geometry;
    const kernels::Window window = geometry.window(x.shape(), geometry.kernel, y.shape());
    kernels::Convolution conv = part.conv->on(window, c, start + PackedConv::kWeights, start + PackedConv::kBias);
    conv.input = pixels_of(x);
    conv.input.data += part.source.value_or(0);
    conv.output = pixels_of(y);
    conv.output.data += part.first;
    if (c.has_input(start + PackedConv::kResidual)) conv.residual = pixels_of(c.input(start + PackedConv::kResidual));
    kernels::convolve(conv, c.pool());
  }
}

}  // namespace tinfer
