#include "ops/spatial/conv_transpose.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "kernels/find.hpp"
#include "kernels/transposed_convolution.hpp"
#include "ops/families.hpp"
#include "ops/spatial/conv.hpp"

namespace tinfer {
namespace {

/// The definition: each input pixel adds its multiple of the filter to the output pixels under it.
template <class T>
void spread_plainly(const kernels::Window& window, DataFormat format, int64_t groups, const Tensor& x, const T* weights,
                    const T* bias, Tensor& y, ThreadPool& pool) {
  const ImageLayout in(format, x.shape());
  const ImageLayout out(format, y.shape());
  const int64_t inputs = in.channels / groups;
  const int64_t outputs = out.channels / groups;
  const int64_t taps = window.taps();

  pool.for_each(window.batch * out.channels, [&](int64_t index, Scratch& scratch) {
    const int64_t image = index / out.channels;
    const int64_t output = index % out.channels;
    T* columns = scratch.take<T>(taps * in.pixels);
    std::fill_n(columns, taps * in.pixels, T{0});
    const int64_t first_input = output / outputs * inputs;
    for (int64_t input = first_input; input < first_input + inputs; ++input) {
      const T* from = x.data<T>() + in.offset(image, input);
      for (int64_t tap = 0; tap < taps; ++tap) {
        const T weight = weights[(input * outputs + output % outputs) * taps + tap];
        for (int64_t i = 0; i < in.pixels; ++i) columns[tap * in.pixels + i] += weight * from[i * in.pixel_stride];
      }
    }
    T* plane = y.data<T>() + out.offset(image, output);
    for (int64_t i = 0; i < out.pixels; ++i) plane[i * out.pixel_stride] = bias ? bias[output] : 0;
    add_under_window(window, columns, plane, out.pixel_stride, scratch);
  });
}

}  // namespace

TransposedGeometry TransposedGeometry::read(const Attributes& attributes) {
  return {Geometry::read(attributes), read_window_list(attributes, "output_padding", 0),
          read_window_list(attributes, "output_shape", 0)};
}

void TransposedGeometry::relate(Rules& r, Term x, const Dims& kernel_sizes, Term y) const {
  const int axes = static_cast<int>(kernel_sizes.size());
  for (const Ints* list : {&output_padding, &output_sizes}) {
    require(list->empty() || std::ssize(*list) == axes, "expected an output padding or shape for {} axes, got {}", axes,
            *list);
  }
  r.equal(x.rank, axes + 2);
  r.equal(y.rank, axes + 2);
  r.equal(y.shape[0], x.shape[0]);
  for (int axis = 0; axis < axes; ++axis) {
    const int position = first_spatial_axis(format) + axis;
    const Dim size = grown<Dim>(axis, x.shape[position], kernel_sizes[axis]);
    require(size.constant().value_or(0) >= 0, "the padding leaves spatial axis {} a size of {}", axis, size);
    r.at_most(0, size);
    r.equal(y.shape[position], size);
  }
}

kernels::Window TransposedGeometry::window(const Shape& x, const Shape& kernel_sizes, const Shape& y) const {
  kernels::Window window = Geometry::window(y, kernel_sizes, x);
  if (output_sizes.empty() && !pads_to_same()) return window;
  for (int index = 0; index < window.rank; ++index) {
    kernels::WindowAxis& axis = window.axes[index];
    const int64_t padding = std::max<int64_t>(unpadded(index, axis.output, axis.kernel) - axis.input, 0);
    axis.pad_before = (auto_pad == AutoPad::same_upper ? padding : padding + 1) / 2;
    axis.pad_after = padding - axis.pad_before;
  }
  return window;
}

ConvTranspose::ConvTranspose(const Attributes& attributes)
    : geometry(TransposedGeometry::read(attributes)), groups(attributes.get<int64_t>("group", 1)) {
  require(groups > 0, "the attribute 'group' is {}, expected a positive number", groups);
}

void ConvTranspose::rules(Rules& r) const {
  const auto [x, w, bias] = r.inputs<3>(2);
  const Term y = r.output();
  r.one_of(x.dtype, kFloats);
  for (const Term& other : {w, bias, y}) r.equal(other.dtype, x.dtype);
  r.equal(x.rank, w.rank);
  r.equal(y.rank, w.rank);
  geometry.given_kernel(r, w, [&, x = x, w = w, bias = bias](const Dims& kernel) {
    geometry.relate(r, x, kernel, y);
    r.equal(geometry.channels(x), w.shape[0]);
    expect_groups(r, w.shape[0], groups);
    r.equal(geometry.channels(y), w.shape[1] * groups);
    r.equal(bias.shape, {geometry.channels(y)});
  });
}

Dim ConvTranspose::flops(const Facts& inputs, const Facts&) const {
  return 2 * product(*inputs[0].shape) * product(std::span(*inputs[1].shape).subspan(1));
}

void ConvTranspose::compute(Context& c) const {
  const Tensor& x = c.input(0);
  const Tensor& w = c.input(1);
  const kernels::Window window = geometry.window(x.shape(), w.shape().slice(2, w.rank()), c.output().shape());
  dispatch_float(x.dtype(), [&]<class T>() {
    spread_plainly(window, geometry.format, groups, x, w.data<T>(), c.optional_data<T>(2), c.output(), c.pool());
  });
}

PackTransposedFilter::PackTransposedFilter(const Geometry& geometry, const kernels::Filter& filter)
    : window_{.rank = geometry.rank()}, filter_(filter) {
  for (int axis = 0; axis < window_.rank; ++axis) {
    window_.axes[axis] = {
        .kernel = geometry.kernel[axis], .stride = geometry.stride(axis), .dilation = geometry.dilation(axis)};
  }
}

int64_t PackTransposedFilter::packed_size() const { return kernels::transposed_filter_size(window_, filter_) + 1; }

void PackTransposedFilter::rules(Rules& r) const { relate_packed_filter(r, filter_, packed_size()); }

void PackTransposedFilter::compute(Context& c) const {
  const std::span<const float> weights = c.input(0).values<float>();
  const float* scale = c.optional_data(1);
  float* packed = c.output().data<float>();
  // Each phase is a convolution, which multiplies the weights by padding that the definition does not have. So weights
  // that are not all finite keep their order, for the plain kernel, and the last element says which kind they are.
  const bool is_finite = kernels::all_finite(weights.data(), std::ssize(weights));
  packed[c.output().size() - 1] = is_finite ? 1 : 0;
  if (is_finite) return kernels::pack_transposed_filter(window_, filter_, weights.data(), scale, packed, c.pool());
  for (int64_t i = 0; i < std::ssize(weights); ++i) {
    const int64_t group = i / (filter_.outputs * filter_.depth());
    packed[i] = weights[i] * (scale ? scale[group * filter_.outputs + i / filter_.taps % filter_.outputs] : 1);
  }
}

std::string PackedConvTranspose::details() const {
  return activation.is_none() ? to_string(geometry) : format("{}, {}", to_string(geometry), activation);
}

void PackedConvTranspose::rules(Rules& r) const {
  const auto [x, packed, bias] = r.inputs<3>(2);
  const Term y = r.output();
  for (const Term& term : {x, bias}) r.one_of(term.dtype, kTunedImageTypes);
  r.equal(packed.dtype, DType::float32);
  r.equal(y.dtype, x.dtype);
  geometry.relate(r, x, {geometry.kernel.begin(), geometry.kernel.end()}, y);
  r.equal(geometry.channels(x), filter.input_channels());
  r.equal(geometry.channels(y), filter.output_channels());
  r.equal(packed.shape, {PackTransposedFilter(geometry, filter).packed_size()});
  r.equal(bias.shape, {filter.output_channels()});
}

Dim PackedConvTranspose::flops(const Facts& inputs, const Facts&) const {
  return 2 * product(*inputs[0].shape) * filter.outputs * filter.taps;
}

void PackedConvTranspose::compute(Context& c) const {
  const Tensor& x = c.input(0);
  Tensor& y = c.output();
  const kernels::Window window = geometry.window(x.shape(), geometry.kernel, y.shape());
  const std::span<const float> weights = c.input(1).values<float>();
  if (const bool is_finite = weights.back() != 0; !is_finite) {
    spread_plainly(window, geometry.format, filter.groups, x, weights.data(), c.optional_data(2), y, c.pool());
    return kernels::activate(activation, y.data<float>(), y.data<float>(), y.size());
  }
  kernels::convolve_transposed({.window = window,
                                .filter = filter,
                                .weights = weights.data(),
                                .bias = c.optional_data(2),
                                .input = {.data = x.data<float>(), .stride = x.shape()[-1]},
                                .output = {.data = y.data<float>(), .stride = y.shape()[-1]},
                                .activation = activation},
                               c.pool());
}

void register_conv_transpose(Registry& registry) { registry.add<ConvTranspose>("ConvTranspose"); }

}  // namespace tinfer
