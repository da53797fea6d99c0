#include "ops/norm/layer_norm.hpp"

#include "core/error.hpp"
#include "kernels/binary.hpp"
#include "kernels/normalize.hpp"
#include "ops/families.hpp"
#include "ops/norm/parameters.hpp"

namespace tinfer {
namespace {

/// Whether a parameter is float32 with one element for each of the last `axes` axes of `x`, and no others.
bool is_one_row(const Tensor& parameter, const Tensor& x, int axes) {
  const int64_t length = x.shape().product(x.rank() - axes, x.rank());
  return parameter.dtype() == DType::float32 && parameter.size() == length &&
         parameter.shape().product(std::max(parameter.rank() - axes, 0), parameter.rank()) == length;
}

/// Infinities of both signs make the mean NaN, but not the mean of the squares.
template <class T>
double mean_square_of(std::span<const T> row, const kernels::Moments& moments) {
  if (std::isfinite(moments.mean)) return moments.variance + moments.mean * moments.mean;
  return std::ranges::any_of(row, [](T x) { return std::isnan(x); }) ? NAN : INFINITY;
}

}  // namespace

LayerNorm::LayerNorm(bool centred, const Attributes& attributes)
    : centred_(centred),
      axis_(attributes.get<int64_t>("axis", -1)),
      epsilon_(read_epsilon(attributes)),
      statistics_dtype_(attributes.get<DType>("stash_type", DType::float32)) {
  require(kFloats.contains(statistics_dtype_), "the attribute 'stash_type' is {}, expected a float", statistics_dtype_);
}

void LayerNorm::rules(Rules& r) const {
  const Term x = centred_ ? r.inputs<3>(2)[0] : r.inputs<2>()[0];
  const Term scale = r.input(1);
  const Term bias = r.input(2);
  const auto [y, mean, inverse_deviation] = r.outputs<3>();
  r.one_of(x.dtype, kFloats);
  r.one_of(scale.dtype, kFloats);
  if (centred_) r.equal(scale.dtype, x.dtype);
  r.equal(bias.dtype, scale.dtype);
  r.equal(y.dtype, scale.dtype);
  r.equal(y.shape, x.shape);
  for (const Term& parameter : {scale, bias}) {
    r.given(parameter.shape, x.shape, [&](const Dims& own, const Dims& shape) { r.broadcasts_to(own, shape); });
  }
  for (const Term& statistic : {mean, inverse_deviation}) {
    r.equal(statistic.dtype, statistics_dtype_);
    r.given(x.shape, [&](Dims shape) {
      std::fill(shape.begin() + normalize_axis(axis_, std::ssize(shape)), shape.end(), 1);
      if (statistic) r.equal(statistic.shape, shape);
    });
  }
}

void LayerNorm::compute(Context& c) const {
  const Tensor& x = c.input(0);
  const int axis = normalize_axis(axis_, x.rank());
  const auto fits = [&](int index) { return !c.has_input(index) || is_one_row(c.input(index), x, x.rank() - axis); };
  if (x.dtype() != DType::float32 || c.has_output(1) || !fits(1) || !fits(2)) return compute_in_steps(c, axis);
  const kernels::RowNorm norm{.length = c.input(1).size(),
                              .centred = centred_,
                              .epsilon = epsilon_,
                              .scale = c.input(1).data<float>(),
                              .bias = c.optional_data(2)};
  kernels::normalize_rows(c.pool(), x.data<float>(), x.shape().product(0, axis), norm, c.output().data<float>());
}

void LayerNorm::compute_in_steps(Context& c, int axis) const {
  Tensor& y = c.output();
  const Tensor x = c.input(0).cast(y.dtype());
  const int64_t rows = x.shape().product(0, axis);
  const int64_t length = x.shape().product(axis, x.rank());
  Scratch& scratch = c.pool().scratch();
  const Scratch::Frame frame(scratch);
  auto* moments = scratch.take<kernels::Moments>(rows);
  dispatch_float(x.dtype(), [&]<class T>() {
    kernels::measure_moments(c.pool(), x.data<T>(), {.outer = rows, .length = length}, moments);
    const kernels::ChannelAffine<T> affine(scratch, rows);
    for (int64_t i = 0; i < rows; ++i) {
      kernels::Moments& row = moments[i];
      if (!centred_) row = {.variance = mean_square_of(std::span(x.data<T>() + i * length, length), row)};
      affine.set(i, row.mean, row.inverse_deviation(epsilon_), 0);
    }
    kernels::apply_affine(c.pool(), x.data<T>(), {.length = rows, .inner = length}, affine, y.data<T>());
  });
  kernels::binary(c.pool(), kernels::BinaryFunction::mul, y, c.input(1), y);
  if (c.has_input(2)) kernels::binary(c.pool(), kernels::BinaryFunction::add, y, c.input(2), y);
  if (c.has_output(1)) write_doubles(c.output(1), [&](int64_t i) { return moments[i].mean; });
  if (c.has_output(2)) write_doubles(c.output(2), [&](int64_t i) { return moments[i].inverse_deviation(epsilon_); });
}

void register_layer_norm(Registry& registry) {
  registry.add<LayerNorm>("LayerNormalization", true);
  registry.add<LayerNorm>("RMSNormalization", false);
}

}  // namespace tinfer
