#include "ops/linear/packed_matmul.hpp"

#include "core/error.hpp"
#include "kernels/gemm_weights.hpp"

namespace tinfer {
namespace {

kernels::WeightsFormat weights_format(const PackedMatMul::Settings& settings) {
  return {.depth = settings.depth, .columns = settings.columns, .bf16 = settings.bf16};
}

}  // namespace

void PackWeights::rules(Rules& r) const {
  Dim columns = 0;
  for (int input = 0; input < r.input_count(); input += 2) {
    const Term matrix = r.input(input);
    r.one_of(matrix.dtype, kTypes);
    r.equal(matrix.rank, 2);
    r.equal(matrix.shape[depth_axis()], r.input(0).shape[depth_axis()]);
    r.equal(r.input(input + 1).shape, {matrix.shape[column_axis()]});
    columns = columns + matrix.shape[column_axis()];
  }
  const kernels::WeightsFormat format{
      .depth = r.input(0).shape[depth_axis()].constant().value(), .columns = columns.constant().value(), .bf16 = bf16_};
  r.equal(r.output().dtype, DType::float32);
  r.equal(r.output().shape, {format.size()});
}

void PackWeights::compute(Context& c) const {
  const int64_t depth = c.input(0).shape()[depth_axis()];
  const auto columns_of = [&](int input) { return c.input(input).shape()[column_axis()]; };
  int64_t columns = 0;
  for (int input = 0; input < c.input_count(); input += 2) columns += columns_of(input);
  const kernels::WeightsFormat format{.depth = depth, .columns = columns, .bf16 = bf16_};
  format.pack(c.output().data<float>(), c.pool(), [&](int64_t first, int64_t count, float* packed, Scratch&) {
    int input = 0;
    for (; first >= columns_of(input); input += 2) first -= columns_of(input);
    const kernels::StridedMatrix matrix{.data = c.input(input).data<float>(),
                                        .depth = depth,
                                        .columns = columns_of(input),
                                        .depth_stride = transposed_ ? 1 : columns_of(input),
                                        .column_stride = transposed_ ? depth : 1,
                                        .column_scale = c.optional_data(input + 1)};
    kernels::pack_matrix(matrix.column_slice(first, count), packed);
  });
}

std::string PackedMatMul::details() const {
  const std::string size = format("{} to {}{}", settings_.depth, settings_.columns, settings_.bf16 ? ", bf16" : "");
  return settings_.activation.is_none() ? size : format("{}, {}", size, settings_.activation);
}

void PackedMatMul::rules(Rules& r) const {
  const auto [x, weights, bias, residual] = r.inputs<4>(2);
  const Term y = r.output();
  r.one_of(x.dtype, PackWeights::kTypes);
  r.equal(y.dtype, x.dtype);
  r.equal(weights.shape, {weights_format(settings_).size()});
  r.equal(bias.shape, {settings_.columns});
  r.given(x.shape, [&, x = x](Dims shape) {
    r.equal(x.shape[-1], settings_.depth);
    shape.back() = settings_.columns;
    r.equal(y.shape, shape);
  });
  r.alike(residual, y);
}

Dim PackedMatMul::flops(const Facts&, const Facts& outputs) const {
  return 2 * product(*outputs[0].shape) * settings_.depth;
}

void PackedMatMul::compute(Context& c) const {
  const auto [depth, columns, activation, bf16] = settings_;
  Tensor& y = c.output();
  kernels::gemm({.rows = y.shape().product(0, y.rank() - 1),
                 .a = {.data = c.input(kX).data<float>(), .stride = depth},
                 .b = weights_format(settings_).matrix(c.input(kWeights).data<float>()),
                 .c = y.data<float>(),
                 .c_stride = columns,
                 .epilogue = {.bias = c.optional_data(kBias),
                              .residual = c.optional_data(kResidual),
                              .residual_stride = columns,
                              .activation = activation}},
                c.pool());
}

}  // namespace tinfer
