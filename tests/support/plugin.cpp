// The operators and backends of tests/python/test_extending.py.
#include "tinfer/plugin.hpp"

#include <cstring>
#include <stdexcept>

#include "reference_backend.hpp"
#include "tinfer/op.hpp"

namespace tinfer {
namespace {

class RepeatRows final : public Op {
 public:
  explicit RepeatRows(const Attributes& attributes) : times_(attributes.get<int64_t>("times")) {}

  std::string_view name() const override { return "RepeatRows"; }
  std::string details() const override { return std::to_string(times_) + " times"; }

  void rules(Rules& r) const override {
    const auto [x] = r.inputs<1>();
    r.one_of(x.dtype, kNumbers);
    r.equal(r.output().dtype, x.dtype);
    r.equal(x.rank, 2);
    r.equal(r.output().shape, {x.shape[0] * times_, x.shape[1]});
  }

  void eval(Context& c) const override {
    const Tensor& x = c.input(0);
    Tensor& y = c.output();
    const size_t row = x.bytes() / x.shape()[0];
    c.pool().for_each(y.shape()[0],
                      [&](int64_t i, Scratch&) { std::memcpy(y.raw() + i * row, x.raw() + i / times_ * row, row); });
  }

 private:
  int64_t times_;
};

/// The positive elements, whose number depends on data.
class Positives final : public WideningOp {
 public:
  std::string_view name() const override { return "Positives"; }

  void rules(Rules& r) const override {
    const auto [x] = r.inputs<1>();
    r.one_of(x.dtype, kFloats);
    r.equal(r.output().dtype, x.dtype);
    r.equal(r.output().rank, 1);
  }

 private:
  void compute(Context& c) const override {
    dispatch_float(c.input(0).dtype(), [&]<class T>() {
      const auto is_positive = [](T value) { return value > 0; };
      const auto x = c.input(0).values<T>();
      Tensor& y = c.allocate(0, {std::ranges::count_if(x, is_positive)});
      std::ranges::copy_if(x, y.data<T>(), is_positive);
    });
  }
};

/// Its output has the shape that its input holds, and each element is the number of backends.
class CountBackends final : public Op {
 public:
  std::string_view name() const override { return "CountBackends"; }
  bool is_pure() const override { return false; }

  void rules(Rules& r) const override {
    r.equal(r.output().dtype, DType::int64);
    r.given(r.input(0).elements(), [&](const Dims& shape) { r.equal(r.output().shape, shape); });
  }

  void eval(Context& c) const override { std::ranges::fill(c.output().values<int64_t>(), c.backends().size()); }
};

class Thrower final : public Op {
 public:
  explicit Thrower(const Attributes& attributes)
      : stage_(attributes.get<std::string>("stage")), standard_(attributes.get<bool>("standard", true)) {
    reach("constructor");
  }

  std::string_view name() const override { return "Thrower"; }
  void rules(Rules& r) const override {
    reach("rules");
    r.alike(r.output(), r.input(0));
  }
  void eval(Context& /*c*/) const override { reach("eval"); }

 private:
  void reach(const std::string& stage) const {
    if (stage != stage_) return;
    if (standard_) throw std::runtime_error("trouble in " + stage);
    throw Stranger();
  }

  struct Stranger {};

  std::string stage_;
  bool standard_;
};

/// Takes only products of one depth.
class Picky final : public ReferenceBackend {
 public:
  std::string_view name() const override { return "picky"; }
  bool accepts_gemm(const GemmTask& offer) const override { return offer.depth == 7; }
  bool accepts_convolution(const ConvolutionTask&) const override { return false; }
  bool accepts_batch_norm(const BatchNormTask&) const override { return false; }
  void gemm(const GemmTask& task, ThreadPool& pool) const override {
    if (task.rows == 13) throw std::runtime_error("unlucky");
    ReferenceBackend::gemm(task, pool);
  }
};

/// Takes all but products of one depth, or of a depth that is not known.
class Broad final : public ReferenceBackend {
 public:
  std::string_view name() const override { return "broad"; }
  bool accepts_gemm(const GemmTask& offer) const override { return offer.depth != 11 && offer.depth != kAnySize; }
};

}  // namespace
}  // namespace tinfer

void tinfer_plugin(tinfer::LoadOptions& options) {
  using namespace tinfer;
  options.operators = options.operators.with<RepeatRows>("test", "RepeatRows")
                          .with<Positives>("test", "Positives")
                          .with<Positives>("", "Identity")
                          .with<CountBackends>("test", "CountBackends")
                          .with<Thrower>("test", "Thrower");
  options.backends = {std::make_shared<Picky>(), std::make_shared<Broad>()};
}
