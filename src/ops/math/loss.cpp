#include <algorithm>

#include "core/arithmetic.hpp"
#include "core/error.hpp"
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

  struct Totals {
    double loss = 0;
    double weight = 0;
  };

  /// The targets of one partial sum. It is fixed, so that the result does not depend on the number of threads.
  static constexpr int64_t kBlock = 8192;

  void compute(Context& c) const override {
    const Tensor targets = c.input(1).cast(DType::int64);
    const int64_t blocks = ceil_div(targets.size(), kBlock);
    const Scratch::Frame frame(c.pool().scratch());
    auto* parts = c.pool().scratch().take<Totals>(blocks);
    dispatch_float(c.input(0).dtype(), [&]<class T>() {
      T* y = c.output().data<T>();
      c.pool().for_each(blocks, [&](int64_t block, Scratch&) {
        const int64_t end = std::min((block + 1) * kBlock, targets.size());
        parts[block] =
            add_losses(c, targets.data<int64_t>(), block * kBlock, end, summary_ == Summary::none ? y : nullptr);
      });
      Totals all;
      for (const Totals& part : std::span(parts, blocks)) all = {all.loss + part.loss, all.weight + part.weight};
      if (summary_ != Summary::none) *y = static_cast<T>(summary_ == Summary::mean ? all.loss / all.weight : all.loss);
    });
  }

  template <class T>
  Totals add_losses(const Context& c, const int64_t* targets, int64_t begin, int64_t end, T* losses) const {
    const auto view = kernels::AxisView::of(c.input(0).shape(), 1);
    const T* weights = c.optional_data<T>(2);
    const T* sample = c.input(0).data<T>() + begin / view.inner * view.length * view.inner;
    int64_t position = begin % view.inner;
    Totals totals;
    for (int64_t index = begin; index < end; ++index) {
      const int64_t target = targets[index];
      T loss = 0;
      if (target != ignored_) {
        if (target < 0 || target >= view.length) fail("the class {} is not one of {}", targets[index], view.length);
        const T weight = weights != nullptr ? weights[target] : 1;
        loss = -sample[target * view.inner + position] * weight;
        totals.weight += weight;
      }
      totals.loss += loss;
      if (losses != nullptr) losses[index] = loss;
      if (++position == view.inner) {
        position = 0;
        sample += view.length * view.inner;
      }
    }
    return totals;
  }

  Summary summary_;
  std::optional<int64_t> ignored_;
};

}  // namespace

void register_loss(Registry& registry) { registry.add<NegativeLogLikelihoodLoss>("NegativeLogLikelihoodLoss"); }

}  // namespace tinfer
