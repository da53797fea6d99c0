#include "ops/quantized/quantized_matmul.hpp"

#include "core/error.hpp"
#include "ops/quantized/codes.hpp"
#include "ops/quantized/linear_quantization.hpp"

namespace tinfer {
namespace {

/// Makes the rows of `x` the left operand of `product`.
void quantize_each_row(const float* x, kernels::IntegerGemm& product, ThreadPool& pool) {
  const int64_t depth = product.b.depth;
  auto* codes = pool.scratch().take<uint8_t>(product.rows * depth);
  auto* scales = pool.scratch().take<float>(product.rows);
  auto* zeros = pool.scratch().take<int32_t>(product.rows);
  pool.for_ranges(product.rows, depth, [&](int64_t begin, int64_t end, Scratch&) {
    for (int64_t row = begin; row < end; ++row) {
      const auto [low, high] = kernels::find_extremes(x + row * depth, depth);
      const CodeScale found = scale_over_range(low, high);
      found.quantize(x + row * depth, depth, codes + row * depth);
      scales[row] = found.scale;
      zeros[row] = found.zero;
    }
  });
  product.a = {.data = codes, .stride = depth, .is_signed = false, .zeros = zeros};
  product.epilogue.row_scales = scales;
}

}  // namespace

void PackByteWeights::rules(Rules& r) const {
  const auto [matrix] = r.inputs<1>();
  r.equal(matrix.dtype, layout_.is_signed ? DType::int8 : DType::uint8);
  r.equal(matrix.shape, transposed_ ? Dims{layout_.columns, layout_.depth} : Dims{layout_.depth, layout_.columns});
  r.equal(r.output().dtype, DType::uint8);
  r.equal(r.output().shape, {layout_.bytes()});
}

void PackByteWeights::eval(Context& c) const {
  const auto pack = transposed_ ? kernels::pack_transposed_bytes : kernels::pack_bytes;
  pack(codes_of(c.input(0)), layout_, codes_of(c.output()), c.pool());
}

std::string QuantizedMatMul::details() const {
  const std::string size = format("{} to {}", settings_.layout.depth, settings_.layout.columns);
  return settings_.epilogue.activation.is_none() ? size : format("{}, {}", size, settings_.epilogue.activation);
}

void QuantizedMatMul::rules(Rules& r) const {
  const auto [x, weights, scales, x_scale, x_zero, weight_zeros, bias, residual] = r.inputs<kInputCount>(kXScale);
  const kernels::PackedBytes& layout = settings_.layout;
  const Term y = r.output();
  r.one_of(x.dtype, kByteCodes | DTypeSet{DType::float32});
  r.equal(x_zero.dtype, x.dtype);
  r.equal(weight_zeros.dtype, DType::int32);
  for (const Term& term : {scales, x_scale, bias}) r.equal(term.dtype, DType::float32);
  r.one_of(residual.dtype, kByteCodes | DTypeSet{DType::float32});
  r.equal(y.dtype, settings_.result);
  r.equal(weights.shape, {layout.bytes()});
  for (const Term& term : {scales, weight_zeros, bias}) r.equal(term.shape, {layout.columns});
  for (const Term& term : {x_scale, x_zero})
    r.given(term.shape, [&](const Dims& shape) { r.equal(product(shape), 1); });
  r.given(x.shape, [&, x = x](Dims shape) {
    r.equal(x.shape[-1], layout.depth);
    shape.back() = layout.columns;
    r.equal(y.shape, shape);
  });
  r.equal(residual.shape, y.shape);
}

Dim QuantizedMatMul::flops(const Facts&, const Facts& outputs) const {
  return 2 * product(*outputs[0].shape) * settings_.layout.depth;
}

kernels::IntegerEpilogue QuantizedMatMul::epilogue(Context& c) const {
  const int64_t columns = settings_.layout.columns;
  kernels::IntegerEpilogue finish = settings_.epilogue;
  finish.column_scales = c.input(kScales).data<float>();
  if (c.has_input(kXScale)) finish.scale = *c.input(kXScale).data<float>();
  finish.real_bias = c.optional_data(kBias);
  if (c.has_input(kResidual)) {
    const Tensor& residual = c.input(kResidual);
    finish.residual.stride = columns;
    finish.residual.is_signed = residual.dtype() == DType::int8;
    if (residual.dtype() == DType::float32) {
      finish.residual.floats = residual.data<float>();
    } else {
      finish.residual.codes = codes_of(residual);
    }
  }
  finish.gives_floats = settings_.result == DType::float32;
  if (finish.gives_floats) return finish;
  finish.range = code_range(settings_.result);
  if (finish.real_bias || !finish.only_scales_and_shifts()) {
    finish.output_scale = 1 / settings_.result_step;
    return finish;
  }
  // One factor for each column rounds exactly as QLinearMatMul does.
  auto* scales = c.pool().scratch().take<float>(columns);
  for (int64_t i = 0; i < columns; ++i) scales[i] = finish.column_scales[i] / settings_.result_step;
  finish.column_scales = scales;
  return finish;
}

void QuantizedMatMul::eval(Context& c) const {
  Scratch& scratch = c.pool().scratch();
  const Scratch::Frame frame(scratch);
  const Tensor& x = c.input(kX);
  Tensor& y = c.output();
  kernels::PackedBytes weights = settings_.layout;
  weights.data = codes_of(c.input(kWeights));
  const int32_t zero = c.has_input(kXZero) ? *elements_as<int32_t>(c.input(kXZero), 0, 1, scratch) : 0;
  kernels::IntegerGemm product{
      .rows = y.shape().product(0, y.rank() - 1),
      .a = {.data = codes_of(x), .stride = weights.depth, .is_signed = x.dtype() == DType::int8, .zero = zero},
      .b = weights,
      .b_zeros = c.optional_data<int32_t>(kWeightZeros),
      .c = y.raw(),
      .c_stride = weights.columns,
      .epilogue = epilogue(c)};
  if (x.dtype() == DType::float32) quantize_each_row(x.data<float>(), product, c.pool());
  kernels::integer_gemm(product, c.pool());
}

}  // namespace tinfer
