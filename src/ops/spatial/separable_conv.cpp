#include "ops/spatial/separable_conv.hpp"

#include <algorithm>
#include <limits>

#include "core/error.hpp"
#include "kernels/separable.hpp"

namespace tinfer {

std::vector<ValueId> SeparableConv::inputs_for(const std::array<const Node*, kStages>& nodes) {
  std::vector<ValueId> inputs{nodes[nodes[kExpand] ? kExpand : kDepthwise]->input(PackedConv::kX),
                              nodes[nodes[kProject] ? kProject : kDepthwise]->input(PackedConv::kResidual)};
  for (const Node* node : nodes) {
    for (const int input : {PackedConv::kWeights, PackedConv::kBias}) {
      inputs.push_back(node ? node->input(input) : kNoValue);
    }
  }
  return inputs;
}

std::string SeparableConv::details() const {
  return format("{}{}{}",
                stem()             ? "stem; "
                : stages_[kExpand] ? "expand; "
                                   : "",
                stages_[kDepthwise]->details(), stages_[kProject] ? "; project" : "");
}

void SeparableConv::rules(Rules& r) const {
  const Term x = r.input(0);
  const Term y = r.output();
  r.one_of(x.dtype, kTunedImageTypes);
  r.equal(y.dtype, x.dtype);
  r.alike(r.input(kResidual), y);
  const Geometry& geometry = stages_[kDepthwise]->geometry;
  if (stem()) {
    geometry.relate_through(r, x, *stem(), y);
  } else {
    geometry.relate(r, x, y);
  }
  r.equal(x.shape[stem() && stem()->reads_planes ? 1 : -1], stages_[first()]->filter.input_channels());
  r.equal(geometry.channels(y), stages_[last()]->filter.output_channels());
  for (int stage = first(); stage <= last(); ++stage) {
    stages_[stage]->state_parameters(r, r.input(weights_input(stage)), r.input(bias_input(stage)));
  }
  if (r.output_count() > 1) state_one_pixel_each(r, r.output(1), y);
}

Dim SeparableConv::flops(const Facts& inputs, const Facts& outputs) const {
  Dim total = 0;
  for (int stage = first(); stage <= last(); ++stage) {
    const Fact& image = stage == kExpand ? inputs[0] : outputs[0];
    const kernels::Filter& filter = stages_[stage]->filter;
    const Geometry* strided = stage == kExpand ? stem() : nullptr;
    Dim pixels = image.dim(2) * image.dim(strided && strided->reads_planes ? 3 : 1);
    if (strided) pixels = floor_div(pixels, Dim(strided->stride(0) * strided->stride(1)));
    total = total + image.dim(0) * pixels * (2 * filter.output_channels() * filter.depth());
  }
  return total;
}

void SeparableConv::compute(Context& c) const {
  const Tensor& x = c.input(0);
  Tensor& y = c.output();
  const Geometry& geometry = stages_[kDepthwise]->geometry;
  const Shape expanded = stem() ? stem()->output_shape(x.shape()) : x.shape();
  const kernels::Window window = geometry.window(expanded, geometry.kernel, y.shape());
  if (y.size() == 0) {
    std::fill_n(c.output(1).data<float>(), c.output(1).size(), std::numeric_limits<float>::quiet_NaN());
    return;
  }
  const kernels::Window before =
      stem() ? stem()->window(x.shape(), stem()->kernel, expanded) : kernels::Window::pointwise(window.input_pixels());
  const kernels::Window after = kernels::Window::pointwise(window.output_pixels());
  const auto convolution = [&](Stage stage, const kernels::Window& own) -> std::optional<kernels::Convolution> {
    if (!stages_[stage]) return std::nullopt;
    kernels::Convolution conv = stages_[stage]->on(own, c, weights_input(stage), bias_input(stage));
    if (stage == first()) conv.input = pixels_of(c.input(0));
    if (stage == last()) conv.output = pixels_of(y);
    if (stage == last() && c.has_input(kResidual)) conv.residual = pixels_of(c.input(kResidual));
    return conv;
  };
  kernels::convolve_separable({.expand = convolution(kExpand, before),
                               .depthwise = *convolution(kDepthwise, window),
                               .project = convolution(kProject, after),
                               .averages = c.has_output(1) ? c.output(1).data<float>() : nullptr},
                              c.pool());
}

}  // namespace tinfer
