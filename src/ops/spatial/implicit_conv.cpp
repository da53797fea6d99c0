#include "ops/spatial/implicit_conv.hpp"

#include "core/error.hpp"

namespace tinfer {
namespace {

int64_t count_groups(const Dim& channels, const Dim& per_group) {
  const int64_t all = channels.constant().value_or(0);
  const int64_t each = per_group.constant().value_or(0);
  return each > 0 && all > each && all % each == 0 ? all / each : 1;
}

int image_channel_axis(const Geometry& geometry) { return channel_axis(geometry.format, geometry.rank() + 2); }

/// The rules of a convolution of `x` that gives `y`.
void relate_implicitly(Rules& r, const Geometry& geometry, Term x, Term w, Term no_bias, Term y) {
  require(!no_bias, "expected no bias");
  for (const Term& other : {w, y}) r.equal(other.dtype, x.dtype);
  geometry.given_kernel(r, w, [&](const Dims& kernel) { geometry.relate(r, x, kernel, y); });
  r.equal(geometry.channels(y), w.shape[0]);
  if (!geometry.channels(x).known() || !w.shape[1].known()) return r.defer();
  Conv(geometry, count_groups(geometry.channels(x), w.shape[1])).relate(r, x, w, no_bias, y);
}

}  // namespace

void ImplicitConv::rules(Rules& r) const {
  const auto [x, w, no_bias] = r.inputs<3>(2);
  relate_implicitly(r, one_group_.geometry, x, w, no_bias, r.output());
}

void ImplicitConv::eval(Context& c) const {
  const Geometry& geometry = one_group_.geometry;
  Conv(geometry, count_groups(c.input(0).shape()[image_channel_axis(geometry)], c.input(1).shape()[1])).eval(c);
}

std::optional<Conv> ImplicitConv::stated(const Fact& x, const Fact& w) const {
  const Dim channels = x.dim(image_channel_axis(one_group_.geometry));
  if (!channels.is_constant() || !w.dim(1).is_constant()) return std::nullopt;
  return Conv(one_group_.geometry, count_groups(channels, w.dim(1)));
}

void ImplicitConvTranspose::rules(Rules& r) const {
  const auto [x, w, no_bias, shape] = r.inputs<4>(2);
  const Term y = r.output();
  r.equal(shape.dtype, DType::int64);
  r.equal(shape.shape, {one_group_.geometry.rank() + 2});
  r.given(shape.elements(), [&](const Dims& sizes) {
    for (const Dim& size : sizes) r.at_most(0, size);
    r.equal(y.shape, sizes);
  });
  relate_implicitly(r, one_group_.geometry, y, w, no_bias, x);
}

void ImplicitConvTranspose::eval(Context& c) const {
  ConvTranspose conv = one_group_;
  conv.groups = count_groups(c.output().shape()[image_channel_axis(conv.geometry)], c.input(1).shape()[1]);
  conv.eval(c);
}

std::optional<ConvTranspose> ImplicitConvTranspose::stated(const Fact& x, const Fact& w, const Fact& y) const {
  ConvTranspose conv = one_group_;
  TransposedGeometry& geometry = conv.geometry;
  const Dim channels = y.dim(image_channel_axis(geometry));
  if (!channels.is_constant() || !w.static_shape()) return std::nullopt;
  conv.groups = count_groups(channels, w.dim(1));

  Dims sizes;
  Dims surplus;
  for (int axis = 0; axis < geometry.rank(); ++axis) {
    const int position = first_spatial_axis(geometry.format) + axis;
    sizes.push_back(y.dim(position));
    surplus.push_back(y.dim(position) - geometry.grown<Dim>(axis, x.dim(position), w.dim(2 + axis)));
  }
  if (std::ranges::all_of(surplus, [](const Dim& size) { return size.is(0); })) return conv;
  const auto list = constants_of(geometry.pads_to_same() ? sizes : surplus);
  if (!list) return std::nullopt;
  (geometry.pads_to_same() ? geometry.output_sizes : geometry.output_padding).assign(list->begin(), list->end());
  return conv;
}

}  // namespace tinfer
