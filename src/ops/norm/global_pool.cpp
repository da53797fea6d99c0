#include "ops/norm/global_pool.hpp"

#include "core/error.hpp"
#include "kernels/binary.hpp"
#include "kernels/reduce.hpp"
#include "kernels/unary.hpp"
#include "ops/families.hpp"

namespace tinfer {
namespace {

constexpr const char* kGlobalPoolNames[] = {"GlobalAveragePool", "GlobalMaxPool", "GlobalMinPool", "GlobalLpPool"};

kernels::AxisSet spatial_axis_set(DataFormat format, int rank) {
  return ((uint64_t{1} << (rank - 2)) - 1) << first_spatial_axis(format);
}

/// High powers soon overflow float32, so they are taken in float64.
void reduce_to_norm(ThreadPool& pool, const Tensor& x, kernels::AxisSet axes, double p, Tensor& y) {
  Tensor terms(DType::float64, x.shape());
  Tensor totals(DType::float64, y.shape());
  kernels::unary(pool, {kernels::UnaryFunction::Kind::abs}, x.cast(DType::float64), terms);
  kernels::binary(pool, kernels::BinaryFunction::pow, terms, Tensor::scalar(p), terms);
  kernels::reduce(pool, kernels::Reduction::sum, terms, axes, totals);
  kernels::binary(pool, kernels::BinaryFunction::pow, totals, Tensor::scalar(1 / p), totals);
  y.assign(totals.cast(y.dtype()));
}

}  // namespace

GlobalPool::GlobalPool(Kind kind, const Attributes& attributes)
    : settings_{.kind = kind, .format = read_data_format(attributes)} {
  if (kind == Kind::lp) settings_.p = attributes.get<int64_t>("p", 2);
  require(settings_.p > 0, "the attribute 'p' is {}, expected a positive number", settings_.p);
}

std::string_view GlobalPool::name() const { return kGlobalPoolNames[static_cast<int>(settings_.kind)]; }

void GlobalPool::rules(Rules& r) const {
  const Term x = r.inputs<1>()[0];
  const Term y = r.output();
  r.one_of(x.dtype, kFloats);
  r.equal(y.dtype, x.dtype);
  r.equal(y.rank, x.rank);
  r.at_least(x.rank, 2);
  r.given(x.rank, [&](int rank) {
    const kernels::AxisSet spatial = spatial_axis_set(settings_.format, rank);
    for (int axis = 0; axis < rank; ++axis) r.equal(y.shape[axis], spatial[axis] ? Rules::Size(1) : x.shape[axis]);
  });
}

void GlobalPool::compute(Context& c) const {
  using kernels::Reduction;
  const Tensor& x = c.input(0);
  const kernels::AxisSet axes = spatial_axis_set(settings_.format, x.rank());
  if (settings_.p > 2) return reduce_to_norm(c.pool(), x, axes, static_cast<double>(settings_.p), c.output());
  const Reduction reductions[] = {Reduction::mean, Reduction::max, Reduction::min,
                                  settings_.p == 1 ? Reduction::l1 : Reduction::l2};
  kernels::reduce(c.pool(), reductions[static_cast<int>(settings_.kind)], x, axes, c.output());
}

void register_global_pools(Registry& registry) {
  using enum GlobalPool::Kind;
  for (const auto kind : {average, max, min, lp})
    registry.add<GlobalPool>(kGlobalPoolNames[static_cast<int>(kind)], kind);
}

}  // namespace tinfer
