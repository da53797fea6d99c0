// Operators that are built from others. To add one, write its function and give it a line in the table.

#include "core/error.hpp"
#include "loaders/onnx/microsoft.hpp"
#include "loaders/onnx/translation.hpp"

namespace tinfer {
namespace {

ValueIds expand_constant(Builder& b, OnnxNode& node) {
  for (const std::string_view name : {"value", "sparse_value", "value_float", "value_floats", "value_int", "value_ints",
                                      "value_string", "value_strings"}) {
    if (const auto value = node.attributes.remove(name)) return {b.constant(tensor_of(*value))};
  }
  fail("the attribute 'value' is missing");
}

ValueIds expand_gemm(Builder& b, OnnxNode& node) {
  node.expect_inputs(3);
  const auto scaled = [&](ValueId x, float factor) { return factor == 1 ? x : b("Mul", {x, b.number(factor, x)}); };
  const ValueId product = b("MatMul", {node.input(0), node.input(1)},
                            {{"only_matrices", 1},
                             {"transA", node.attributes.get<int64_t>("transA", 0)},
                             {"transB", node.attributes.get<int64_t>("transB", 0)}});
  const ValueId y = scaled(product, node.attributes.get<float>("alpha", 1));
  const float beta = node.attributes.get<float>("beta", 1);
  // As in BLAS, a zero beta leaves out even the NaNs of C.
  return {node.has_input(2) && beta != 0 ? b("Add", {y, scaled(node.input(2), beta)}) : y};
}

ValueId fold_inputs(Builder& b, const OnnxNode& node, std::string_view binary) {
  ValueId result = node.input(0);
  for (size_t index = 1; index < node.inputs.size(); ++index) result = b(binary, {result, node.input(index)});
  return result;
}

ValueIds expand_extremum(Builder& b, OnnxNode& node) { return {fold_inputs(b, node, node.op)}; }

ValueIds expand_sum(Builder& b, OnnxNode& node) { return {fold_inputs(b, node, "Add")}; }

ValueIds expand_mean(Builder& b, OnnxNode& node) {
  const ValueId sum = fold_inputs(b, node, "Add");
  return {b("Div", {sum, b.number(static_cast<double>(node.inputs.size()), sum)})};
}

// The variance is that of the centred values, which keeps its digits under a large mean.
ValueIds expand_mean_variance_norm(Builder& b, OnnxNode& node) {
  const ValueId x = node.input(0);
  const ValueId axes = b.ints(node.attributes.get<Ints>("axes", {0, 2, 3}));
  const ValueId centred = b("Sub", {x, b("ReduceMean", {x, axes})});
  const ValueId deviation = b("Sqrt", {b("ReduceMean", {b("Mul", {centred, centred}), axes})});
  return {b("Div", {centred, b("Add", {deviation, b.number(1e-9, x)})})};
}

ValueIds expand_swiglu(Builder& b, OnnxNode& node) {
  return {b("Mul", {b("Swish", {node.input(0)}, {{"alpha", node.attributes.get<float>("alpha", 1)}}), node.input(1)})};
}

ValueIds expand_cross_entropy(Builder& b, OnnxNode& node) {
  node.set_input(0, b("LogSoftmax", {node.input(0)}, {{"axis", 1}}));
  return {b("NegativeLogLikelihoodLoss", node.inputs, node.attributes), node.input(0)};
}

ValueIds expand_scatter(Builder& b, OnnxNode& node) { return {b("ScatterElements", node.inputs, node.attributes)}; }

// `upgrade` has given it the inputs and attributes of a Resize.
ValueIds expand_upsample(Builder& b, OnnxNode& node) { return {b("Resize", node.inputs, node.attributes)}; }

constexpr std::pair<std::string_view, Expansion> kExpansions[] = {
    {"Constant", expand_constant},                             //
    {"Gemm", expand_gemm},                                     //
    {"Max", expand_extremum},                                  //
    {"Mean", expand_mean},                                     //
    {"MeanVarianceNormalization", expand_mean_variance_norm},  //
    {"Min", expand_extremum},                                  //
    {"Scatter", expand_scatter},                               //
    {"SoftmaxCrossEntropyLoss", expand_cross_entropy},         //
    {"Sum", expand_sum},                                       //
    {"SwiGLU", expand_swiglu},                                 //
    {"Upsample", expand_upsample},
};

}  // namespace

Expansion find_expansion(std::string_view op) {
  for (const auto table : {decltype(ml_expansions())(kExpansions), ml_expansions()}) {
    for (const auto& [name, expansion] : table) {
      if (name == op) return expansion;
    }
  }
  return find_microsoft_expansion(op);
}

}  // namespace tinfer
