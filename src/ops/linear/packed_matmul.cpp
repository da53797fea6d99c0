#include "ops/linear/packed_matmul.hpp"

#include "kernels/gemm.hpp"

namespace tinfer {
namespace {

const float* floats_if_present(const Context& c, int input) {
  return c.has_input(input) ? c.input(input).data<float>() : nullptr;
}

}  // namespace

void PackMatrices::rules(Rules& r) const {
  Dim size = 0;
  for (int input = 0; input < r.input_count(); input += 2) {
    const Term matrices = r.input(input);
    r.one_of(matrices.dtype, kTypes);
    r.at_least(matrices.rank, 2);
    Dim packed;
    r.given(matrices.shape, [&](const Dims& shape) {
      const Dim columns = matrices.shape[column_axis()];
      const int64_t step = kernels::packed_size(1, 1);
      packed = product(std::span(shape).first(shape.size() - 2)) * matrices.shape[depth_axis()] *
               ceil_div(columns, step) * step;
      r.equal(r.input(input + 1).shape, {columns});
    });
    size = size + packed;
  }
  r.equal(r.output().dtype, DType::float32);
  r.equal(r.output().shape, {size});
}

void PackMatrices::compute(Context& c) const {
  float* packed = c.output().data<float>();
  for (int input = 0; input < c.input_count(); input += 2) {
    const Tensor& matrices = c.input(input);
    const int64_t depth = matrices.shape()[depth_axis()];
    const int64_t columns = matrices.shape()[column_axis()];
    for (int64_t start = 0; start < matrices.size(); start += depth * columns) {
      kernels::pack_matrix({.data = matrices.data<float>() + start,
                            .depth = depth,
                            .columns = columns,
                            .depth_stride = transposed_ ? 1 : columns,
                            .column_stride = transposed_ ? depth : 1,
                            .column_scale = floats_if_present(c, input + 1)},
                           packed, c.pool());
      packed += kernels::packed_size(depth, columns);
    }
  }
}

std::string PackedMatMul::details() const {
  const std::string size = format("{} to {}", settings_.depth, settings_.columns);
  return settings_.activation.is_none() ? size : format("{}, {}", size, settings_.activation);
}

void PackedMatMul::rules(Rules& r) const {
  const auto [x, weights, bias, residual] = r.inputs<4>(2);
  const Term y = r.output();
  r.one_of(x.dtype, PackMatrices::kTypes);
  r.equal(y.dtype, x.dtype);
  r.equal(weights.shape, {kernels::packed_size(settings_.depth, settings_.columns)});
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
  const auto [depth, columns, activation] = settings_;
  Tensor& y = c.output();
  kernels::gemm({.rows = y.shape().product(0, y.rank() - 1),
                 .a = {.data = c.input(kX).data<float>(), .stride = depth},
                 .b = {.data = c.input(kWeights).data<float>(), .depth = depth, .columns = columns},
                 .c = y.data<float>(),
                 .c_stride = columns,
                 .epilogue = {.bias = floats_if_present(c, kBias),
                              .residual = floats_if_present(c, kResidual),
                              .residual_stride = columns,
                              .activation = activation}},
                c.pool());
}

}  // namespace tinfer
