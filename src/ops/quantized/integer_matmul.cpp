// MatMulInteger and QLinearMatMul.

#include <algorithm>

#include "core/strided.hpp"
#include "graph/evaluate.hpp"
#include "ops/families.hpp"
#include "ops/linear/matmul.hpp"
#include "ops/quantized/integer_product.hpp"

namespace tinfer {
namespace {

class IntegerMatMul final : public IntegerProduct {
 public:
  explicit IntegerMatMul(bool scaled)
      : IntegerProduct(scaled, scaled ? kByteCodes | kFloat8Codes : kByteCodes, kBias) {}

  std::string_view name() const override { return scaled_ ? "QLinearMatMul" : "MatMulInteger"; }

  Dim flops(const Facts& inputs, const Facts& outputs) const override {
    return 2 * product(*outputs[0].shape) * inputs[kX].dim(-1);
  }

  void eval(Context& c) const override {
    const auto is_float8 = [&](Role role) { return kFloat8Codes.contains(c.input(role).dtype()); };
    scaled_ && (is_float8(kX) || is_float8(kWeights) || is_float8(kYZero)) ? multiply_as_floats(c)
                                                                           : IntegerProduct::eval(c);
  }

  OpPtr with_packed(const Weights& weights) const override {
    IntegerMatMul packed = *this;
    packed.packed_ = weights;
    return make_op<IntegerMatMul>(packed);
  }

  int64_t packed_bytes(const Weights& weights) const override {
    return batch_of(weights.shape).product() * layout_of(weights).bytes();
  }

  void pack(const Tensor& weights, const Value& /*zeros*/, uint8_t* packed, ThreadPool& pool) const override {
    const kernels::PackedBytes layout = layout_of({.dtype = weights.dtype(), .shape = weights.shape()});
    for (int64_t matrix = 0; matrix < batch_of(weights.shape()).product(); ++matrix) {
      kernels::pack_bytes(codes_of(weights) + matrix * layout.depth * layout.columns, layout,
                          packed + matrix * layout.bytes(), pool);
    }
  }

 private:
  static Shape batch_of(const Shape& operand) { return operand.slice(0, std::max(operand.rank() - 2, 0)); }

  static Shape matrices(Shape batch, int64_t rows, int64_t columns) {
    batch.push_back(rows);
    batch.push_back(columns);
    return batch;
  }

  /// A vector of parameters runs down the rows of the left operand.
  static Shape down_rows(const Value& parameter) {
    if (parameter.is_none()) return {};
    const Shape& shape = parameter.tensor().shape();
    return shape.rank() == 1 && shape[0] != 1 ? Shape{shape[0], 1} : shape;
  }

  static kernels::PackedBytes layout_of(const Weights& weights) {
    const bool is_vector = weights.shape.rank() == 1;
    return {.depth = weights.shape[is_vector ? 0 : -2],
            .columns = is_vector ? 1 : weights.shape[-1],
            .is_signed = weights.dtype == DType::int8};
  }

  void relate(Rules& r, Term x, Term weights, Term y) const override {
    MatMul(MatMul::Settings{}).relate_shapes(r, x, weights, y);
  }

  void multiply(Context& c, const Weights& weights, const uint8_t* packed) const override {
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

  static void multiply_as_floats(Context& c) {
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
};

}  // namespace

void register_integer_matmul(Registry& registry) {
  registry.add<IntegerMatMul>("MatMulInteger", false);
  registry.add<IntegerMatMul>("QLinearMatMul", true);
}

}  // namespace tinfer
