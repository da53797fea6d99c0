#include "ops/quantized/quantized_conv.hpp"

#include <algorithm>
#include <cmath>

#include "core/error.hpp"
#include "kernels/copy.hpp"
#include "ops/families.hpp"
#include "ops/quantized/codes.hpp"

namespace tinfer {
namespace {

/// A copy of a parameter with an element for each channel. One that is absent is `fallback`.
template <class T>
T* for_each_channel(const Value& parameter, int64_t channels, T fallback, Scratch& scratch) {
  T* values = scratch.take<T>(channels);
  const int64_t size = parameter.is_none() ? 1 : parameter.tensor().size();
  require(size == 1 || size == channels, "a scale or zero point has {} elements, expected 1 or {}", size, channels);
  const T* given = parameter.is_none() ? &fallback : elements_as<T>(parameter.tensor(), 0, size, scratch);
  size == 1 ? std::fill_n(values, channels, *given) : std::copy_n(given, channels, values);
  return values;
}

float number_or(Context& c, int input, float fallback) {
  return *for_each_channel(c.value(input), 1, fallback, c.pool().scratch());
}

void pack_with_zeros(const kernels::ByteFilter& filter, Context& c, int weights, int zeros, uint8_t* packed) {
  const Scratch::Frame frame(c.pool().scratch());
  kernels::pack_byte_filter(filter, codes_of(c.input(weights)),
                            for_each_channel(c.value(zeros), filter.output_channels(), 0, c.pool().scratch()), packed,
                            c.pool());
}

/// Room in the scratch for a channels-first image in the other format.
Tensor channels_last_like(const Tensor& image, Scratch& scratch) {
  const ImageLayout layout(DataFormat::nchw, image.shape());
  return Tensor::view(image.dtype(), {image.shape()[0], layout.pixels, layout.channels},
                      scratch.take<uint8_t>(static_cast<int64_t>(image.bytes())));
}

/// The elements of an image in channels-last order.
const uint8_t* channels_last_bytes(const Tensor& image, DataFormat format, ThreadPool& pool) {
  if (format == DataFormat::nhwc) return codes_of(image);
  Tensor moved = channels_last_like(image, pool.scratch());
  kernels::copy(image, {.strides = {moved.shape()[1] * moved.shape()[2], 1, moved.shape()[1]}}, moved, pool);
  return codes_of(moved);
}

/// Whether the codes saturate no later than the activation would clip them.
bool saturation_clips(const kernels::Activation& activation, float scale, float zero, kernels::CodeRange range) {
  return activation.kind == kernels::Activation::Kind::clip && scale > 0 &&
         std::rint(activation.alpha / scale) + zero <= static_cast<float>(range.low) &&
         std::rint(activation.beta / scale) + zero >= static_cast<float>(range.high);
}

/// Each image has a scale of its own, so that it does not depend on the rest of its batch. `all` is channels-last,
/// and gives floats.
void convolve_floats(const kernels::IntegerConvolution& all, const float* images, ThreadPool& pool) {
  kernels::IntegerConvolution one = all;
  one.window.batch = 1;
  const int64_t channels = all.filter.output_channels();
  const int64_t inputs = one.window.input_pixels() * all.input.channels;
  const int64_t outputs = one.window.output_pixels() * channels;
  auto* codes = pool.scratch().take<uint8_t>(inputs);
  auto* scales = pool.scratch().take<float>(channels);
  one.input.data = codes;
  one.epilogue.column_scales = scales;
  for (int64_t image = 0; image < all.window.batch; ++image) {
    const CodeScale found = quantize_over_range(images + image * inputs, inputs, codes, pool);
    for (int64_t channel = 0; channel < channels; ++channel) {
      scales[channel] = all.epilogue.column_scales[channel] * found.scale;
    }
    one.input.zero = found.zero;
    one.output = static_cast<float*>(all.output) + image * outputs;
    kernels::convolve_codes(one, [](int64_t, int64_t) {}, pool);
    if (one.epilogue.residual.floats != nullptr) one.epilogue.residual.floats += outputs;
    if (one.epilogue.residual.codes != nullptr) one.epilogue.residual.codes += outputs;
  }
}

}  // namespace

std::string_view QuantizedConv::name() const {
  return form == Form::general ? "QuantizedConv" : form == Form::conv_integer ? "ConvInteger" : "QLinearConv";
}

std::string QuantizedConv::details() const {
  const std::string activated = activation.is_none() ? conv.details() : format("{}, {}", conv.details(), activation);
  return format("{}{}{}", activated, sum ? ", sum" : "", table ? ", table" : "");
}

int QuantizedConv::input(Role role) const {
  constexpr Role kConvIntegerInputs[] = {kX, kWeights, kXZero, kWeightZero};
  if (form != Form::conv_integer) return role;
  return static_cast<int>(std::ranges::find(kConvIntegerInputs, role) - kConvIntegerInputs);
}

void QuantizedConv::rules(Rules& r) const {
  if (form == Form::conv_integer) r.inputs<4>(2);
  if (form == Form::qlinear_conv) r.inputs<kBias + 1>(kBias);
  if (form == Form::general) r.inputs<kRoles>(1);
  const auto term = [&](Role role) { return r.input(input(role)); };
  const Term y = r.output();
  r.one_of(term(kX).dtype, form == Form::general ? kByteCodes | DTypeSet{DType::float32} : kByteCodes);
  for (const Role codes : {kYZero, kResidualZero, kAddend}) r.one_of(term(codes).dtype, kByteCodes);
  for (const Role scale : {kXScale, kWeightScale, kYScale, kResidualScale})
    r.one_of(term(scale).dtype, kQuantizedReals);
  for (const Role single : {kXScale, kXZero, kYScale, kYZero, kResidualScale, kResidualZero}) {
    r.given(term(single).shape, [&](const Dims& shape) { r.equal(product(shape), 1); });
  }
  r.equal(term(kXZero).dtype, term(kX).dtype);
  r.one_of(term(kBias).dtype, form == Form::general ? DTypeSet{DType::int32, DType::float32} : DTypeSet{DType::int32});
  r.one_of(term(kResidual).dtype, kByteCodes | DTypeSet{DType::float32});
  for (const Role image : {kResidual, kAddend}) r.equal(term(image).shape, y.shape);
  if (term(kYScale)) {
    term(kYZero) ? r.equal(y.dtype, term(kYZero).dtype) : r.equal(y.dtype, DType::uint8);
  } else {
    r.equal(y.dtype, gives_sums ? DType::int32 : DType::float32);
  }
  relate_weights(r);
}

void QuantizedConv::relate_weights(Rules& r) const {
  const Term x = r.input(kX);
  const Term weights = r.input(input(kWeights));
  const Term bias = r.input(input(kBias));
  require(static_cast<bool>(weights), "the weights are missing");
  r.one_of(weights.dtype, kByteCodes);
  if (!packed) {
    r.equal(r.input(input(kWeightZero)).dtype, weights.dtype);
    return conv.relate_shapes(r, x, weights, bias, r.output());
  }
  const Geometry& geometry = conv.geometry;
  geometry.relate(r, x, r.output());
  r.equal(geometry.reads_planes ? x.shape[1] : geometry.channels(x), packed->groups * packed->inputs);
  r.equal(geometry.channels(r.output()), packed->output_channels());
  r.equal(weights.shape, {packed->packed_bytes()});
  r.equal(bias.shape, {packed->output_channels()});
}

Dim QuantizedConv::flops(const Facts& inputs, const Facts& outputs) const {
  if (packed) return 2 * product(*outputs[0].shape) * (packed->inputs * packed->taps);
  return conv.flops({inputs[kX], inputs[input(kWeights)]}, outputs);
}

kernels::ByteFilter QuantizedConv::filter_for(DType dtype, const Shape& weights) const {
  return {.groups = conv.groups,
          .inputs = weights[1],
          .outputs = weights[0] / conv.groups,
          .taps = weights.product(2, weights.rank()),
          .adjacent_taps = conv.geometry.dilation(weights.rank() - 3) == 1 ? weights[-1] : 1,
          .is_signed = dtype == DType::int8};
}

kernels::IntegerEpilogue QuantizedConv::epilogue(Context& c, int64_t channels) const {
  if (gives_sums) return {};
  Scratch& scratch = c.pool().scratch();
  kernels::IntegerEpilogue finish{.activation = activation, .gives_floats = !c.has_input(kYScale)};
  float unit = number_or(c, kYScale, 1);
  if (!finish.gives_floats) {
    finish.zero = number_or(c, kYZero, 0);
    finish.range = code_range(c.output().dtype());
    if (saturation_clips(activation, unit, finish.zero, finish.range)) finish.activation = {};
  }
  // Where nothing needs the real numbers, the sums are scaled straight to codes.
  if (c.has_input(kResidual) || !finish.activation.is_none()) finish.output_scale = 1 / std::exchange(unit, 1);

  const float x_scale = number_or(c, kXScale, 1);
  float* scales = for_each_channel(c.value(kWeightScale), channels, 1.0F, scratch);
  for (float& scale : std::span(scales, channels)) scale = x_scale * scale / unit;
  finish.column_scales = scales;
  if (c.has_input(kBias) && c.input(kBias).dtype() == DType::int32) {
    finish.bias = c.input(kBias).data<int32_t>();
  } else if (c.has_input(kBias)) {
    float* biases = for_each_channel(c.value(kBias), channels, 0.0F, scratch);
    for (float& bias : std::span(biases, channels)) bias /= unit;
    finish.real_bias = biases;
  }
  if (!c.has_input(kResidual)) return finish;
  const DType dtype = c.input(kResidual).dtype();
  const uint8_t* residual = channels_last_bytes(c.input(kResidual), conv.geometry.format, c.pool());
  finish.residual = {.floats = dtype == DType::float32 ? reinterpret_cast<const float*>(residual) : nullptr,
                     .codes = dtype == DType::float32 ? nullptr : residual,
                     .stride = channels,
                     .is_signed = dtype == DType::int8,
                     .zero = number_or(c, kResidualZero, 0),
                     .scale = number_or(c, kResidualScale, 1)};
  return finish;
}

void QuantizedConv::finish_codes(Context& c, int64_t first, int64_t count) const {
  Tensor& y = c.output();
  if (sum) {
    const Tensor& addend = c.input(kAddend);
    kernels::CodeCombination task = sum->addend_is_first ? sum->op.task(addend, &y) : sum->op.task(y, &addend);
    task.factors = {.data = &sum->factor, .varies = false};
    task.terms = {.data = &sum->term, .varies = false};
    kernels::combine_codes(task, first, count, codes_of(y));
  }
  if (table) kernels::look_up(*table, codes_of(y) + first, 1, count, codes_of(y) + first, 0);
}

void QuantizedConv::eval(Context& c) const {
  Scratch& scratch = c.pool().scratch();
  const Scratch::Frame frame(scratch);
  const Geometry& geometry = conv.geometry;
  const Tensor& x = c.input(kX);
  const Tensor& weights = c.input(input(kWeights));
  Tensor& y = c.output();
  const kernels::ByteFilter filter = packed ? *packed : filter_for(weights.dtype(), weights.shape());
  const Shape kernel = packed ? Shape(geometry.kernel) : weights.shape().slice(2, weights.rank());
  const uint8_t* packed_weights = codes_of(weights);
  if (!packed) {
    auto* room = scratch.take<uint8_t>(filter.packed_bytes());
    pack_with_zeros(filter, c, input(kWeights), input(kWeightZero), room);
    packed_weights = room;
  }
  Tensor pixels = geometry.format == DataFormat::nhwc ? Tensor() : channels_last_like(y, scratch);
  const kernels::IntegerConvolution task{.window = geometry.window(x.shape(), kernel, y.shape()),
                                         .filter = filter,
                                         .weights = packed_weights,
                                         .input = {.data = channels_last_bytes(x, geometry.format, c.pool()),
                                                   .channels = filter.groups * filter.inputs,
                                                   .is_planar = geometry.reads_planes,
                                                   .is_signed = x.dtype() == DType::int8,
                                                   .zero = static_cast<int32_t>(number_or(c, input(kXZero), 0))},
                                         .output = pixels.defined() ? pixels.raw() : y.raw(),
                                         .epilogue = epilogue(c, filter.output_channels())};
  if (x.dtype() == DType::float32) {
    convolve_floats(task, x.data<float>(), c.pool());
  } else {
    kernels::convolve_codes(task, [&](int64_t first, int64_t count) { finish_codes(c, first, count); }, c.pool());
  }
  if (!pixels.defined()) return;
  const Shape& shape = pixels.shape();
  Tensor planes = y.reshaped({shape[0], shape[2], shape[1]});
  kernels::copy(pixels, {.strides = {shape[1] * shape[2], 1, shape[2]}}, planes, c.pool());
}

void PackByteFilter::rules(Rules& r) const {
  const auto [weights, zeros] = r.inputs<2>(1);
  for (const Term& term : {weights, zeros}) r.equal(term.dtype, filter_.is_signed ? DType::int8 : DType::uint8);
  r.given(weights.shape, [&](const Dims& shape) {
    r.equal(product(shape), filter_.output_channels() * filter_.inputs * filter_.taps);
  });
  r.equal(r.output().dtype, DType::uint8);
  r.equal(r.output().shape, {filter_.packed_bytes()});
}

void PackByteFilter::eval(Context& c) const { pack_with_zeros(filter_, c, 0, 1, codes_of(c.output())); }

void register_integer_conv(Registry& registry) {
  registry.add<QuantizedConv>("ConvInteger", QuantizedConv::Form::conv_integer);
  registry.add<QuantizedConv>("QLinearConv", QuantizedConv::Form::qlinear_conv);
}

}  // namespace tinfer
