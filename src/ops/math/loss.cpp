#include "kernels/axis.hpp"
#include "ops/families.hpp"

namespace tinfer {
namespace {

/// Inputs: log-probabilities [N, C, ...], classes [N, ...], and optionally a weight for each class.
class NegativeLogLikelihoodLoss final : public WideningOp {
 public:
  explicit NegativeLogLikelihoodLoss(const Attributes& attributes)
      : summary_(attributes.choice<Summary>("reduction", {"mean", "sum", "none"})),
        ignored_(attributes.find<int64_t>("ignore_index")) {}

  std::string_view name() const override { return "NegativeLogLikelihoodLoss"; }

  void rules(Rules& r) const override {
    const Term x = r.inputs<3>(2)[0];
    const Term target = r.input(1);
    const Term weights = r.input(2);
    const Term y = r.output();
    r.one_of(x.dtype, kFloats);
    r.one_of(target.dtype, kIndices);
    for (const Term& term : {weights, y}) r.equal(term.dtype, x.dtype);
    r.at_least(x.rank, 2);
    r.equal(target.rank, x.rank - 1);
    r.equal(weights.shape, {x.shape[1]});
    r.given(target.rank, [&](int rank) {
      for (int axis = 0; axis < rank; ++axis) r.equal(target.shape[axis], x.shape[axis == 0 ? 0 : axis + 1]);
    });
    summary_ == Summary::none ? r.equal(y.shape, target.shape) : r.equal(y.rank, 0);
  }

 private:
  enum class Summary : uint8_t { mean, sum, none };

  void compute(Context& c) const override {
    const auto view = kernels::AxisView::of(c.input(0).shape(), 1);
    const Tensor targets = c.input(1).cast(DType::int64);
    dispatch_float(c.input(0).dtype(), [&]<class T>() {
      const T* x = c.input(0).data<T>();
      const T* weights = c.has_input(2) ? c.input(2).data<T>() : nullptr;
      const int64_t* target = targets.data<int64_t>();
      T* y = c.output().data<T>();
      double total = 0;
      double total_weight = 0;
      for (int64_t sample = 0; sample < view.outer; ++sample, x += view.length * view.inner) {
        for (int64_t i = 0; i < view.inner; ++i, ++target) {
          T loss = 0;
          if (*target != ignored_) {
            require(*target >= 0 && *target < view.length, "the class {} is not one of {}", *target, view.length);
            const T weight = weights != nullptr ? weights[*target] : 1;
            loss = -x[*target * view.inner + i] * weight;
            total_weight += weight;
          }
          total += loss;
          if (summary_ == Summary::none) *y++ = loss;
        }
      }
      if (summary_ != Summary::none) *y = static_cast<T>(summary_ == Summary::mean ? total / total_weight : total);
    });
  }

  Summary summary_;
  std::optional<int64_t> ignored_;
};

}  // namespace

void register_loss(Registry& registry) { registry.add<NegativeLogLikelihoodLoss>("NegativeLogLikelihoodLoss"); }

}  // namespace tinfer
