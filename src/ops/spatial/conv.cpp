#include "ops/spatial/conv.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "kernels/planar.hpp"
#include "kernels/plane_products.hpp"
#include "ops/families.hpp"

namespace tinfer {
namespace {

/// The definition: each tap of each input channel adds a multiple of the pixels under it to each output channel.
template <class T>
void convolve_plainly(const Conv& conv, const Tensor& x, const Tensor& w, const T* bias, Tensor& y, ThreadPool& pool) {
  const kernels::Window window = conv.geometry.window(x.shape(), w.shape().slice(2, w.rank()), y.shape());
  const ImageLayout in(conv.geometry.format, x.shape());
  const ImageLayout out(conv.geometry.format, y.shape());
  const int64_t inputs = in.channels / conv.groups;
  const int64_t outputs = out.channels / conv.groups;
  const int64_t taps = window.taps();

  for_each_window_block(window, pool, [&](const WindowBlock& block, Scratch& scratch) {
    const int64_t count = block.count;
    T* under_tap = scratch.take<T>(count);
    T* sums = scratch.take<T>(out.channels * count);
    std::fill_n(sums, out.channels * count, T{0});
    for (int64_t channel = 0; channel < in.channels; ++channel) {
      const T* plane = x.data<T>() + in.offset(block.image, channel);
      const int64_t first_output = channel / inputs * outputs;
      for (int64_t tap = 0; tap < taps; ++tap) {
        for (int64_t i = 0; i < count; ++i) {
          const int64_t source = block.sources[i * taps + tap];
          under_tap[i] = source == kernels::kPadding ? T{0} : plane[source * in.pixel_stride];
        }
        const T* weights = w.data<T>() + channel % inputs * taps + tap;
        for (int64_t output = first_output; output < first_output + outputs; ++output) {
          const T weight = weights[output * inputs * taps];
          for (int64_t i = 0; i < count; ++i) sums[output * count + i] += weight * under_tap[i];
        }
      }
    }
    for (int64_t output = 0; output < out.channels; ++output) {
      T* to = y.data<T>() + out.offset(block.image, output) + block.first * out.pixel_stride;
      for (int64_t i = 0; i < count; ++i)
        to[i * out.pixel_stride] = sums[output * count + i] + (bias ? bias[output] : 0);
    }
  });
}

std::string describe_convolution(const Geometry& geometry, int64_t groups) {
  const std::string window = to_string(geometry);
  return groups == 1 ? window : format("{}{}{} groups", window, window.empty() ? "" : ", ", groups);
}

}  // namespace

Conv::Conv(Geometry geometry, int64_t groups) : geometry(std::move(geometry)), groups(groups) {
  require(groups > 0, "the attribute 'group' is {}, expected a positive number", groups);
}

std::string Conv::details() const { return describe_convolution(geometry, groups); }

void Conv::rules(Rules& r) const {
  const auto [x, w, bias] = r.inputs<3>(2);
  relate(r, x, w, bias, r.output());
}

void Conv::relate(Rules& r, Term x, Term w, Term bias, Term y) const {
  r.one_of(x.dtype, kFloats);
  for (const Term& other : {w, bias, y}) r.equal(other.dtype, x.dtype);
  relate_shapes(r, x, w, bias, y);
}

void Conv::relate_shapes(Rules& r, Term x, Term w, Term bias, Term y) const {
  r.equal(x.rank, w.rank);
  r.equal(y.rank, w.rank);
  geometry.given_kernel(r, w, [&](const Dims& kernel) {
    geometry.relate(r, x, kernel, y);
    r.equal(bias.shape, {w.shape[0]});
    r.equal(geometry.channels(x), w.shape[1] * groups);
    r.equal(w.shape[1], floor_div(geometry.channels(x), Dim(groups)));
    r.equal(geometry.channels(y), w.shape[0]);
    expect_groups(r, w.shape[0], groups);
  });
}

Dim Conv::flops(const Facts& inputs, const Facts& outputs) const {
  return 2 * product(*outputs[0].shape) * product(std::span(*inputs[1].shape).subspan(1));
}

void Conv::compute(Context& c) const {
  dispatch_float(c.input(0).dtype(), [&]<class T>() {
    convolve_plainly(*this, c.input(0), c.input(1), c.optional_data<T>(2), c.output(), c.pool());
  });
}

void relate_packed_filter(Rules& r, const kernels::Filter& filter, int64_t packed_size) {
  const auto [w, scale] = r.inputs<2>(1);
  r.one_of(w.dtype, kTunedImageTypes);
  for (const Term& term : {scale, r.output()}) r.equal(term.dtype, DType::float32);
  r.given(w.shape, [&](const Dims& shape) { r.equal(product(shape), filter.output_channels() * filter.depth()); });
  r.equal(scale.shape, {filter.output_channels()});
  r.equal(r.output().shape, {packed_size});
}

void state_one_pixel_each(Rules& r, Term pixel, Term image) {
  r.equal(pixel.dtype, image.dtype);
  r.given(image.shape, [&](Dims shape) {
    std::fill(shape.begin() + 1, shape.end() - 1, 1);
    r.equal(pixel.shape, shape);
  });
}

void PackFilter::rules(Rules& r) const { relate_packed_filter(r, filter_, filter_.packed_size()); }

void PackFilter::compute(Context& c) const {
  kernels::pack_filter(filter_, c.input(0).data<float>(), c.optional_data(1), c.output().data<float>(), c.pool(),
                       order_);
}

std::string PackedConv::details() const {
  const std::string convolution = describe_convolution(geometry, filter.groups) + (filter.bf16 ? ", bf16" : "");
  return activation.is_none() ? convolution : format("{}, {}", convolution, activation);
}

void PackedConv::rules(Rules& r) const {
  const Term x = r.input(kX);
  const Term y = r.output();
  r.one_of(x.dtype, kTunedImageTypes);
  r.equal(y.dtype, x.dtype);
  geometry.relate(r, x, y);
  r.equal(geometry.reads_planes ? x.shape[1] : geometry.channels(x), filter.input_channels());
  r.equal(geometry.channels(y), filter.output_channels());
  state_parameters(r, r.input(kWeights), r.input(kBias));
  r.alike(r.input(kResidual), y);
}

void PackedConv::state_parameters(Rules& r, Term weights, Term bias) const {
  r.equal(weights.dtype, DType::float32);
  r.equal(weights.shape, {filter.packed_size()});
  r.one_of(bias.dtype, kTunedImageTypes);
  r.equal(bias.shape, {filter.output_channels()});
}

Dim PackedConv::flops(const Facts&, const Facts& outputs) const {
  return 2 * product(*outputs[0].shape) * filter.depth();
}

kernels::Convolution PackedConv::on(const kernels::Window& window, const Context& c, int weights, int bias) const {
  return {.window = window,
          .filter = filter,
          .weights = c.input(weights).data<float>(),
          .bias = c.optional_data(bias),
          .activation = activation};
}

bool PackedConv::is_pointwise() const {
  return filter.groups == 1 && filter.taps == 1 && !filter.is_depthwise() && !filter.reads_planes &&
         !filter.on_planes && !geometry.has_strides() && !geometry.has_pads();
}

kernels::Window PackedConv::window_in(Context& c) const {
  return geometry.window(c.input(kX).shape(), geometry.kernel, c.output().shape());
}

kernels::Convolution PackedConv::task_in(const kernels::Window& window, Context& c) const {
  kernels::Convolution conv = on(window, c, kWeights, kBias);
  conv.input = pixels_of(c.input(kX));
  conv.output = pixels_of(c.output());
  if (c.has_input(kResidual)) conv.residual = pixels_of(c.input(kResidual));
  return conv;
}

void PackedConv::compute(Context& c) const {
  const kernels::Window window = window_in(c);
  kernels::Convolution conv = task_in(window, c);
  conv.sparse = kernels::is_sparse(conv, [&](int64_t pixel) { return conv.input[pixel]; });
  if (geometry.format == DataFormat::nhwc) return kernels::convolve(conv, c.pool());
  filter.on_planes ? kernels::convolve_planes(conv, c.pool()) : kernels::depthwise_planes(conv, c.pool());
}

void register_conv(Registry& registry) { registry.add<Conv>("Conv"); }

}  // namespace tinfer
