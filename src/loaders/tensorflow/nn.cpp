// TensorFlow's operators on images: convolutions, pools, normalisations and resizing. Images keep their data format.

#include <algorithm>

#include "loaders/tensorflow/translation.hpp"
#include "ops/spatial/implicit_conv.hpp"

namespace tinfer {
namespace {

DataFormat format_of(const TensorFlowNode& node) {
  const auto name = node.attributes.get<std::string>("data_format", "NHWC");
  if (name == "NHWC" || name == "NDHWC" || name == "CHANNELS_LAST") return DataFormat::nhwc;
  if (name == "NCHW" || name == "NCDHW" || name == "CHANNELS_FIRST") return DataFormat::nchw;
  fail(ErrorCode::unsupported, "the data format '{}' is not supported", name);
}

Attribute format_name(const TensorFlowNode& node) {
  return std::string(format_of(node) == DataFormat::nhwc ? "NHWC" : "NCHW");
}

/// The spatial part of a list that has an entry for each axis of the image. The others must be `neutral`.
Ints spatial_part(const TensorFlowNode& node, std::string_view name, const Ints& list, int64_t neutral = 1) {
  require(list.size() >= 3 && list.size() <= kMaxRank, "the {} are {}, expected one for each axis", name, list);
  const DataFormat format = format_of(node);
  if (list[0] != neutral || list[channel_axis(format, static_cast<int>(list.size()))] != neutral) {
    fail(ErrorCode::unsupported, "the {} are {}, expected {} for the batch and the channels", name, list, neutral);
  }
  const auto first = list.begin() + first_spatial_axis(format);
  return {first, first + std::ssize(list) - 2};
}

/// The attributes of tinfer's convolutions and pools, but for the kernel's sizes.
Attributes window_of(const TensorFlowNode& node) {
  Attributes window{{"data_format", format_name(node)},
                    {"strides", spatial_part(node, "strides", node.attributes.get<Ints>("strides"))}};
  if (const Ints dilations = node.attributes.get<Ints>("dilations", {}); !dilations.empty()) {
    window.set("dilations", spatial_part(node, "dilations", dilations));
  }
  enum class Padding : uint8_t { valid, same, listed };
  const auto padding = node.attributes.choice<Padding>("padding", {"VALID", "SAME", "EXPLICIT"});
  if (padding == Padding::same) window.set("auto_pad", std::string("SAME_UPPER"));
  if (padding != Padding::listed) return window;

  const Ints pairs = node.attributes.get<Ints>("explicit_paddings");
  Ints pads;
  for (const size_t side : {0, 1}) {
    Ints amounts;
    for (size_t index = side; index < pairs.size(); index += 2) amounts.push_back(pairs[index]);
    std::ranges::copy(spatial_part(node, "paddings", amounts, 0), std::back_inserter(pads));
  }
  window.set("pads", pads);
  return window;
}

/// From [kernel..., inputs / groups, outputs], or [kernel..., inputs, multiplier] if depthwise, to tinfer's layout.
ValueId filter_of(Builder& b, const TensorFlowNode& node, const Geometry& geometry) {
  const bool depthwise = node.op.starts_with("Depthwise");
  const int64_t axes = geometry.rank();
  Ints perm = depthwise ? Ints{axes, axes + 1} : Ints{axes + 1, axes};
  for (int64_t axis = 0; axis < axes; ++axis) perm.push_back(axis);
  const ValueId filter = b("Transpose", {node.input(1)}, {{"perm", perm}});
  return depthwise ? b("Reshape", {filter, b.ints({-1, 1, 0, 0})}) : filter;
}

ValueIds expand_convolution(Builder& b, TensorFlowNode& node) {
  const Geometry geometry = Geometry::read(window_of(node));
  return {b(make_op<ImplicitConv>(geometry), {node.input(0), filter_of(b, node, geometry)})};
}

ValueIds expand_transposed_convolution(Builder& b, TensorFlowNode& node) {
  const Attributes window = window_of(node);
  const ValueId filter = filter_of(b, node, Geometry::read(window));
  return {b(make_op<ImplicitConvTranspose>(window), {node.input(2), filter, kNoValue, as_int64(b, node.input(0))})};
}

ValueIds expand_pool(Builder& b, TensorFlowNode& node) {
  if (node.op == "MaxPoolV2") {
    node.attributes.set("ksize", constant_ints(b, node, 1));
    node.attributes.set("strides", constant_ints(b, node, 2));
  }
  Attributes window = window_of(node);
  window.set("kernel_shape", spatial_part(node, "window's sizes", node.attributes.get<Ints>("ksize")));
  return {b(node.op.starts_with("Max") ? "MaxPool" : "AveragePool", {node.input(0)}, window)};
}

ValueIds expand_bias_add(Builder& b, TensorFlowNode& node) {
  const ValueId x = node.input(0);
  if (format_of(node) == DataFormat::nhwc) return {b("Add", {x, node.input(1)})};
  const ValueId spatial_rank = b("Shape", {b("Shape", {x}, {{"start", 2}})});
  const ValueId ones = b("Expand", {b.ints({1}), spatial_rank});
  return {b("Add", {x, b("Reshape", {node.input(1), b("Concat", {b.ints({-1}), ones}, {{"axis", 0}})})})};
}

// The outputs are the result, the running mean and variance, those that were used, and a placeholder.
ValueIds expand_fused_batch_norm(Builder& b, TensorFlowNode& node) {
  ValueIds inputs{node.input(0), node.input(1), node.input(2), node.input(3), node.input(4)};
  Attributes settings{{"data_format", format_name(node)}, {"epsilon", node.attributes.get<float>("epsilon", 1e-4F)}};
  const ValueId placeholder = b.constant(Tensor::scalar(0.0F));
  if (!node.attributes.get<bool>("is_training", true)) {
    return {b("BatchNormalization", inputs, settings), inputs[3], inputs[4], inputs[3], inputs[4], placeholder};
  }
  const float share = node.attributes.get<float>("exponential_avg_factor", 1);
  if (share == 1) inputs[3] = inputs[4] = inputs[1];  // The old statistics have no weight, and may be empty.
  settings.set("training_mode", 1);
  settings.set("convention", std::string("PyTorch"));
  settings.set("momentum", share);
  ValueIds outputs = b.add("BatchNormalization", inputs, settings, 5);
  outputs.push_back(placeholder);
  return outputs;
}

/// What TensorFlow's own optimizer makes of a product and the operators after it. "_FusedConv2D" starts with a Conv2D.
ValueIds expand_fused_product(Builder& b, TensorFlowNode& node) {
  constexpr std::pair<std::string_view, int> kFurtherInputs[] = {
      {"Add", 1},   {"BiasAdd", 1}, {"Elu", 0}, {"FusedBatchNorm", 4}, {"LeakyRelu", 0}, {"Relu", 0},
      {"Relu6", 0}, {"Sigmoid", 0}, {"Tanh", 0}};
  TensorFlowNode step{.op = node.op.substr(std::string_view("_Fused").size()),
                      .inputs = {node.input(0), node.input(1)},
                      .attributes = node.attributes};
  step.attributes.set("alpha", node.attributes.get<float>("leakyrelu_alpha", 0.2F));
  step.attributes.set("is_training", 0);
  size_t next_input = 2;
  ValueId y = translate_tensorflow(b, step)[0];
  for (const std::string& op : node.attributes.get<Strings>("fused_ops")) {
    const auto* row = std::ranges::find(kFurtherInputs, op, &std::pair<std::string_view, int>::first);
    if (row == std::end(kFurtherInputs)) fail(ErrorCode::unsupported, "the fused operator {} is not supported", op);
    step.op = op;
    step.inputs = {y};
    for (int count = 0; count < row->second; ++count) step.inputs.push_back(node.input(next_input++));
    y = translate_tensorflow(b, step)[0];
  }
  return {y};
}

// The kernel works on planes. Its alpha is for the mean of the squares, and TensorFlow's for their sum.
ValueIds expand_response_norm(Builder& b, TensorFlowNode& node) {
  const int64_t size = 2 * std::clamp<int64_t>(node.attributes.get<int64_t>("depth_radius", 5), -1, INT32_MAX) + 1;
  const ValueId planes = b("LRN", {b("Transpose", {node.input(0)}, {{"perm", Ints{0, 3, 1, 2}}})},
                           {{"size", size},
                            {"alpha", node.attributes.get<float>("alpha", 1) * static_cast<float>(size)},
                            {"beta", node.attributes.get<float>("beta", 0.5F)},
                            {"bias", node.attributes.get<float>("bias", 1)}});
  return {b("Transpose", {planes}, {{"perm", Ints{0, 2, 3, 1}}})};
}

ValueIds expand_resize_image(Builder& b, TensorFlowNode& node) {
  const bool corners = node.attributes.get<bool>("align_corners", false);
  const bool centres = node.attributes.get<bool>("half_pixel_centers", false);
  require(!(corners && centres), "has both align_corners and half_pixel_centers, expected at most one");
  const bool nearest = node.op == "ResizeNearestNeighbor";
  const bool cubic = node.op == "ResizeBicubic";
  const char* centred = nearest ? "tf_half_pixel_for_nn" : "half_pixel";
  const Attributes settings{{"axes", Ints{1, 2}},
                            {"mode", std::string(nearest ? "nearest"
                                                 : cubic ? "cubic"
                                                         : "linear")},
                            {"coordinate_transformation_mode", std::string(corners   ? "align_corners"
                                                                           : centres ? centred
                                                                                     : "asymmetric")},
                            {"nearest_mode", std::string(corners ? "round_prefer_ceil" : "floor")},
                            {"cubic_coeff_a", centres ? -0.5F : -0.75F},
                            {"exclude_outside", int64_t{cubic && centres}},
                            {"coarse_coordinates", 1}};
  const ValueId x = nearest ? node.input(0) : b.cast(node.input(0), DType::float32);
  return {b("Resize", {x, kNoValue, kNoValue, as_int64(b, node.input(1))}, settings)};
}

// The outputs are the indices, from version 5 their scores, and from version 4 how many there were before any padding.
ValueIds expand_suppression(Builder& b, TensorFlowNode& node) {
  const bool has_scores = node.op == "NonMaxSuppressionV5";
  const Tensor* sigma = has_scores ? b.find_constant(node.input(5)) : nullptr;
  if (has_scores && (sigma == nullptr || sigma->size() != 1 || sigma->item<float>() != 0)) {
    fail(ErrorCode::unsupported, "soft suppression is not supported: the sigma must be a constant 0");
  }
  const ValueId most = as_int64_list(b, node.input(2));
  const ValueId rows = b("NonMaxSuppression",
                         {b("Unsqueeze", {node.input(0), b.ints({0})}), b("Unsqueeze", {node.input(1), b.ints({0, 1})}),
                          most, node.input(3), node.optional_input(4)});
  const ValueId indices = b("Gather", {rows, b.constant(Tensor::scalar(int64_t{2}))}, {{"axis", 1}});

  const auto padded = [&](ValueId list) {
    if (!node.attributes.get<bool>("pad_to_max_output_size", false)) return list;
    return b("Pad", {list, b("Concat", {b.ints({0}), b("Sub", {most, b("Shape", {list})})}, {{"axis", 0}})});
  };
  ValueIds outputs{padded(b.cast(indices, DType::int32))};
  if (has_scores) outputs.push_back(padded(b("Gather", {node.input(1), indices})));
  outputs.push_back(b.cast(b("Size", {indices}), DType::int32));
  return outputs;
}

constexpr TensorFlowRow kImageRows[] = {
    {"AvgPool", expand_pool},
    {"AvgPool3D", expand_pool},
    {"BiasAdd", expand_bias_add},
    {"BiasAddV1", expand_bias_add},
    {"Conv", expand_convolution},
    {"Conv2D", expand_convolution},
    {"Conv2DBackpropInput", expand_transposed_convolution},
    {"Conv3D", expand_convolution},
    {"Conv3DBackpropInputV2", expand_transposed_convolution},
    {"DepthwiseConv2dNative", expand_convolution},
    {"DepthwiseConv2dNativeBackpropInput", expand_transposed_convolution},
    {"FusedBatchNorm", expand_fused_batch_norm},
    {"FusedBatchNormV2", expand_fused_batch_norm},
    {"FusedBatchNormV3", expand_fused_batch_norm},
    {"LRN", expand_response_norm},
    {"MaxPool", expand_pool},
    {"MaxPool3D", expand_pool},
    {"MaxPoolV2", expand_pool},
    {"NonMaxSuppressionV2", expand_suppression},
    {"NonMaxSuppressionV3", expand_suppression},
    {"NonMaxSuppressionV4", expand_suppression},
    {"NonMaxSuppressionV5", expand_suppression},
    {"ResizeBicubic", expand_resize_image},
    {"ResizeBilinear", expand_resize_image},
    {"ResizeNearestNeighbor", expand_resize_image},
    {"_FusedConv2D", expand_fused_product},
    {"_FusedDepthwiseConv2dNative", expand_fused_product},
    {"_FusedMatMul", expand_fused_product},
};

}  // namespace

TensorFlowTable tensorflow_nn_table() { return kImageRows; }

}  // namespace tinfer
