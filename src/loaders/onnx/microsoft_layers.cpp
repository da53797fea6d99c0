// The activations, normalisations and products that ONNX Runtime's optimisers fuse, taken apart for tinfer's own.

#include <algorithm>
#include <array>

#include "core/error.hpp"
#include "loaders/onnx/microsoft.hpp"

namespace tinfer {
namespace {

constexpr float kBertEpsilon = 1e-12F;

// These spell transpositions for any rank.
ValueId rearranged(Builder& b, ValueId x, std::string equation) { return b("Einsum", {x}, {{"equation", equation}}); }
ValueId with_channels_first(Builder& b, ValueId x) { return rearranged(b, x, "n...c->nc..."); }
ValueId with_channels_last(Builder& b, ValueId x) { return rearranged(b, x, "nc...->n...c"); }

// Activations.

ValueIds expand_microsoft_gelu(Builder& b, OnnxNode& node) { return {b("Gelu", node.inputs)}; }

ValueIds expand_bias_gelu(Builder& b, OnnxNode& node) { return {b("Gelu", {b("Add", node.inputs)})}; }

ValueIds expand_fast_gelu(Builder& b, OnnxNode& node) {
  node.expect_inputs(2);
  return {b("Gelu", {plus_input(b, node.input(0), node, 1)}, {{"approximate", "tanh"}})};
}

ValueIds expand_quick_gelu(Builder& b, OnnxNode& node) {
  return {b("Swish", node.inputs, {{"alpha", node.attributes.get<float>("alpha", 1.702F)}})};
}

ValueIds expand_bias_split_gelu(Builder& b, OnnxNode& node) {
  const ValueIds halves = b.add("Split", {b("Add", node.inputs)}, {{"axis", -1}, {"num_outputs", 2}}, 2);
  return {b("Mul", {halves[0], b("Gelu", {halves[1]})})};
}

ValueIds expand_bias_add(Builder& b, OnnxNode& node) {
  node.expect_inputs(3);
  return {b("Add", {b("Add", {node.input(0), node.input(1)}), node.input(2)})};
}

// Normalisations.

/// The result, the means and the inverse deviations. The statistics come from a node of their own: it is dropped
/// unless they are read, and the result keeps the fast kernel.
ValueIds add_norm(Builder& b, std::string_view op, const ValueIds& inputs, const Attributes& attributes,
                  bool with_statistics) {
  ValueIds outputs = with_statistics ? b.add(op, inputs, attributes, 3) : ValueIds(1);
  outputs[0] = b(op, inputs, attributes);
  return outputs;
}

ValueIds expand_simplified_layer_norm(Builder& b, OnnxNode& node) {
  const ValueIds outputs = add_norm(b, "RMSNormalization", node.inputs, node.attributes, node.output_count > 1);
  return {outputs.front(), outputs.back()};
}

// The bias comes first, so that it and then the skip join the product before them.
template <bool kCentred>
ValueIds expand_skip_norm(Builder& b, OnnxNode& node) {
  constexpr size_t kBias = kCentred ? 4 : 3;
  node.expect_inputs(kBias + 1);
  const ValueId sum = b("Add", {plus_input(b, node.input(0), node, kBias), node.input(1)});
  ValueIds inputs{sum, node.input(2)};
  if (kCentred && node.has_input(3)) inputs.push_back(node.input(3));
  ValueIds outputs =
      add_norm(b, kCentred ? "LayerNormalization" : "RMSNormalization", inputs,
               {{"epsilon", node.attributes.get<float>("epsilon", kBertEpsilon)}}, node.output_count > 1);
  outputs.push_back(sum);
  return outputs;
}

ValueIds expand_embed_layer_norm(Builder& b, OnnxNode& node) {
  enum Input : uint8_t { kIds, kSegmentIds, kWords, kPositions, kSegments, kScale, kBias, kMask, kPositionIds };
  node.expect_inputs(kPositionIds + 1);
  node.attributes.find<int64_t>("mask_index_type");  // It only says whether the second output is wanted.
  const ValueId ids = node.input(kIds);
  const auto integer = [&](int64_t value) { return b.constant(Tensor::scalar(value)); };
  const ValueId positions = node.has_input(kPositionIds)
                                ? node.input(kPositionIds)
                                : b("Range", {integer(0), b("Gather", {b("Shape", {ids}), integer(1)}), integer(1)});
  ValueId sum = b("Add", {b("Gather", {node.input(kWords), ids}), b("Gather", {node.input(kPositions), positions})});
  if (node.has_input(kSegmentIds)) sum = b("Add", {sum, b("Gather", {node.input(kSegments), node.input(kSegmentIds)})});
  const ValueId y = b("LayerNormalization", {sum, node.input(kScale), node.input(kBias)},
                      {{"epsilon", node.attributes.get<float>("epsilon", kBertEpsilon)}});
  const ValueId lengths = node.has_input(kMask) ? b("ReduceSum", {node.input(kMask), b.ints({1})}, {{"keepdims", 0}})
                                                : b("Expand", {b.number(0, ids), size_of_axis(b, ids, 0)});
  return {y, lengths, sum};
}

ValueId add_group_norm(Builder& b, const OnnxNode& node, ValueId x) {
  const bool channels_last = node.attributes.get<bool>("channels_last", true);
  const auto activation = node.attributes.get<int64_t>("activation");
  require(activation == 0 || activation == 1, "the attribute 'activation' is {}, expected 0 or 1", activation);
  const auto parameter = [&](size_t index) { return b("CastLike", {node.input(index), x}); };
  ValueId y = b("GroupNormalization", {channels_last ? with_channels_first(b, x) : x, parameter(1), parameter(2)},
                {{"num_groups", node.attributes.get<int64_t>("groups")},
                 {"epsilon", node.attributes.get<float>("epsilon", 1e-5F)}});
  if (activation == 1) y = b("Swish", {y});
  return channels_last ? with_channels_last(b, y) : y;
}

ValueIds expand_microsoft_group_norm(Builder& b, OnnxNode& node) {
  node.expect_inputs(3);
  return {add_group_norm(b, node, node.input(0))};
}

ValueIds expand_skip_group_norm(Builder& b, OnnxNode& node) {
  node.expect_inputs(5);
  refuse_attribute(node, "channels_last", 1);
  // The skip is an image, or one value for each channel of each image.
  const ValueId x = plus_input(b, node.input(0), node, 4);
  const ValueId shape = b("Concat", {b.ints({0, -1}), size_of_axis(b, x, -1)}, {{"axis", 0}});
  const ValueId sum = b.reshape_like(b("Add", {b("Reshape", {x, shape}), b("Reshape", {node.input(3), shape})}), x);
  return {add_group_norm(b, node, sum), sum};
}

// Products.

struct FusedActivation {
  std::string_view op;
  std::array<std::string_view, 2> parameters;
};

constexpr FusedActivation kFusedActivations[] = {
    {"Clip", {"min", "max"}},
    {"Elu", {"alpha"}},
    {"HardSigmoid", {"alpha", "beta"}},
    {"HardSwish", {}},
    {"LeakyRelu", {"alpha"}},
    {"Relu", {}},
    {"Selu", {"alpha", "gamma"}},
    {"Sigmoid", {}},
    {"Softplus", {}},
    {"Softsign", {}},
    {"Tanh", {}},
    {"ThresholdedRelu", {"alpha"}},
};

/// Applies the node's attribute 'activation'. FusedConv lists its parameters, and FusedGemm names each.
ValueId activated(Builder& b, const OnnxNode& node, ValueId x) {
  const auto op = node.attributes.get<std::string>("activation", "");
  const auto listed = node.attributes.get<Floats>("activation_params", {});
  if (op.empty()) return x;
  const auto* activation = std::ranges::find(kFusedActivations, op, &FusedActivation::op);
  if (activation == std::end(kFusedActivations))
    fail(ErrorCode::unsupported, "the activation '{}' is not supported", op);
  ValueIds inputs{x};
  Attributes attributes;
  for (size_t index = 0; index < activation->parameters.size(); ++index) {
    const std::string_view name = activation->parameters[index];
    if (name.empty()) break;
    const auto value =
        index < listed.size() ? listed[index] : node.attributes.find<float>(format("activation_{}", name));
    if (op == "Clip") {
      inputs.push_back(value ? b.number(*value, x) : kNoValue);
    } else if (value) {
      attributes.set(name, *value);
    }
  }
  return b(op, inputs, attributes);
}

ValueIds expand_fused_gemm(Builder& b, OnnxNode& node) {
  return {activated(b, node, find_expansion("Gemm")(b, node)[0])};
}

ValueIds expand_fused_matmul(Builder& b, OnnxNode& node) {
  node.expect_inputs(2);
  const auto operand = [&](size_t index, std::string_view moves_batch) {
    const ValueId x = node.input(index);
    return node.attributes.get<bool>(moves_batch, false) ? rearranged(b, x, "r...c->...rc") : x;
  };
  const auto transposed = [&](ValueId x, std::string_view name) {
    return node.attributes.get<bool>(name, false) ? rearranged(b, x, "...rc->...cr") : x;
  };
  const ValueId y =
      b("MatMul", {transposed(operand(0, "transBatchA"), "transA"), transposed(operand(1, "transBatchB"), "transB")});
  const auto alpha = node.attributes.get<float>("alpha", 1);
  return {alpha == 1 ? y : b("Mul", {y, b.number(alpha, y)})};
}

ValueIds expand_fused_conv(Builder& b, OnnxNode& node) {
  node.expect_inputs(4);
  Attributes geometry;
  for (const std::string_view name : {"auto_pad", "dilations", "group", "kernel_shape", "pads", "strides"}) {
    if (const auto value = node.attributes.remove(name)) geometry.set(name, *value);
  }
  ValueIds inputs{node.input(0), node.input(1)};
  if (node.has_input(2)) inputs.push_back(node.input(2));
  return {activated(b, node, plus_input(b, b("Conv", inputs, geometry), node, 3))};
}

ValueIds expand_nhwc_conv(Builder& b, OnnxNode& node) {
  for (const size_t index : {0, 1}) node.set_input(index, with_channels_first(b, node.input(index)));
  return {with_channels_last(b, b("Conv", node.inputs, node.attributes))};
}

constexpr MicrosoftOperator kLayerOperators[] = {
    {"BiasAdd", expand_bias_add},
    {"BiasGelu", expand_bias_gelu},
    {"BiasSplitGelu", expand_bias_split_gelu},
    {"EmbedLayerNormalization", expand_embed_layer_norm},
    {"FastGelu", expand_fast_gelu},
    {"FusedConv", expand_fused_conv},
    {"FusedGemm", expand_fused_gemm},
    {"FusedMatMul", expand_fused_matmul},
    {"Gelu", expand_microsoft_gelu},
    {"GroupNorm", expand_microsoft_group_norm},
    {"NhwcConv", expand_nhwc_conv},
    {"QuickGelu", expand_quick_gelu},
    {"SimplifiedLayerNormalization", expand_simplified_layer_norm},
    {"SkipGroupNorm", expand_skip_group_norm},
    {"SkipLayerNormalization", expand_skip_norm<true>},
    {"SkipSimplifiedLayerNormalization", expand_skip_norm<false>},
    {"Tokenizer", nullptr, {DType::string}},
};

}  // namespace

MicrosoftOperators microsoft_layer_operators() { return kLayerOperators; }

}  // namespace tinfer
