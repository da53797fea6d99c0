#include "ops/math/reduce.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "core/strided.hpp"
#include "ops/families.hpp"
#include "ops/math/symbolic.hpp"

namespace tinfer {
namespace {

using kernels::AxisSet;
using kernels::Reduction;

constexpr std::pair<const char*, Reduction> kReductions[] = {
    {"ReduceL1", Reduction::l1},          {"ReduceL2", Reduction::l2},
    {"ReduceLogSum", Reduction::log_sum}, {"ReduceLogSumExp", Reduction::log_sum_exp},
    {"ReduceMax", Reduction::max},        {"ReduceMean", Reduction::mean},
    {"ReduceMin", Reduction::min},        {"ReduceProd", Reduction::product},
    {"ReduceSum", Reduction::sum},        {"ReduceSumSquare", Reduction::sum_square},
};

void state_reduced_shape(Rules& r, Term x, AxisSet axes, bool keep_dims) {
  const Term y = r.output();
  const int rank = x.fact().rank();
  r.equal(y.rank, keep_dims ? rank : rank - static_cast<int>(axes.count()));
  for (int axis = 0, position = 0; axis < rank; ++axis) {
    if (!axes[axis]) {
      r.equal(y.shape[position++], x.shape[axis]);
    } else if (keep_dims) {
      r.equal(y.shape[position++], 1);
    }
  }
}

std::optional<kernels::BinaryFunction> symbolic_step(Reduction reduction) {
  if (reduction == Reduction::sum) return kernels::BinaryFunction::add;
  if (reduction == Reduction::product) return kernels::BinaryFunction::mul;
  if (reduction == Reduction::min) return kernels::BinaryFunction::min;
  if (reduction == Reduction::max) return kernels::BinaryFunction::max;
  return std::nullopt;
}

/// ArgMin and ArgMax.
class ArgExtreme final : public Op {
 public:
  ArgExtreme(Reduction extreme, const Attributes& attributes)
      : extreme_(extreme),
        axis_(attributes.get<int64_t>("axis", 0)),
        keep_dims_(attributes.get<bool>("keepdims", true)),
        last_(attributes.get<bool>("select_last_index", false)) {}

  std::string_view name() const override { return extreme_ == Reduction::min ? "ArgMin" : "ArgMax"; }

  void rules(Rules& r) const override {
    const Term x = r.inputs<1>()[0];
    r.one_of(x.dtype, kNumbers);
    r.equal(r.output().dtype, DType::int64);
    r.equal(r.output().rank, x.rank - (keep_dims_ ? 0 : 1));
    r.given(x.rank,
            [&](int rank) { state_reduced_shape(r, x, AxisSet().set(normalize_axis(axis_, rank)), keep_dims_); });
  }

  void eval(Context& c) const override {
    const Tensor& x = c.input(0);
    const auto view = kernels::AxisView::of(x.shape(), normalize_axis(axis_, x.rank()));
    require(view.length > 0, "axis {} of {} is empty", axis_, x);
    kernels::find_extremes(c.pool(), extreme_, last_, x, view, c.output().data<int64_t>());
  }

 private:
  Reduction extreme_;
  int64_t axis_;
  bool keep_dims_;
  bool last_;
};

}  // namespace

Reduce::Reduce(std::string_view name, Reduction reduction, const Attributes& attributes)
    : name_(name),
      reduction_(reduction),
      keep_dims_(attributes.get<bool>("keepdims", true)),
      no_axes_means_none_(attributes.get<bool>("noop_with_empty_axes", false)) {}

AxisSet Reduce::axis_set(std::span<const int64_t> axes, int rank) const {
  if (axes.empty() && !no_axes_means_none_) return (uint64_t{1} << rank) - 1;
  AxisSet set;
  for (const int64_t axis : axes) set.set(normalize_axis(axis, rank));
  return set;
}

std::optional<AxisSet> Reduce::reduced_axes(const Fact& x, const Fact* axes) const {
  const auto listed = axes == nullptr ? Ints{} : axes->ints();
  return listed && x.shape ? std::optional(axis_set(*listed, x.rank())) : std::nullopt;
}

void Reduce::rules(Rules& r) const {
  const Term x = r.inputs<2>(1)[0];
  const Term axes = r.input(1);
  const Term y = r.output();
  r.one_of(x.dtype, reduction_ == Reduction::min || reduction_ == Reduction::max ? kNumbers | kBool : kNumbers);
  r.equal(axes.dtype, DType::int64);
  r.equal(y.dtype, x.dtype);
  if (keep_dims_) {
    r.equal(y.rank, x.rank);
    for (int axis = 0; axis < x.fact().rank(); ++axis) {
      if (x.shape[axis].is(1)) r.equal(y.shape[axis], 1);
    }
  } else if (const auto count = axes.fact().dim(0).constant(); count == 1 && axes.fact().rank() == 1) {
    r.equal(y.rank, x.rank - 1);
  } else if (!axes && !no_axes_means_none_) {
    r.equal(y.rank, 0);
  }
  r.given(x.rank, axes.ints().otherwise({}), [&](int rank, const Ints& listed) {
    const AxisSet reduced = axis_set(listed, rank);
    state_reduced_shape(r, x, reduced, keep_dims_);
    state_elements(r, reduced);
  });
}

void Reduce::state_elements(Rules& r, AxisSet axes) const {
  const Fact& x = r.input(0).fact();
  const auto step = symbolic_step(reduction_);
  const auto shape = x.static_shape();
  if (!step || !shape || !x.elements || x.elements->empty() || kFloats.contains(x.dtype)) return;

  Shape kept = *shape;
  for (int axis = 0; axis < kept.rank(); ++axis) kept[axis] = axes[axis] ? 1 : kept[axis];
  std::vector<std::optional<Dim>> totals(kept.product());
  const StridedWalk walk(*shape, {broadcast_strides(kept, *shape)});
  walk.for_each_run([&](const StridedWalk::Run& run) {
    for (int64_t i = 0; i < run.count; ++i) {
      std::optional<Dim>& total = totals[run.offsets[0] + i * walk.inner_stride(0)];
      const Dim& element = (*x.elements)[run.position + i];
      total = total ? apply_symbolically(*step, x.dtype, *total, element) : element;
    }
  });
  Dims results;
  for (const auto& total : totals) results.push_back(if_representable(r, x.dtype, *total));
  r.set_elements(r.output(), results);
}

void Reduce::eval(Context& c) const {
  const Tensor& x = c.input(0);
  const AxisSet axes = axis_set(c.has_input(1) ? c.input(1).values<int64_t>() : std::span<const int64_t>(), x.rank());
  kernels::reduce(c.pool(), reduction_, x, axes, c.output());
}

void register_reduce(Registry& registry) {
  for (const auto& [name, reduction] : kReductions) registry.add<Reduce>(name, name, reduction);
  registry.add<ArgExtreme>("ArgMin", Reduction::min);
  registry.add<ArgExtreme>("ArgMax", Reduction::max);
}

}  // namespace tinfer
