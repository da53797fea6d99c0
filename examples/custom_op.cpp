// An operator of the application's own. The model is `y = Relu(com.example.RepeatRows<times = 3>(x))`.
#include <cstdio>
#include <cstring>
#include <tinfer/op.hpp>
#include <tinfer/tinfer.hpp>

namespace {

/// Repeats each row of a matrix.
class RepeatRows final : public tinfer::Op {
 public:
  explicit RepeatRows(const tinfer::Attributes& attributes) : times_(attributes.get<int64_t>("times", 2)) {
    if (times_ < 0) throw tinfer::Error(tinfer::ErrorCode::invalid, "the attribute 'times' is negative");
  }

  std::string_view name() const override { return "RepeatRows"; }

  void rules(tinfer::Rules& r) const override {
    const auto [x] = r.inputs<1>();
    const tinfer::Term y = r.output();
    r.one_of(x.dtype, tinfer::kNumbers);
    r.equal(y.dtype, x.dtype);
    r.equal(x.rank, 2);
    r.equal(y.shape, {x.shape[0] * times_, x.shape[1]});
  }

  void eval(tinfer::Context& c) const override {
    const tinfer::Tensor& x = c.input(0);
    tinfer::Tensor& y = c.output();  // It already has its dtype and shape.
    const size_t row = x.bytes() / x.shape()[0];
    for (int64_t i = 0; i < y.shape()[0]; ++i) std::memcpy(y.raw() + i * row, x.raw() + i / times_ * row, row);
  }

 private:
  int64_t times_;
};

}  // namespace

int main() try {
  const tinfer::LoadOptions options{.operators = tinfer::OperatorSet().with<RepeatRows>("com.example", "RepeatRows")};
  const auto model = tinfer::Model::load("models/custom_op.onnx", options);
  std::printf("inferred: %s\n", to_string(model.outputs()[0]).c_str());  // float32[3*N,2]

  tinfer::Session session(model);
  const auto y = session.run({tinfer::Tensor::of<float>({1, 2}, {5, -1})})[0].tensor().to_vector<float>();
  for (const float value : y) std::printf("%g ", value);
  std::puts("");
  return y == std::vector<float>{5, 0, 5, 0, 5, 0} ? 0 : 1;
} catch (const tinfer::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return static_cast<int>(error.code());
}
