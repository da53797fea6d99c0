// ONNX Runtime's fused integer products, taken apart into the standard forms that the optimizer knows.

#include <algorithm>

#include "loaders/onnx/microsoft.hpp"

namespace tinfer {
namespace {

constexpr DTypeSet kMicrosoftBytes{DType::int8, DType::uint8};

ValueId as_float32(Builder& b, ValueId x) { return b.cast(x, DType::float32); }

ValueIds expand_dynamic_quantize_matmul(Builder& b, OnnxNode& node) {
  node.expect_inputs(5);
  const ValueIds x = b.add("DynamicQuantizeLinear", {node.input(0)}, {}, 3);
  const ValueId product = multiply_codes(b, {x[0], x[1], x[2]}, {node.input(1), node.input(2), node.optional_input(3)});
  return {plus_input(b, product, node, 4)};
}

ValueIds expand_matmul_integer_to_float(Builder& b, OnnxNode& node) {
  node.expect_inputs(7);
  const ValueId product = multiply_codes(b, {node.input(0), node.input(2), node.optional_input(4)},
                                         {node.input(1), node.input(3), node.optional_input(5)});
  return {plus_input(b, product, node, 6)};
}

ValueIds expand_qgemm(Builder& b, OnnxNode& node) {
  enum Input : uint8_t { kA, kAScale, kAZero, kB, kBScale, kBZero, kC, kYScale, kYZero };
  node.expect_inputs(kYZero + 1);
  const auto transposes_b = node.attributes.get<int64_t>("transB", 0);
  const ValueId alpha = b.constant(Tensor::scalar(node.attributes.get<float>("alpha", 1)));
  const ValueId a_scale = b("Mul", {node.input(kAScale), alpha});
  const ValueId left = b("DequantizeLinear", {node.input(kA), a_scale, node.input(kAZero)});
  const ValueId right = b("DequantizeLinear", {node.input(kB), node.input(kBScale), node.input(kBZero)},
                          {{"axis", transposes_b != 0 ? 0 : 1}});
  ValueId y =
      b("MatMul", {left, right},
        {{"only_matrices", 1}, {"transA", node.attributes.get<int64_t>("transA", 0)}, {"transB", transposes_b}});
  if (node.has_input(kC)) {
    // The bias is in the units of the sums.
    y = b("Add", {y, b("Mul", {as_float32(b, node.input(kC)), b("Mul", {a_scale, node.input(kBScale)})})});
  }
  return {node.has_input(kYScale) ? b("QuantizeLinear", {y, node.input(kYScale), node.input(kYZero)}) : y};
}

/// Only the weights keep their rounding: they are dequantised at load, and the cell runs in float32.
ValueIds expand_dynamic_quantize_lstm(Builder& b, OnnxNode& node) {
  enum Input : uint8_t { kX, kInputWeights, kStateWeights, kFirstScale = 8, kInputCount = 12 };
  node.expect_inputs(kInputCount);
  for (const size_t weights : {kInputWeights, kStateWeights}) {
    const auto parameter = [&](size_t index) {
      return b("Reshape", {as_float32(b, node.input(kFirstScale + 2 * (weights - 1) + index)), b.ints({0, 1, -1})});
    };
    const ValueId real = b("Mul", {b("Sub", {as_float32(b, node.input(weights)), parameter(1)}), parameter(0)});
    node.inputs[weights] = b("Transpose", {real}, {{"perm", Ints{0, 2, 1}}});
  }
  node.inputs.resize(kFirstScale);
  return b.add("LSTM", node.inputs, node.attributes, std::min(node.output_count, 3));
}

constexpr MicrosoftOperator kIntegerProductOperators[] = {
    {"DynamicQuantizeLSTM", expand_dynamic_quantize_lstm, {DType::float32}},
    {"DynamicQuantizeMatMul", expand_dynamic_quantize_matmul, {DType::float32}},
    {"MatMulIntegerToFloat", expand_matmul_integer_to_float, kMicrosoftBytes},
    {"QGemm", expand_qgemm, kMicrosoftBytes},
};

}  // namespace

ValueId multiply_codes(Builder& b, const CodedOperand& x, const CodedOperand& weights) {
  const ValueId sums = b("MatMulInteger", {x.codes, weights.codes, x.zero, weights.zero});
  return b("Mul", {as_float32(b, sums), b("Mul", {x.scale, weights.scale})});
}

MicrosoftOperators microsoft_integer_product_operators() { return kIntegerProductOperators; }

}  // namespace tinfer
