#include <algorithm>

#include "core/error.hpp"
#include "kernels/binary.hpp"
#include "kernels/reduce.hpp"
#include "ops/families.hpp"

namespace tinfer {
namespace {

/// Divides by the L1 or L2 norm along an axis. A line of zeros stays zero.
class LpNormalization final : public WideningOp {
 public:
  explicit LpNormalization(const Attributes& attributes)
      : axis_(attributes.get<int64_t>("axis", -1)), p_(attributes.get<int64_t>("p", 2)) {
    require(p_ == 1 || p_ == 2, "the attribute 'p' is {}, expected 1 or 2", p_);
  }

  std::string_view name() const override { return "LpNormalization"; }

  void rules(Rules& r) const override {
    const auto [x] = r.inputs<1>();
    r.one_of(x.dtype, kFloats);
    r.alike(r.output(), x);
    r.given(x.rank, [&](int rank) { normalize_axis(axis_, rank); });
  }

 private:
  void compute(Context& c) const override {
    const Tensor& x = c.input(0);
    const int axis = normalize_axis(axis_, x.rank());
    Shape kept = x.shape();
    kept[axis] = 1;
    Scratch& scratch = c.pool().scratch();
    const Scratch::Frame frame(scratch);
    dispatch_float(x.dtype(), [&]<class T>() {
      Tensor norms = Tensor::view(x.dtype(), kept, scratch.take<T>(kept.product()));
      const auto reduction = p_ == 1 ? kernels::Reduction::l1 : kernels::Reduction::l2;
      kernels::reduce(c.pool(), reduction, x, kernels::AxisSet().set(axis), norms);
      std::ranges::replace(norms.values<T>(), T{0}, T{1});
      kernels::binary(c.pool(), kernels::BinaryFunction::div, x, norms, c.output());
    });
  }

  int64_t axis_;
  int64_t p_;
};

}  // namespace

void register_lp_norm(Registry& registry) { registry.add<LpNormalization>("LpNormalization"); }

}  // namespace tinfer
