// The builtin operators that TensorFlow lacks, or has with its weights in another layout.
#include <algorithm>

#include "loaders/tensorflow/sizes.hpp"
#include "loaders/tflite/operators.hpp"

namespace tinfer {
namespace {

using enum tflite::Builtin;

ValueId add_clip(Builder& b, ValueId x, double low, double high) {
  return b("Clip", {x, b.number(low, x), b.number(high, x)});
}

Shape weight_shape(const TfLiteNode& node, size_t index, int rank) {
  const Shape shape = shape_of_tensor(node.tensor(index));
  require(shape.rank() == rank && std::ranges::min(shape) > 0, "input {} has the shape {}, expected {} positive sizes",
          index, shape, rank);
  return shape;
}

/// The channels of the image, if the file has them.
std::optional<int64_t> image_channels(const TfLiteNode& node) {
  const auto shape = declaration_of_tensor(node.tensor(0)).shape.value();
  return shape.size() == 4 ? shape[3].value : std::nullopt;
}

/// `perm` brings the weights to the order of Conv's.
ValueId add_convolution(const TfLiteNode& node, const auto& options, const Ints& perm, int64_t groups) {
  const Attributes attributes{{"data_format", std::string("NHWC")},
                              {"auto_pad", std::string(is_same_padding(options.padding()) ? "SAME_UPPER" : "VALID")},
                              {"strides", Ints{options.stride_h(), options.stride_w()}},
                              {"dilations", Ints{options.dilation_h(), options.dilation_w()}},
                              {"group", std::max<int64_t>(groups, 1)}};
  return node.b("Conv", {node.real(0), node.weights(perm), node.optional_real(2)}, attributes);
}

ValueId conv_layer(const TfLiteNode& node) {
  const int64_t groups = image_channels(node).value_or(0) / weight_shape(node, 1, 4)[3];
  return add_convolution(node, or_empty(node.op.options_as_Conv()), {0, 3, 1, 2}, groups);
}

ValueId depthwise_layer(const TfLiteNode& node) {
  const auto& options = or_empty(node.op.options_as_Depthwise());
  const int64_t groups = image_channels(node).value_or(weight_shape(node, 1, 4)[3] / std::max(options.multiplier(), 1));
  return add_convolution(node, options, {3, 0, 1, 2}, groups);
}

ValueId fully_connected_layer(const TfLiteNode& node) {
  Builder& b = node.b;
  const auto& options = or_empty(node.op.options_as_FullyConnected());
  if (options.weights_format() != 0) fail(ErrorCode::unsupported, "shuffled weights are not supported");
  const ValueId weights = node.weights();
  ValueId x = node.real(0);
  if (!options.keep_dims()) {
    x = b("Reshape", {x, b("Concat", {b.ints({-1}), b("Shape", {weights}, {{"start", 1}})}, {{"axis", 0}})});
  }
  const ValueId product = b("MatMul", {x, b("Transpose", {weights}, {{"perm", Ints{1, 0}}})});
  return node.has_input(2) ? b("Add", {product, node.real(2)}) : product;
}

ValueId l2_normalization_layer(const TfLiteNode& node) {
  constexpr double kLeastNorm = 1e-6;
  Builder& b = node.b;
  const ValueId x = node.real(0);
  return b("Div", {x, b("Max", {b("ReduceL2", {x, b.ints({-1})}), b.number(kLeastNorm, x)})});
}

ValueId gelu_layer(const TfLiteNode& node) {
  const bool approximate = or_empty(node.op.options_as_Gelu()).first();
  return node.b("Gelu", {node.real(0)}, {{"approximate", std::string(approximate ? "tanh" : "none")}});
}

ValueId dequantize_layer(const TfLiteNode& node) {
  if (is_quantized(node.tensor(0))) return node.real(0);
  return node.b.cast(node.stored(0), dtype_of_tensor(node.result()));
}

/// From the shapes of a tensor and of its update.
SizeLists room_around_update(const SizeLists& shapes) {
  Dims room = shapes[0];
  bool fits = room.size() == shapes[1].size();
  for (size_t axis = 0; fits && axis < room.size(); ++axis) {
    room[axis] = room[axis] - shapes[1][axis];
    fits = room[axis].constant().value_or(0) >= 0;
  }
  require(fits, "an update of the shape {} does not fit into {}", shapes[1], shapes[0]);
  return {room};
}

/// The update is moved inside the tensor if it would stick out.
ValueId update_slice_layer(const TfLiteNode& node) {
  Builder& b = node.b;
  const ValueId x = node.real(0);
  const ValueId update = node.real(1);
  const ValueId sizes = b("Shape", {update});
  const ValueId room = compute_sizes(b, "room", {b("Shape", {x}), sizes}, 1, room_around_update)[0];
  const ValueId start = b("Min", {b("Max", {as_int64(b, node.stored(2)), b.ints({0})}), room});
  const ValueId pads = b("Concat", {start, b("Sub", {room, start})}, {{"axis", 0}});
  const ValueId is_updated = b("Pad", {b("Expand", {b.constant(Tensor::scalar(true)), sizes}), pads});
  return b.reshape_like(b("Where", {is_updated, b("Pad", {update, pads}), x}), x);
}

ValueId lstm_layer(const TfLiteNode& node) {
  // Each group of inputs has the gates input, forget, cell and output; the peepholes lack the third.
  enum : uint8_t { kWeights = 1, kRecurrent = 5, kPeepholes = 9, kBiases = 12, kProjection = 16, kNorms = 20 };
  Builder& b = node.b;
  const auto& options = or_empty(node.op.options_as_Lstm());
  if (!node.has_input(kWeights) || node.has_input(kProjection) || node.has_input(kNorms + 1) || options.diagonal()) {
    fail(ErrorCode::unsupported, "coupled gates, projections, normalisation and diagonal weights are not supported");
  }
  const tflite::Activation kind = options.activation();
  if (kind != tflite::Activation::TANH && kind != tflite::Activation::RELU) {
    fail(ErrorCode::unsupported, "the activation must be TANH or RELU");
  }
  const auto joined = [&](int first, const Ints& order) {
    ValueIds parts;
    for (const int64_t gate : order) parts.push_back(node.real(first + gate));
    return b("Unsqueeze", {b("Concat", parts, {{"axis", 0}}), b.ints({0})});
  };
  const Ints gates{0, 3, 1, 2};
  const ValueId biases = b("Pad", {joined(kBiases, gates), b.ints({0, 0, 0, 4 * weight_shape(node, kBiases, 1)[0]})});
  // Each run starts from zeros, which hold for any batch.
  const std::string activation = kind == tflite::Activation::TANH ? "Tanh" : "Relu";
  const ValueId states = b("LSTM",
                           {node.real(0), joined(kWeights, gates), joined(kRecurrent, gates), biases, kNoValue,
                            kNoValue, kNoValue, node.has_input(kPeepholes) ? joined(kPeepholes, {0, 2, 1}) : kNoValue},
                           {{"layout", int64_t{!options.time_major()}},
                            {"activations", Strings{"Sigmoid", activation, activation}},
                            {"cell_clip", options.cell_clip()}});
  return b("Squeeze", {states, b.ints({options.time_major() ? 1 : 2})});
}

constexpr std::pair<tflite::Builtin, TfLiteLayer> kTfLiteLayers[] = {
    {CONV_2D, conv_layer},
    {DEPTHWISE_CONV_2D, depthwise_layer},
    {DEQUANTIZE, dequantize_layer},
    {DYNAMIC_UPDATE_SLICE, update_slice_layer},
    {EMBEDDING_LOOKUP, [](const TfLiteNode& node) { return node.b("Gather", {node.real(1), node.stored(0)}); }},
    {FULLY_CONNECTED, fully_connected_layer},
    {GELU, gelu_layer},
    {HARD_SWISH, [](const TfLiteNode& node) { return node.b("HardSwish", {node.real(0)}); }},
    {L2_NORMALIZATION, l2_normalization_layer},
    {PRELU, [](const TfLiteNode& node) { return node.b("PRelu", {node.real(0), node.real(1)}); }},
    {QUANTIZE, [](const TfLiteNode& node) { return node.real(0); }},
    {RELU_0_TO_1, [](const TfLiteNode& node) { return add_clip(node.b, node.real(0), 0, 1); }},
    {RELU_N1_TO_1, [](const TfLiteNode& node) { return add_clip(node.b, node.real(0), -1, 1); }},
    {UNIDIRECTIONAL_SEQUENCE_LSTM, lstm_layer},
};

}  // namespace

TfLiteLayer find_tflite_layer(tflite::Builtin builtin) {
  const auto* row = std::ranges::find_if(kTfLiteLayers, [&](const auto& row) { return row.first == builtin; });
  return row != std::end(kTfLiteLayers) ? row->second : nullptr;
}

bool is_same_padding(tflite::Padding padding) {
  const bool is_same = padding == tflite::Padding::SAME;
  require(is_same || padding == tflite::Padding::VALID, "the padding is {}, expected SAME or VALID",
          static_cast<int>(padding));
  return is_same;
}

ValueId add_fused_activation(Builder& b, ValueId x, tflite::Activation activation) {
  switch (activation) {
    case tflite::Activation::NONE: return x;
    case tflite::Activation::RELU: return b("Relu", {x});
    case tflite::Activation::RELU_N1_TO_1: return add_clip(b, x, -1, 1);
    case tflite::Activation::RELU6: return add_clip(b, x, 0, 6);
    case tflite::Activation::TANH: return b("Tanh", {x});
  }
  fail(ErrorCode::unsupported, "the fused activation {} is not supported", static_cast<int>(activation));
}

}  // namespace tinfer
