#include "ops/quantized/integer_product.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "core/strided.hpp"

namespace tinfer {
namespace {

class PackIntegerWeights final : public Op {
 public:
  PackIntegerWeights(OpPtr product, const IntegerProduct::Weights& weights)
      : product_(std::move(product)), weights_(weights) {}

  std::string_view name() const override { return "PackIntegerWeights"; }

  void rules(Rules& r) const override {
    const auto [weights, zeros] = r.inputs<2>(1);
    for (const Term& term : {weights, zeros}) r.equal(term.dtype, weights_.dtype);
    r.equal(weights.shape, Dims(weights_.shape.begin(), weights_.shape.end()));
    r.equal(r.output().dtype, DType::uint8);
    r.equal(r.output().shape, {product().packed_bytes(weights_)});
  }

  void eval(Context& c) const override { product().pack(c.input(0), c.value(1), codes_of(c.output()), c.pool()); }

 private:
  const IntegerProduct& product() const { return static_cast<const IntegerProduct&>(*product_); }

  OpPtr product_;
  IntegerProduct::Weights weights_;
};

}  // namespace

int IntegerProduct::input(Role role) const {
  constexpr Role kUnscaledInputs[] = {kX, kWeights, kXZero, kWeightZero};
  return scaled_ ? static_cast<int>(role)
                 : static_cast<int>(std::ranges::find(kUnscaledInputs, role) - kUnscaledInputs);
}

void IntegerProduct::rules(Rules& r) const {
  scaled_ ? void(r.inputs<kBias + 1>(kBias)) : void(r.inputs<4>(2));
  require(r.input_count() <= most_inputs_, "expected at most {} inputs, got {}", most_inputs_, r.input_count());
  const auto term = [&](Role role) { return r.input(input(role)); };
  Fact unpacked;
  Slot unpacked_slot{.fact = &unpacked, .name = "weights"};
  if (packed_) {
    unpacked = Fact::tensor(packed_->dtype, {packed_->shape.begin(), packed_->shape.end()});
    r.equal(term(kWeights).shape, {packed_bytes(*packed_)});
  }
  const Term weights = packed_ ? Term(&unpacked_slot) : term(kWeights);
  const Term y = r.output();
  for (const Term& codes : {term(kX), weights, term(kYZero)}) r.one_of(codes.dtype, codes_);
  for (const Role scale : {kXScale, kWeightScale, kYScale}) r.one_of(term(scale).dtype, kQuantizedReals);
  r.equal(term(kXZero).dtype, term(kX).dtype);
  r.equal(term(kWeightZero).dtype, weights.dtype);
  r.equal(term(kBias).dtype, DType::int32);
  scaled_ ? r.equal(y.dtype, term(kYZero).dtype) : r.equal(y.dtype, DType::int32);
  for (const Role single : {kYScale, kYZero}) {
    r.given(term(single).shape, [&](const Dims& shape) { r.equal(product(shape), 1); });
  }
  relate(r, term(kX), weights, y);
}

void IntegerProduct::eval(Context& c) const {
  Scratch& scratch = c.pool().scratch();
  const Scratch::Frame frame(scratch);
  const Tensor& given = c.input(input(kWeights));
  if (packed_) return multiply(c, *packed_, codes_of(given));
  const Weights weights{.dtype = given.dtype(), .shape = given.shape()};
  auto* packed = scratch.take<uint8_t>(packed_bytes(weights));
  pack(given, c.value(input(kWeightZero)), packed, c.pool());
  multiply(c, weights, packed);
}

OpPtr IntegerProduct::packer(const Weights& weights) const {
  return make_op<PackIntegerWeights>(with_packed(weights), weights);
}

template <class T>
T* IntegerProduct::spread(const Value& parameter, const Shape& shape, const Shape& full, Scratch& scratch) {
  T* values = scratch.take<T>(full.product());
  const T* given = parameter.is_none() ? nullptr : elements_as<T>(parameter.tensor(), 0, shape.product(), scratch);
  if (shape.product() == 1) {
    std::fill_n(values, full.product(), given ? *given : T{0});
    return values;
  }
  bool fits = shape.rank() <= full.rank();
  for (int axis = -shape.rank(); fits && axis < 0; ++axis) fits = shape[axis] == 1 || shape[axis] == full[axis];
  require(fits, "a scale or zero point has the shape {}, expected one that broadcasts to {}",
          parameter.tensor().shape(), full);
  const StridedWalk walk(full, {broadcast_strides(shape, full)});
  walk.for_each_run([&](const StridedWalk::Run& run) {
    for (int64_t i = 0; i < run.count; ++i) values[run.position + i] = given[run.offsets[0] + i * walk.inner_stride(0)];
  });
  return values;
}

template int32_t* IntegerProduct::spread(const Value&, const Shape&, const Shape&, Scratch&);
template float* IntegerProduct::spread(const Value&, const Shape&, const Shape&, Scratch&);

kernels::IntegerEpilogue IntegerProduct::epilogue(Context& c, const Shape& columns) const {
  if (!scaled_) return {};
  Scratch& scratch = c.pool().scratch();
  const auto single = [&](Role role) { return *elements_as<float>(c.input(role), 0, 1, scratch); };
  const float x_scale = c.input(kXScale).size() == 1 ? single(kXScale) : 1;
  const float y_scale = single(kYScale);
  auto* scales = spread<float>(c.value(kWeightScale), columns, scratch);
  for (float& scale : std::span(scales, columns.product())) scale = x_scale * scale / y_scale;
  return {.bias = c.has_input(kBias) ? c.input(kBias).data<int32_t>() : nullptr,
          .column_scales = scales,
          .zero = single(kYZero),
          .range = code_range(c.output().dtype())};
}

}  // namespace tinfer
