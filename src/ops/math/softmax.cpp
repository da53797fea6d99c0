#include "ops/math/softmax.hpp"

#include <algorithm>

#include "graph/evaluate.hpp"
#include "kernels/reduce.hpp"
#include "kernels/softmax.hpp"
#include "ops/families.hpp"

namespace tinfer {
namespace {

template <class T>
void hardmax(ThreadPool& pool, const Tensor& x, kernels::AxisView view, T* y) {
  const Scratch::Frame frame(pool.scratch());
  auto* winners = pool.scratch().take<int64_t>(view.outer * view.inner);
  kernels::find_extremes(pool, kernels::Reduction::max, false, x, view, winners);
  std::fill_n(y, view.size(), T{0});
  for (int64_t outer = 0; outer < view.outer; ++outer) {
    for (int64_t i = 0; i < view.inner; ++i) y[(outer * view.length + *winners++) * view.inner + i] = 1;
  }
}

/// A longer row could overflow a float16 sum.
constexpr int64_t kMaxFloat16Row = 65504;

// The standard defines Softmax by these steps, each rounded to the input's dtype. In float16 that rounding is as large
// as the tolerance of its tests.
Tensor softmax_by_steps(const Tensor& x, int64_t axis, ThreadPool& pool) {
  const auto apply = [&](std::string_view op, std::vector<Value> inputs) {
    return evaluate(*Registry::builtin().create(op), std::move(inputs), pool);
  };
  const Tensor axes = Tensor::of(Ints{axis});
  const Tensor powers = apply("Exp", {apply("Sub", {x, apply("ReduceMax", {x, axes})})});
  return apply("Div", {powers, apply("ReduceSum", {powers, axes})});
}

}  // namespace

std::string_view Softmax::name() const {
  return kind_ == Kind::plain ? "Softmax" : kind_ == Kind::logarithm ? "LogSoftmax" : "Hardmax";
}

void Softmax::rules(Rules& r) const {
  const auto [x] = r.inputs<1>();
  r.one_of(x.dtype, kFloats);
  r.equal(r.output().dtype, x.dtype);
  r.equal(r.output().shape, x.shape);
  r.given(x.rank, [&](int rank) { normalize_axis(axis_, rank); });
}

void Softmax::eval(Context& c) const {
  const Tensor& x = c.input(0);
  if (kind_ == Kind::plain && x.dtype() == DType::float16 && x.shape()[axis_] <= kMaxFloat16Row) {
    return c.set_output(0, softmax_by_steps(x, axis_, c.pool()));
  }
  c.widened([this](Context& wide) { compute(wide); });
}

void Softmax::compute(Context& c) const {
  const Tensor& x = c.input(0);
  const auto view = kernels::AxisView::of(x.shape(), normalize_axis(axis_, x.rank()));
  dispatch_float(x.dtype(), [&]<class T>() {
    if (kind_ == Kind::hard) return hardmax(c.pool(), x, view, c.output().data<T>());
    kernels::softmax(c.pool(), x.data<T>(), view, kind_ == Kind::logarithm, c.output().data<T>());
  });
}

void register_softmax(Registry& registry) {
  registry.add<Softmax>("Softmax", Softmax::Kind::plain);
  registry.add<Softmax>("LogSoftmax", Softmax::Kind::logarithm);
  registry.add<Softmax>("Hardmax", Softmax::Kind::hard);
}

}  // namespace tinfer
