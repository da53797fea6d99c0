#include <algorithm>

#include "kernels/unary.hpp"
#include "ops/families.hpp"

namespace tinfer {
namespace {

void correlate_line(const float* line, const float* weights, int64_t taps, float bias, int64_t length,
                    float* __restrict y) {
  for (int64_t i = 0; i < length; ++i) y[i] = bias + weights[0] * line[i];
  for (int64_t tap = 1; tap < taps; ++tap) {
    for (int64_t i = 0; i < length; ++i) y[i] += weights[tap] * line[i + tap];
  }
}

/// A depthwise convolution along time. Its state is the last inputs of the call before.
class CausalConvWithState final : public WideningOp {
 public:
  explicit CausalConvWithState(const Attributes& attributes)
      : silu_(attributes.choice<int>("activation", {"none", "silu", "swish"}) != 0) {}

  std::string_view name() const override { return "CausalConvWithState"; }

  void rules(Rules& r) const override {
    const auto [x, w, bias, past] = r.inputs<4>(2);
    const auto [y, present] = r.outputs<2>();
    r.one_of(x.dtype, kHalfFloats | DTypeSet{DType::float32});
    for (const Term& term : {w, bias, past, present}) r.equal(term.dtype, x.dtype);
    for (const Term& term : {x, w}) r.equal(term.rank, 3);
    r.alike(y, x);
    r.equal(w.shape, {x.shape[1], 1, w.shape[2]});
    r.at_most(1, w.shape[2]);
    r.equal(bias.shape, {x.shape[1]});
    for (const Term& state : {past, present}) r.equal(state.shape, {x.shape[0], x.shape[1], w.shape[2] - 1});
  }

 private:
  void compute(Context& c) const override {
    const Shape& shape = c.input(0).shape();
    const int64_t length = shape[2];
    const int64_t taps = c.input(1).shape()[2];
    const int64_t kept = taps - 1;
    const float* x = c.input(0).data<float>();
    const float* weights = c.input(1).data<float>();
    const float* bias = c.optional_data(2);
    const float* past = c.optional_data(3);
    float* y = c.output().data<float>();
    float* present = c.has_output(1) ? c.output(1).data<float>() : nullptr;
    c.pool().for_ranges(shape[0] * shape[1], (length + 8) * taps, [&](int64_t begin, int64_t end, Scratch& scratch) {
      float* line = scratch.take<float>(kept + length);
      std::fill_n(line, kept, 0.0f);
      for (int64_t row = begin; row < end; ++row) {
        const int64_t channel = row % shape[1];
        if (past) std::copy_n(past + row * kept, kept, line);
        std::copy_n(x + row * length, length, line + kept);
        correlate_line(line, weights + channel * taps, taps, bias ? bias[channel] : 0, length, y + row * length);
        if (present) std::copy_n(line + length, kept, present + row * kept);
      }
      if (!silu_) return;
      kernels::unary_simd({.kind = kernels::UnaryFunction::Kind::swish, .alpha = 1}, y + begin * length,
                          y + begin * length, (end - begin) * length);
    });
  }

  bool silu_;
};

}  // namespace

void register_causal_conv(Registry& registry) { registry.add<CausalConvWithState>("CausalConvWithState"); }

}  // namespace tinfer
