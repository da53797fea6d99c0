#include "ops/quantized/block_matmul.hpp"

#include "core/error.hpp"
#include "ops/quantized/codes.hpp"

namespace tinfer {

void PackBlocks::rules(Rules& r) const {
  const auto [codes, scales, zeros] = r.inputs<3>(format_.has_floats()                    ? 1
                                                  : format_.zero_type == DType::undefined ? 2
                                                                                          : 3);
  r.equal(codes.dtype, format_.has_floats() ? format_.scale_type : DType::uint8);
  r.equal(codes.rank, 2);
  r.equal(codes.shape[0], format_.columns);
  r.equal(scales.dtype, format_.scale_type);
  r.equal(scales.shape, {format_.columns, ceil_div(format_.depth, source_block_)});
  if (zeros) r.equal(zeros.dtype, format_.zero_type);
  r.equal(zeros.shape, scales.shape);
  r.equal(r.output().dtype, DType::uint8);
  r.equal(r.output().shape, {format_.bytes()});
}

void PackBlocks::eval(Context& c) const {
  kernels::pack_blocks(format_,
                       {.codes = c.input(0).raw(),
                        .column_bytes = static_cast<int64_t>(c.input(0).bytes()) / format_.columns,
                        .scales = c.has_input(1) ? c.input(1).raw() : nullptr,
                        .zeros = c.has_input(2) ? c.input(2).raw() : nullptr,
                        .block = source_block_},
                       c.output().raw(), c.pool());
}

std::string BlockMatMul::details() const {
  const kernels::BlockFormat& weights = settings_.format;
  const std::string kind = weights.has_floats() ? format("{}", weights.scale_type)
                                                : format("{} bits in blocks of {}", weights.bits, weights.block);
  const std::string text =
      format("{} to {}, {}{}", weights.depth, weights.columns, kind, settings_.may_round ? ", int8" : "");
  return settings_.activation.is_none() ? text : format("{}, {}", text, settings_.activation);
}

void BlockMatMul::rules(Rules& r) const {
  const auto [x, weights, bias, residual, gate] = r.inputs<kInputCount>(2);
  const Term y = r.output();
  r.one_of(x.dtype, kQuantizedReals);
  r.equal(y.dtype, x.dtype);
  r.equal(x.shape[-1], settings_.format.depth);
  r.equal(weights.shape, {settings_.format.bytes()});
  r.equal(bias.shape, {settings_.format.columns});
  r.given(x.shape, [&](Dims shape) {
    shape.back() = settings_.format.columns;
    r.equal(y.shape, shape);
  });
  r.alike(residual, y);
  r.alike(gate, y);
}

Dim BlockMatMul::flops(const Facts&, const Facts& outputs) const {
  return 2 * product(*outputs[0].shape) * settings_.format.depth;
}

void BlockMatMul::compute(Context& c) const {
  kernels::block_gemm({.rows = c.output().size() / settings_.format.columns,
                       .a = c.optional_data(kX),
                       .format = settings_.format,
                       .weights = c.input(kWeights).raw(),
                       .c = c.output().data<float>(),
                       .bias = c.optional_data(kBias),
                       .residual = c.optional_data(kResidual),
                       .activation = settings_.activation,
                       .gate = c.optional_data(kGate),
                       .may_round = settings_.may_round},
                      c.pool());
}

}  // namespace tinfer
