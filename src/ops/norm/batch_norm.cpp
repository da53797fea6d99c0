#include "ops/norm/batch_norm.hpp"

#include "core/error.hpp"
#include "kernels/normalize.hpp"
#include "ops/families.hpp"
#include "ops/norm/parameters.hpp"

namespace tinfer {
namespace {

using kernels::AxisView;
using kernels::Moments;

/// The input with the axes that the parameters span in the middle.
AxisView around_parameters(const Tensor& x, const Tensor& scale, DataFormat format) {
  if (x.rank() == 1) return {.outer = x.size()};
  if (scale.rank() > 1) return AxisView::of(x.shape(), 1, x.rank());
  return AxisView::of(x.shape(), channel_axis(format, x.rank()));
}

template <class T>
const Moments* batch_moments(ThreadPool& pool, const T* x, AxisView view) {
  const bool by_columns = view.inner == 1 || view.outer == 0;
  const int64_t planes = by_columns ? view.length : view.outer * view.length;
  auto* moments = pool.scratch().take<Moments>(planes);
  if (by_columns) {
    kernels::measure_moments(pool, x, {.length = view.outer, .inner = view.length}, moments);
  } else {
    kernels::measure_moments(pool, x, {.outer = planes, .length = view.inner}, moments);
    for (int64_t plane = view.length; plane < planes; ++plane) moments[plane % view.length].merge(moments[plane]);
  }
  return moments;
}

void write_statistics(Context& c, const Moments* batch, const double* mean, const double* variance,
                      const BatchNorm::Settings& settings) {
  const bool as_pytorch = settings.convention == BatchNorm::Convention::pytorch;
  const double share = as_pytorch ? settings.momentum : 1.0 - settings.momentum;
  const double count = static_cast<double>(c.input(0).size()) / static_cast<double>(c.input(1).size());
  const double correction = as_pytorch ? count / (count - 1) : 1;
  const auto write = [&](int index, const auto& value) {
    if (c.has_output(index)) write_doubles(c.output(index), value);
  };
  write(1, [&](int64_t i) { return (1 - share) * mean[i] + share * batch[i].mean; });
  write(2, [&](int64_t i) { return (1 - share) * variance[i] + share * correction * batch[i].variance; });
  write(3, [&](int64_t i) { return batch[i].mean; });
  write(4, [&](int64_t i) { return batch[i].variance; });
}

void expect_two_values_per_channel(Rules& r, Dims shape, DataFormat format) {
  if (shape.size() > 1) shape.erase(shape.begin() + channel_axis(format, static_cast<int>(shape.size())));
  const Dim count = product(shape);
  require(count.constant().value_or(2) >= 2, "training needs at least 2 values for each channel, got {}", count);
  r.at_most(2, count);
}

}  // namespace

BatchNorm::BatchNorm(const Attributes& attributes)
    : settings_{.epsilon = read_epsilon(attributes),
                .momentum = attributes.get<float>("momentum", Settings().momentum),
                .training = attributes.get<bool>("training_mode", false),
                .convention = attributes.choice<Convention>("convention", {"ONNX", "PyTorch"}),
                .spatial = attributes.get<bool>("spatial", true),
                .format = read_data_format(attributes)} {}

std::string BatchNorm::details() const {
  return settings_.activation.is_none() ? "" : std::string(to_string(settings_.activation));
}

void BatchNorm::rules(Rules& r) const {
  const auto [x, scale, bias, mean, variance] = r.inputs<5>();
  for (const Term& input : {x, scale, bias, mean, variance}) r.one_of(input.dtype, kFloats);
  r.at_least(x.rank, 1);
  r.alike(r.output(), x);

  for (const Term& parameter : {bias, mean, variance}) r.equal(parameter.shape, scale.shape);
  if (settings_.spatial) r.equal(scale.rank, 1);
  r.given(x.shape, scale.rank, [&](const Dims& shape, int parameter_rank) {
    const int rank = static_cast<int>(shape.size());
    if (rank == 1) return r.equal(r.input(1).shape, {1});
    if (parameter_rank > 1) return r.equal(r.input(1).shape, Dims(shape.begin() + 1, shape.end()));
    r.equal(r.input(1).shape, {r.input(0).shape[channel_axis(settings_.format, rank)]});
  });

  if (settings_.training && settings_.convention == Convention::pytorch) {
    r.given(x.shape, [&](const Dims& shape) { expect_two_values_per_channel(r, shape, settings_.format); });
  }

  const int most_outputs = settings_.training ? 5 : 1;
  require(r.output_count() <= most_outputs, "gives at most {} outputs in this mode, not {}", most_outputs,
          r.output_count());
  for (int index = 1; index < r.output_count(); ++index) r.alike(r.output(index), mean);
}

void BatchNorm::compute(Context& c) const {
  const Tensor& x = c.input(0);
  const AxisView view = around_parameters(x, c.input(1), settings_.format);
  Scratch& scratch = c.pool().scratch();
  const Scratch::Frame frame(scratch);
  const double* scale = read_doubles(scratch, c.input(1));
  const double* bias = read_doubles(scratch, c.input(2));
  const double* mean = read_doubles(scratch, c.input(3));
  const double* variance = read_doubles(scratch, c.input(4));

  dispatch_float(x.dtype(), [&]<class T>() {
    const Moments* batch = settings_.training ? batch_moments(c.pool(), x.data<T>(), view) : nullptr;
    if (batch) write_statistics(c, batch, mean, variance, settings_);
    const kernels::ChannelAffine<T> affine(scratch, view.length);
    for (int64_t i = 0; i < view.length; ++i) {
      const Moments moments = batch ? batch[i] : Moments{.mean = mean[i], .variance = variance[i]};
      affine.set(i, moments.mean, scale[i] * moments.inverse_deviation(settings_.epsilon), bias[i]);
    }
    if constexpr (std::is_same_v<T, float>) {
      kernels::apply_affine(c.pool(), x.data<T>(), view, affine, c.output().data<T>(), settings_.activation);
    } else {
      kernels::apply_affine(c.pool(), x.data<T>(), view, affine, c.output().data<T>());
    }
  });
}

void register_batch_norm(Registry& registry) { registry.add<BatchNorm>("BatchNormalization"); }

}  // namespace tinfer
