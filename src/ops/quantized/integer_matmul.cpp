#include "ops/quantized/integer_matmul.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "core/strided.hpp"
#include "graph/evaluate.hpp"
#include "ops/families.hpp"
#include "ops/linear/matmul.hpp"

namespace tinfer {
namespace {

using Weights = IntegerMatMul::Weights;

Shape batch_of(const Shape& operand) { return operand.slice(0, std::max(operand.rank() - 2, 0)); }

Shape matrices(Shape batch, int64_t rows, int64_t columns) {
  batch.push_back(rows);
  batch.push_back(columns);
  return batch;
}

/// A vector of parameters runs down the rows of the left operand.
Shape down_rows(const Value& parameter) {
  if (parameter.is_none()) return {};
  const Shape& shape = parameter.tensor().shape();
  return shape.rank() == 1 && shape[0] != 1 ? Shape{shape[0], 1} : shape;
}

kernels::PackedBytes layout_of(const Weights& weights) {
  const bool is_vector = weights.shape.rank() == 1;
  return {.depth = weights.shape[is_vector ? 0 : -2],
          .columns = is_vector ? 1 : weights.shape[-1],
          .is_signed = weights.dtype == DType::int8};
}

int64_t packed_bytes(const Weights& weights) { return batch_of(weights.shape).product() * layout_of(weights).bytes(); }

void pack(const Tensor& weights, uint8_t* packed, ThreadPool& pool) {
  const kernels::PackedBytes layout = layout_of({.dtype = weights.dtype(), .shape = weights.shape()});
  for (int64_t matrix = 0; matrix < batch_of(weights.shape()).product(); ++matrix) {
    kernels::pack_bytes(codes_of(weights) + matrix * layout.depth * layout.columns, layout,
                        packed + matrix * layout.bytes(), pool);
  }
}

/// A parameter with `shape`, broadcast to `full`. One that is absent is zeros.
template <class T>
T* spread(const Value& parameter, const Shape& shape, const Shape& full, Scratch& scratch) {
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

template <class T>
T* spread(const Value& parameter, const Shape& full, Scratch& scratch) {
  return spread<T>(parameter, parameter.is_none() ? Shape() : parameter.tensor().shape(), full, scratch);
}

class PackIntegerWeights final : public Op {
 public:
  explicit PackIntegerWeights(const Weights& weights) : weights_(weights) {}

  std::string_view name() const override { return "PackIntegerWeights"; }

  void rules(Rules& r) const override {
    const auto [weights] = r.inputs<1>();
    r.equal(weights.dtype, weights_.dtype);
    r.equal(weights.shape, Dims(weights_.shape.begin(), weights_.shape.end()));
    r.equal(r.output().dtype, DType::uint8);
    r.equal(r.output().shape, {packed_bytes(weights_)});
  }

  void eval(Context& c) const override { pack(c.input(0), codes_of(c.output()), c.pool()); }

 private:
  Weights weights_;
};

}  // namespace

int IntegerMatMul::input(Role role) const {
  constexpr Role kUnscaledInputs[] = {kX, kWeights, kXZero, kWeightZero};
  return scaled_ ? static_cast<int>(role)
                 : static_cast<int>(std::ranges::find(kUnscaledInputs, role) - kUnscaledInputs);
}

OpPtr IntegerMatMul::packer(const Weights& weights) { return make_op<PackIntegerWeights>(weights); }

void IntegerMatMul::rules(Rules& r) const {
  scaled_ ? void(r.inputs<kYZero + 1>()) : void(r.inputs<4>(2));
  const auto term = [&](Role role) { return r.input(input(role)); };
  Fact unpacked;
  Slot unpacked_slot{.fact = &unpacked, .name = "weights"};
  if (packed_) {
    unpacked = Fact::tensor(packed_->dtype, {packed_->shape.begin(), packed_->shape.end()});
    r.equal(term(kWeights).shape, {packed_bytes(*packed_)});
  }
  const Term weights = packed_ ? Term(&unpacked_slot) : term(kWeights);
  const Term y = r.output();
  const DTypeSet code_types = scaled_ ? kByteCodes | kFloat8Codes : kByteCodes;
  for (const Term& codes : {term(kX), weights, term(kYZero)}) r.one_of(codes.dtype, code_types);
  for (const Role scale : {kXScale, kWeightScale, kYScale}) r.one_of(term(scale).dtype, kQuantizedReals);
  r.equal(term(kXZero).dtype, term(kX).dtype);
  r.equal(term(kWeightZero).dtype, weights.dtype);
  scaled_ ? r.equal(y.dtype, term(kYZero).dtype) : r.equal(y.dtype, DType::int32);
  for (const Role single : {kYScale, kYZero}) {
    r.given(term(single).shape, [&](const Dims& shape) { r.equal(product(shape), 1); });
  }
  MatMul(MatMul::Settings{}).relate_shapes(r, term(kX), weights, y);
}

Dim IntegerMatMul::flops(const Facts& inputs, const Facts& outputs) const {
  return 2 * product(*outputs[0].shape) * inputs[kX].dim(-1);
}

void IntegerMatMul::eval(Context& c) const {
  const auto is_float8 = [&](Role role) { return kFloat8Codes.contains(c.input(role).dtype()); };
  if (scaled_ && (is_float8(kX) || is_float8(kWeights) || is_float8(kYZero))) return multiply_as_floats(c);
  Scratch& scratch = c.pool().scratch();
  const Scratch::Frame frame(scratch);
  const Tensor& given = c.input(input(kWeights));
  if (packed_) return multiply(c, *packed_, codes_of(given));
  const Weights weights{.dtype = given.dtype(), .shape = given.shape()};
  auto* packed = scratch.take<uint8_t>(packed_bytes(weights));
  pack(given, packed, c.pool());
  multiply(c, weights, packed);
}

kernels::IntegerEpilogue IntegerMatMul::epilogue(Context& c, const Shape& columns) const {
  if (!scaled_) return {};
  Scratch& scratch = c.pool().scratch();
  const auto single = [&](Role role) { return *elements_as<float>(c.input(role), 0, 1, scratch); };
  const float x_scale = c.input(kXScale).size() == 1 ? single(kXScale) : 1;
  const float y_scale = single(kYScale);
  auto* scales = spread<float>(c.value(kWeightScale), columns, scratch);
  for (float& scale : std::span(scales, columns.product())) scale = x_scale * scale / y_scale;
  return {.column_scales = scales, .zero = single(kYZero), .range = code_range(c.output().dtype())};
}

void IntegerMatMul::multiply(Context& c, const Weights& weights, const uint8_t* packed) const {
  Scratch& scratch = c.pool().scratch();
  const Tensor& x = c.input(kX);
  Tensor& y = c.output();
  const kernels::PackedBytes layout = layout_of(weights);
  Shape x_batch = batch_of(x.shape());
  Shape weight_batch = batch_of(weights.shape);
  Shape batch = y.shape().slice(0, std::max(x_batch.rank(), weight_batch.rank()));
  int64_t rows = x.rank() == 1 ? 1 : x.shape()[-2];
  const Shape by_row = matrices(x_batch, rows, 1);
  const Shape by_column = matrices(weight_batch, 1, layout.columns);
  const Value& x_zero = c.value(input(kXZero));
  const auto* x_zeros = spread<int32_t>(x_zero, down_rows(x_zero), by_row, scratch);
  const auto* weight_zeros = spread<int32_t>(c.value(input(kWeightZero)), by_column, scratch);
  kernels::IntegerEpilogue finish = epilogue(c, by_column);
  if (scaled_ && c.input(kXScale).size() != 1) {
    finish.row_scales = spread<float>(c.value(kXScale), down_rows(c.value(kXScale)), by_row, scratch);
  }
  if (weight_batch.product() == 1) {
    // Matrices that share their right operand make one tall one.
    rows *= batch.product();
    x_batch = weight_batch = batch = Shape();
  }

  const StridedWalk walk(batch, {broadcast_strides(x_batch, batch), broadcast_strides(weight_batch, batch)});
  // Many products are shared among the threads; a few are left to share their own work.
  const int64_t cost = walk.size() < 2 * c.pool().threads() ? 0 : rows * layout.bytes() / 32;
  c.pool().for_ranges(walk.size(), cost, [&](int64_t begin, int64_t end, Scratch&) {
    walk.for_each_run(begin, end, [&](const StridedWalk::Run& run) {
      for (int64_t i = 0; i < run.count; ++i) {
        const int64_t row = (run.offsets[0] + i * walk.inner_stride(0)) * rows;
        const int64_t matrix = run.offsets[1] + i * walk.inner_stride(1);
        kernels::IntegerGemm problem{.rows = rows,
                                     .a = {.data = codes_of(x) + row * layout.depth,
                                           .stride = layout.depth,
                                           .is_signed = x.dtype() == DType::int8,
                                           .zeros = x_zeros + row},
                                     .b = layout,
                                     .b_zeros = weight_zeros + matrix * layout.columns,
                                     .c = y.raw() + (run.position + i) * rows * layout.columns * size_of(y.dtype()),
                                     .c_stride = layout.columns,
                                     .epilogue = finish};
        problem.b.data = packed + matrix * layout.bytes();
        if (finish.column_scales) problem.epilogue.column_scales += matrix * layout.columns;
        if (finish.row_scales) problem.epilogue.row_scales += row;
        kernels::integer_gemm(problem, c.pool());
      }
    });
  });
}

void IntegerMatMul::multiply_as_floats(Context& c) {
  const auto apply = [&](std::string_view op, std::vector<Value> inputs) {
    return evaluate(*Registry::builtin().create(op), std::move(inputs), c.pool());
  };
  const auto real = [&](Role codes, Role scale, Role zero) {
    const auto parameter = [&](Role role) {
      const Tensor values = c.input(role).cast(DType::float32);
      return codes == kX ? values.reshaped(down_rows(values)) : values;
    };
    return apply("Mul", {apply("Sub", {c.input(codes).cast(DType::float32), parameter(zero)}), parameter(scale)});
  };
  const Tensor product = evaluate(MatMul(MatMul::Settings{.tuned = true}),
                                  {real(kX, kXScale, kXZero), real(kWeights, kWeightScale, kWeightZero)}, c.pool());
  c.set_output(
      0, apply("QuantizeLinear", {product.reshaped(c.output().shape()),
                                  c.input(kYScale).cast(DType::float32).reshaped({}), c.input(kYZero).reshaped({})}));
}

void register_integer_matmul(Registry& registry) {
  registry.add<IntegerMatMul>("MatMulInteger", false);
  registry.add<IntegerMatMul>("QLinearMatMul", true);
}

}  // namespace tinfer
