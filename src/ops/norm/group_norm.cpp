#include "ops/norm/group_norm.hpp"

#include "core/error.hpp"
#include "kernels/normalize.hpp"
#include "ops/families.hpp"
#include "ops/norm/parameters.hpp"

namespace tinfer {
namespace {

struct GroupParameters {
  int64_t group_size;
  const double* scale;
  const double* bias;
  double epsilon;
};

/// The channels are the middle axis of `view`.
template <class T>
void normalize_sample(ThreadPool& pool, const T* x, kernels::AxisView view, const GroupParameters& parameters, T* y) {
  const Scratch::Frame frame(pool.scratch());
  auto* moments = pool.scratch().take<kernels::Moments>(view.length);
  const kernels::AxisView planes{.outer = view.length, .length = view.inner};
  const kernels::AxisView columns{.length = view.outer, .inner = view.length};
  kernels::measure_moments(pool, x, view.inner == 1 ? columns : planes, moments);

  const kernels::ChannelAffine<T> affine(pool.scratch(), view.length);
  for (int64_t first = 0; first < view.length; first += parameters.group_size) {
    kernels::Moments group = moments[first];
    for (int64_t i = 1; i < parameters.group_size; ++i) group.merge(moments[first + i]);
    const double factor = group.inverse_deviation(parameters.epsilon);
    for (int64_t channel = first; channel < first + parameters.group_size; ++channel) {
      affine.set(channel, group.mean, factor * parameters.scale[channel], parameters.bias[channel]);
    }
  }
  kernels::apply_affine(pool, x, view, affine, y);
}

OpPtr make_group_norm(const Attributes& attributes) {
  const auto groups = attributes.get<int64_t>("num_groups");
  require(groups > 0, "the attribute 'num_groups' is {}, expected a positive number", groups);
  attributes.find<int64_t>("stash_type");  // The statistics are always at least as precise as it could ask.
  return make_op<GroupNorm>(GroupNorm::Settings{groups, read_epsilon(attributes), read_data_format(attributes)});
}

OpPtr make_instance_norm(const Attributes& attributes) {
  return make_op<GroupNorm>(GroupNorm::Settings{std::nullopt, read_epsilon(attributes), read_data_format(attributes)});
}

}  // namespace

void GroupNorm::rules(Rules& r) const {
  const auto [x, scale, bias] = r.inputs<3>();
  r.one_of(x.dtype, kFloats);
  r.at_least(x.rank, 2);
  r.alike(r.output(), x);
  r.equal(scale.dtype, x.dtype);
  r.equal(scale.rank, 1);
  r.alike(bias, scale);
  r.given(x.rank, [&](int rank) {
    const DimTerm channels = x.shape[channel_axis(settings_.format, rank)];
    r.equal(scale.shape, {channels});
    if (!settings_.groups) return;
    const Dim left_over = channels % *settings_.groups;
    require(decide_equal(left_over, 0) != false, "{} channels do not make {} equal groups", Dim(channels),
            *settings_.groups);
    r.equal(left_over, 0);
  });
}

void GroupNorm::compute(Context& c) const {
  const Tensor& x = c.input(0);
  const Shape sample = x.shape().slice(1, x.rank());
  const auto view = kernels::AxisView::of(sample, channel_axis(settings_.format, x.rank()) - 1);
  Scratch& scratch = c.pool().scratch();
  const Scratch::Frame frame(scratch);
  const GroupParameters parameters{.group_size = view.length / settings_.groups.value_or(view.length),
                                   .scale = read_doubles(scratch, c.input(1)),
                                   .bias = read_doubles(scratch, c.input(2)),
                                   .epsilon = settings_.epsilon};
  dispatch_float(x.dtype(), [&]<class T>() {
    for (int64_t at = 0; at < x.size(); at += view.size()) {
      normalize_sample(c.pool(), x.data<T>() + at, view, parameters, c.output().data<T>() + at);
    }
  });
}

void register_group_norm(Registry& registry) {
  registry.add("GroupNormalization", make_group_norm);
  registry.add("InstanceNormalization", make_instance_norm);
}

}  // namespace tinfer
