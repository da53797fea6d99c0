// The QLinear operators other than matrix products. Each but QLinearConv is a float operator between DequantizeLinear
// and QuantizeLinear, and the optimizer brings that back to integers.

#include "core/error.hpp"
#include "loaders/onnx/microsoft.hpp"

namespace tinfer {
namespace {

/// The numbers of the codes at input `index`, whose scale and zero point follow them.
ValueId real_input(Builder& b, const OnnxNode& node, size_t index) {
  return b("DequantizeLinear", {node.input(index), node.input(index + 1), node.optional_input(index + 2)});
}

/// Quantises by the scale at input `index` and the zero point after it. Without that, the codes are like the first
/// input.
ValueIds coded_output(Builder& b, const OnnxNode& node, ValueId real, size_t index) {
  const ValueId zero = node.has_input(index + 1) ? node.input(index + 1) : b.number(0, node.input(0));
  return {b("QuantizeLinear", {real, node.input(index), zero})};
}

/// "Add" for "com.microsoft.QLinearAdd".
std::string float_operator(const OnnxNode& node) {
  constexpr std::string_view kPrefix = "QLinear";
  return node.op.substr(node.op.find(kPrefix) + kPrefix.size());
}

ValueIds expand_qlinear_unary(Builder& b, OnnxNode& node) {
  return coded_output(b, node, b(float_operator(node), {real_input(b, node, 0)}, node.attributes), 3);
}

ValueIds expand_qlinear_binary(Builder& b, OnnxNode& node) {
  return coded_output(b, node, b(float_operator(node), {real_input(b, node, 0), real_input(b, node, 3)}), 6);
}

void restate_data_format(Attributes& attributes) {
  const bool channels_last = attributes.get<bool>("channels_last", false);
  attributes.remove("channels_last");
  if (channels_last) attributes.set("data_format", std::string("NHWC"));
}

ValueIds expand_qlinear_pool(Builder& b, OnnxNode& node) {
  restate_data_format(node.attributes);
  return expand_qlinear_unary(b, node);
}

ValueIds expand_qlinear_conv(Builder& b, OnnxNode& node) {
  restate_data_format(node.attributes);
  return {b("QLinearConv", node.inputs, node.attributes)};
}

ValueIds expand_qlinear_softmax(Builder& b, OnnxNode& node) {
  OnnxNode softmax;
  softmax.op = "Softmax";
  softmax.opset = node.attributes.get<int64_t>("opset");
  softmax.inputs = {real_input(b, node, 0)};
  softmax.attributes = {{"axis", node.attributes.get<int64_t>("axis", -1)}};
  return coded_output(b, node, translate(b, softmax)[0], 3);
}

ValueIds expand_qlinear_mean(Builder& b, OnnxNode& node) {
  const ValueId mean = b("ReduceMean", {real_input(b, node, 0), b.ints(node.attributes.get<Ints>("axes", {}))},
                         {{"keepdims", node.attributes.get<int64_t>("keepdims", 1)}});
  return coded_output(b, node, mean, 3);
}

ValueIds expand_qlinear_where(Builder& b, OnnxNode& node) {
  return coded_output(b, node, b("Where", {node.input(0), real_input(b, node, 1), real_input(b, node, 4)}), 7);
}

ValueIds expand_qlinear_concat(Builder& b, OnnxNode& node) {
  require(node.inputs.size() % 3 == 2 && node.has_input(1),
          "expected a scale, a zero point and then three inputs for each part, got {} inputs", node.inputs.size());
  ValueIds parts;
  for (size_t index = 2; index < node.inputs.size(); index += 3) parts.push_back(real_input(b, node, index));
  return coded_output(b, node, b("Concat", parts, node.attributes), 0);
}

ValueIds expand_microsoft_quantization(Builder& b, OnnxNode& node) {
  return {b(node.op.substr(kMicrosoftDomain.size() + 1), node.inputs, node.attributes)};
}

constexpr DTypeSet kQLinearCodes{DType::int8, DType::uint8};
constexpr DTypeSet kMicrosoftCodes = kQLinearCodes | DTypeSet{DType::int4, DType::uint4, DType::int16, DType::uint16};

constexpr MicrosoftOperator kQLinearOperators[] = {
    {"DequantizeLinear", expand_microsoft_quantization, kMicrosoftCodes | DTypeSet{DType::int32}},
    {"QLinearAdd", expand_qlinear_binary, kQLinearCodes},
    {"QLinearAveragePool", expand_qlinear_pool, kQLinearCodes},
    {"QLinearConcat", expand_qlinear_concat, kQLinearCodes},
    {"QLinearConv", expand_qlinear_conv, kQLinearCodes},
    {"QLinearGlobalAveragePool", expand_qlinear_pool, kQLinearCodes},
    {"QLinearLeakyRelu", expand_qlinear_unary, kQLinearCodes},
    {"QLinearMul", expand_qlinear_binary, kQLinearCodes},
    {"QLinearReduceMean", expand_qlinear_mean, kQLinearCodes},
    {"QLinearSigmoid", expand_qlinear_unary, kQLinearCodes},
    {"QLinearSoftmax", expand_qlinear_softmax, kQLinearCodes},
    {"QLinearWhere", expand_qlinear_where, kQLinearCodes},
    {"QuantizeLinear", expand_microsoft_quantization},
};

}  // namespace

MicrosoftOperators microsoft_qlinear_operators() { return kQLinearOperators; }

}  // namespace tinfer
