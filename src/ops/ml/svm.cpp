// The stages of a support vector classifier that follow its kernel.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/error.hpp"
#include "ops/ml/models.hpp"

namespace tinfer {
namespace {

/// A function of each row of a float32 matrix.
class SvmStage : public Op {
 public:
  explicit SvmStage(PairwiseSvm svm) : svm_(std::move(svm)), classes_(std::ssize(svm_.vectors_per_class)) {
    for (const int64_t count : svm_.vectors_per_class) {
      require(count >= 0 && count <= std::ssize(svm_.coefficients), "a class has {} support vectors", count);
      starts_.push_back(starts_.back() + count);
    }
    require(classes_ >= 2, "expected at least 2 classes, got {}", classes_);
    require(svm_.coefficients.size() == (classes_ - 1) * vectors(), "expected {} coefficients, got {}",
            (classes_ - 1) * vectors(), svm_.coefficients.size());
    require(svm_.intercepts.size() == pairs(), "expected {} values of 'rho', got {}", pairs(), svm_.intercepts.size());
  }

  void rules(Rules& r) const final {
    const auto [x] = r.inputs<1>();
    for (const Term& term : {x, r.output()}) r.equal(term.dtype, DType::float32);
    r.equal(x.rank, 2);
    r.equal(x.shape[1], widths().first);
    r.equal(r.output().shape, {x.shape[0], widths().second});
  }

  void eval(Context& c) const final {
    const float* x = c.input(0).data<float>();
    float* y = c.output().data<float>();
    c.pool().for_ranges(c.input(0).shape()[0], classes_ * vectors(), [&](int64_t begin, int64_t end, Scratch& scratch) {
      const auto [from, to] = widths();
      for (int64_t row = begin; row < end; ++row) map_row(x + row * from, y + row * to, scratch);
    });
  }

 protected:
  /// Of an input row and of an output row.
  virtual std::pair<int64_t, int64_t> widths() const { return {pairs(), classes_}; }
  virtual void map_row(const float* x, float* y, Scratch& scratch) const = 0;

  int64_t vectors() const { return starts_.back(); }
  int64_t pairs() const { return classes_ * (classes_ - 1) / 2; }

  template <class Body>
  void for_each_pair(const Body& body) const {
    int64_t pair = 0;
    for (int64_t i = 0; i < classes_; ++i) {
      for (int64_t j = i + 1; j < classes_; ++j) body(pair++, i, j);
    }
  }

  PairwiseSvm svm_;
  int64_t classes_;
  Ints starts_{0};  // Of each class's support vectors.
};

class SvmDecisions final : public SvmStage {
 public:
  using SvmStage::SvmStage;
  std::string_view name() const override { return "SvmDecisions"; }

 private:
  std::pair<int64_t, int64_t> widths() const override { return {vectors(), pairs()}; }

  void map_row(const float* kernel, float* decisions, Scratch& /*scratch*/) const override {
    const auto weigh = [&](int64_t owner, int64_t rival) {
      return std::transform_reduce(kernel + starts_[owner], kernel + starts_[owner + 1],
                                   svm_.coefficients.data() + rival * vectors() + starts_[owner], 0.0, std::plus(),
                                   std::multiplies<double>());
    };
    for_each_pair([&](int64_t pair, int64_t i, int64_t j) {
      decisions[pair] = static_cast<float>(weigh(i, j - 1) + weigh(j, i) + svm_.intercepts[pair]);
    });
  }
};

class SvmVotes final : public SvmStage {
 public:
  using SvmStage::SvmStage;
  std::string_view name() const override { return "SvmVotes"; }

 private:
  void map_row(const float* decisions, float* votes, Scratch& /*scratch*/) const override {
    std::fill_n(votes, classes_, 0.0f);
    for_each_pair([&](int64_t pair, int64_t i, int64_t j) { ++votes[decisions[pair] > 0 ? i : j]; });
  }
};

/// Pairwise coupling by the second method of Wu, Lin and Weng: the distribution p that minimises p'Qp. The limits on
/// the iteration are LIBSVM's, since they decide the third digit of the probabilities that a model was trained to give.
class SvmProbabilities final : public SvmStage {
 public:
  explicit SvmProbabilities(PairwiseSvm svm) : SvmStage(std::move(svm)) {
    require(svm_.slopes.size() == pairs() && svm_.offsets.size() == pairs(),
            "expected {} values of 'prob_a' and of 'prob_b', got {} and {}", pairs(), svm_.slopes.size(),
            svm_.offsets.size());
  }
  std::string_view name() const override { return "SvmProbabilities"; }

 private:
  void map_row(const float* decisions, float* probabilities, Scratch& scratch) const override {
    constexpr double kLeast = 1e-7;
    const Scratch::Frame frame(scratch);
    const int64_t k = classes_;
    auto* q = scratch.take<double>(k * k);
    std::fill_n(q, k * k, 0.0);
    for_each_pair([&](int64_t pair, int64_t i, int64_t j) {
      const double logit = double{decisions[pair]} * svm_.slopes[pair] + svm_.offsets[pair];
      const double first = std::clamp(1 / (1 + std::exp(logit)), kLeast, 1 - kLeast);
      q[i * k + i] += (1 - first) * (1 - first);
      q[j * k + j] += first * first;
      q[i * k + j] = q[j * k + i] = -first * (1 - first);
    });
    auto* p = scratch.take<double>(k);
    minimize(q, p, scratch.take<double>(k));
    std::copy_n(p, k, probabilities);
  }

  void minimize(const double* q, double* p, double* qp) const {
    const int64_t k = classes_;
    const double share = 1 / static_cast<double>(k);
    std::fill_n(p, k, share);
    for (int64_t round = 0; round < std::max<int64_t>(100, k); ++round) {
      for (int64_t i = 0; i < k; ++i) qp[i] = std::inner_product(p, p + k, q + i * k, 0.0);
      double pqp = std::inner_product(p, p + k, qp, 0.0);
      if (std::all_of(qp, qp + k, [&](double slope) { return std::abs(slope - pqp) < 0.005 * share; })) return;
      for (int64_t i = 0; i < k; ++i) {
        const double step = (pqp - qp[i]) / q[i * k + i];
        const double shrink = 1 / (1 + step);
        p[i] += step;
        pqp = (pqp + step * (step * q[i * k + i] + 2 * qp[i])) * shrink * shrink;
        for (int64_t j = 0; j < k; ++j) {
          qp[j] = (qp[j] + step * q[i * k + j]) * shrink;
          p[j] *= shrink;
        }
      }
    }
  }
};

}  // namespace

OpPtr make_svm_decisions(PairwiseSvm svm) { return make_op<SvmDecisions>(std::move(svm)); }
OpPtr make_svm_votes(PairwiseSvm svm) { return make_op<SvmVotes>(std::move(svm)); }
OpPtr make_svm_probabilities(PairwiseSvm svm) { return make_op<SvmProbabilities>(std::move(svm)); }

}  // namespace tinfer
