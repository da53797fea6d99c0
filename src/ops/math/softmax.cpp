#include "ops/math/softmax.hpp"

#include <algorithm>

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
