// The operators on block-quantised weights, as a dequantisation and the ordinary operator. The optimizer joins the two.

#include "core/error.hpp"
#include "loaders/onnx/microsoft.hpp"
#include "ops/quantized/narrow_codes.hpp"

namespace tinfer {
namespace {

ValueIds expand_matmul_nbits(Builder& b, OnnxNode& node) {
  node.expect_inputs(6);
  const ValueId weights = b(make_op<DequantizeNBits>(node.attributes),
                            {node.input(1), node.input(2), node.optional_input(3), node.optional_input(4)});
  const ValueId y = b("MatMul", {node.input(0), weights}, {{"transB", 1}});
  return {plus_input(b, y, node, 5)};
}

ValueIds expand_gather_block_quantized(Builder& b, OnnxNode& node) {
  node.expect_inputs(4);
  const Attributes& attributes = node.attributes;
  const OpPtr unpack = make_op<UnpackCodes>(attributes.get<int64_t>("bits", 4), !node.has_input(3));
  ValueIds inputs{b(unpack, {node.input(0)}), node.input(2)};
  if (node.has_input(3)) inputs.push_back(b(unpack, {node.input(3), node.input(2)}));
  const ValueId table = b("DequantizeLinear", inputs,
                          {{"axis", attributes.get<int64_t>("quantize_axis", 1)},
                           {"block_size", attributes.get<int64_t>("block_size", 128)}});
  return {b("Gather", {table, node.input(1)}, {{"axis", attributes.get<int64_t>("gather_axis", 0)}})};
}

constexpr MicrosoftOperator kBlockOperators[] = {
    {"GatherBlockQuantized", expand_gather_block_quantized, {DType::uint8, DType::uint4, DType::int4}},
    {"MatMulNBits", expand_matmul_nbits},
};

}  // namespace

MicrosoftOperators microsoft_block_operators() { return kBlockOperators; }

}  // namespace tinfer
