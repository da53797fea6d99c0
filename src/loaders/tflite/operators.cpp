// The builtin operators that are TensorFlow's under other names.
#include "loaders/tflite/operators.hpp"

#include <algorithm>

#include "loaders/tensorflow/translation.hpp"

namespace tinfer {
namespace {

using enum tflite::Builtin;

/// Gives `node`, which has the operator's inputs, what TensorFlow has in place of its options.
using Restate = void (*)(const TfLiteNode& from, TensorFlowNode& node);

void set_attributes(TensorFlowNode& node, std::initializer_list<std::pair<std::string_view, int64_t>> values) {
  for (const auto& [name, value] : values) node.attributes.set(name, value);
}

void set_window(TensorFlowNode& node, tflite::Padding padding, Ints strides) {
  node.attributes.set("padding", std::string(is_same_padding(padding) ? "SAME" : "VALID"));
  node.attributes.set("strides", std::move(strides));
}

void restate_pool(const TfLiteNode& from, TensorFlowNode& node) {
  const auto& options = or_empty(from.op.options_as_Pool());
  set_window(node, options.padding(), {1, options.stride_h(), options.stride_w(), 1});
  node.attributes.set("ksize", Ints{1, options.height(), options.width(), 1});
}

void restate_conv_3d(const TfLiteNode& from, TensorFlowNode& node) {
  const auto& options = or_empty(from.op.options_as_Conv3D());
  set_window(node, options.padding(), {1, options.stride_d(), options.stride_h(), options.stride_w(), 1});
  node.attributes.set("dilations", Ints{1, options.dilation_d(), options.dilation_h(), options.dilation_w(), 1});
}

void restate_transposed_conv(const TfLiteNode& from, TensorFlowNode& node) {
  const auto& options = or_empty(from.op.options_as_TransposeConv());
  set_window(node, options.padding(), {1, options.stride_h(), options.stride_w(), 1});
  node.set_input(1, from.b("Transpose", {node.input(1)}, {{"perm", Ints{1, 2, 0, 3}}}));
}

void restate_softmax(const TfLiteNode& from, TensorFlowNode& node) {
  const float beta = or_empty(from.op.options_as_Softmax()).value();
  if (beta != 1) node.set_input(0, from.b("Mul", {node.input(0), from.b.number(beta, node.input(0))}));
}

void restate_lrn(const TfLiteNode& from, TensorFlowNode& node) {
  const auto& options = or_empty(from.op.options_as_Lrn());
  node.attributes = {{"depth_radius", int64_t{options.radius()}},
                     {"bias", options.bias()},
                     {"alpha", options.alpha()},
                     {"beta", options.beta()}};
}

void restate_leaky_relu(const TfLiteNode& from, TensorFlowNode& node) {
  node.attributes.set("alpha", or_empty(from.op.options_as_LeakyRelu()).value());
}

void restate_batch_matmul(const TfLiteNode& from, TensorFlowNode& node) {
  const auto& options = or_empty(from.op.options_as_BatchMatMul());
  set_attributes(node, {{"adj_x", options.first()}, {"adj_y", options.second()}});
}

void restate_reduction(const TfLiteNode& from, TensorFlowNode& node) {
  set_attributes(node, {{"keep_dims", or_empty(from.op.options_as_Reducer()).first()}});
}

void restate_cumsum(const TfLiteNode& from, TensorFlowNode& node) {
  const auto& options = or_empty(from.op.options_as_Cumsum());
  set_attributes(node, {{"exclusive", options.first()}, {"reverse", options.second()}});
}

/// TensorFlow's operators have several names for the dtype of their last result.
void restate_result_type(const TfLiteNode& from, TensorFlowNode& node) {
  const auto dtype = static_cast<int64_t>(dtype_of_tensor(from.result(from.outputs.size() - 1)));
  for (const char* name : {"DstT", "out_type", "output_type", "out_idx", "index_type", "type", "Tout"}) {
    node.attributes.set(name, dtype);
  }
}

void restate_resize(const TfLiteNode& from, TensorFlowNode& node) {
  const auto& linear = or_empty(from.op.options_as_ResizeBilinear());
  const auto& nearest = or_empty(from.op.options_as_ResizeNearest());
  set_attributes(node, {{"align_corners", linear.align_corners() || nearest.first()},
                        {"half_pixel_centers", linear.half_pixel_centers() || nearest.second()}});
}

void restate_block_size(const TfLiteNode& from, TensorFlowNode& node) {
  const auto* options = from.op.options_as_SpaceToDepth();
  set_attributes(node, {{"block_size", or_empty(options ? options : from.op.options_as_DepthToSpace()).first()}});
}

/// Old converters give the shape as an option.
void restate_reshape(const TfLiteNode& from, TensorFlowNode& node) {
  if (from.has_input(1) && or_empty(from.tensor(1).shape()).size() <= 1) return;
  node.set_input(1, from.b.ints(ints_of(or_empty(from.op.options_as_Reshape()).values())));
}

void restate_squeeze(const TfLiteNode& from, TensorFlowNode& node) {
  node.attributes.set("squeeze_dims", ints_of(or_empty(from.op.options_as_Squeeze()).values()));
}

void restate_strided_slice(const TfLiteNode& from, TensorFlowNode& node) {
  const auto& options = or_empty(from.op.options_as_StridedSlice());
  set_attributes(node, {{"begin_mask", options.begin_mask()},
                        {"end_mask", options.end_mask()},
                        {"ellipsis_mask", options.ellipsis_mask()},
                        {"new_axis_mask", options.new_axis_mask()},
                        {"shrink_axis_mask", options.shrink_axis_mask()}});
  if (options.offset()) node.set_input(2, from.b("Add", {node.input(1), node.input(2)}));
}

void restate_concatenation(const TfLiteNode& from, TensorFlowNode& node) {
  node.inputs.push_back(from.b.constant(Tensor::scalar(or_empty(from.op.options_as_Concatenation()).axis())));
}

void restate_gather(const TfLiteNode& from, TensorFlowNode& node) {
  const auto& options = or_empty(from.op.options_as_Gather());
  node.set_input(2, from.b.constant(Tensor::scalar(options.first())));
  set_attributes(node, {{"batch_dims", options.second()}});
}

void restate_stacking(const TfLiteNode& from, TensorFlowNode& node) {
  const auto* options = from.op.options_as_Pack();
  set_attributes(
      node, {{"axis", or_empty(options ? options : from.op.options_as_Unpack()).second()}, {"num", node.output_count}});
}

void restate_split(const TfLiteNode& /*from*/, TensorFlowNode& node) {
  set_attributes(node, {{"num_split", node.output_count}});
}

void restate_one_hot(const TfLiteNode& from, TensorFlowNode& node) {
  set_attributes(node, {{"axis", or_empty(from.op.options_as_OneHot()).first()}});
}

void restate_mirror_pad(const TfLiteNode& from, TensorFlowNode& node) {
  node.attributes.set("mode", std::string(or_empty(from.op.options_as_MirrorPad()).first() ? "SYMMETRIC" : "REFLECT"));
}

void restate_reverse_sequence(const TfLiteNode& from, TensorFlowNode& node) {
  const auto& options = or_empty(from.op.options_as_ReverseSequence());
  set_attributes(node, {{"seq_dim", options.first()}, {"batch_dim", options.second()}});
}

void restate_operand_type(const TfLiteNode& from, TensorFlowNode& node) {
  const DType dtype = is_quantized(from.tensor(0)) ? DType::float32 : dtype_of_tensor(from.tensor(0));
  set_attributes(node, {{"T", static_cast<int64_t>(dtype)}});
}

void restate_suppression(const TfLiteNode& /*from*/, TensorFlowNode& node) {
  set_attributes(node, {{"pad_to_max_output_size", 1}});
}

struct BuiltinRow {
  tflite::Builtin builtin;
  std::string_view op;
  Restate restate = nullptr;
  int bias = 0;  ///< The input that TensorFlow's operator lacks, which is added to its result; 0 for none.
};

/// These compute on real numbers.
constexpr BuiltinRow kArithmeticBuiltins[] = {
    {ABS, "Abs"},
    {ADD, "AddV2"},
    {ADD_N, "AddN"},
    {ARG_MAX, "ArgMax", restate_result_type},
    {ARG_MIN, "ArgMin", restate_result_type},
    {ATAN2, "Atan2"},
    {AVERAGE_POOL_2D, "AvgPool", restate_pool},
    {BATCH_MATMUL, "BatchMatMulV2", restate_batch_matmul},
    {BATCH_TO_SPACE_ND, "BatchToSpaceND"},
    {BITCAST, "Bitcast", restate_result_type},
    {BITWISE_XOR, "BitwiseXor", restate_operand_type},
    {BROADCAST_ARGS, "BroadcastArgs"},
    {CEIL, "Ceil"},
    {CONCATENATION, "ConcatV2", restate_concatenation},
    {CONV_3D, "Conv3D", restate_conv_3d, 2},
    {COS, "Cos"},
    {CUMSUM, "Cumsum", restate_cumsum},
    {DIV, "Div", restate_operand_type},
    {ELU, "Elu"},
    {EQUAL, "Equal"},
    {EXP, "Exp"},
    {FILL, "Fill"},
    {FLOOR, "Floor"},
    {FLOOR_DIV, "FloorDiv", restate_operand_type},
    {FLOOR_MOD, "FloorMod", restate_operand_type},
    {GREATER, "Greater"},
    {GREATER_EQUAL, "GreaterEqual"},
    {LEAKY_RELU, "LeakyRelu", restate_leaky_relu},
    {LESS, "Less"},
    {LESS_EQUAL, "LessEqual"},
    {LOCAL_RESPONSE_NORMALIZATION, "LRN", restate_lrn},
    {LOG, "Log"},
    {LOGICAL_AND, "LogicalAnd"},
    {LOGICAL_NOT, "LogicalNot"},
    {LOGICAL_OR, "LogicalOr"},
    {LOGISTIC, "Sigmoid"},
    {LOG_SOFTMAX, "LogSoftmax"},
    {MATRIX_DIAG, "MatrixDiag"},
    {MATRIX_SET_DIAG, "MatrixSetDiag"},
    {MAXIMUM, "Maximum"},
    {MAX_POOL_2D, "MaxPool", restate_pool},
    {MEAN, "Mean", restate_reduction},
    {MINIMUM, "Minimum"},
    {MUL, "Mul"},
    {NEG, "Neg"},
    {NON_MAX_SUPPRESSION_V4, "NonMaxSuppressionV4", restate_suppression},
    {NON_MAX_SUPPRESSION_V5, "NonMaxSuppressionV5", restate_suppression},
    {NOT_EQUAL, "NotEqual"},
    {ONE_HOT, "OneHot", restate_one_hot},
    {PAD, "Pad"},
    {PADV2, "PadV2"},
    {POW, "Pow"},
    {RANGE, "Range"},
    {RANK, "Rank"},
    {REDUCE_ALL, "All", restate_reduction},
    {REDUCE_ANY, "Any", restate_reduction},
    {REDUCE_MAX, "Max", restate_reduction},
    {REDUCE_MIN, "Min", restate_reduction},
    {REDUCE_PROD, "Prod", restate_reduction},
    {RELU, "Relu"},
    {RELU6, "Relu6"},
    {RESIZE_BILINEAR, "ResizeBilinear", restate_resize},
    {RESIZE_NEAREST_NEIGHBOR, "ResizeNearestNeighbor", restate_resize},
    {RIGHT_SHIFT, "RightShift"},
    {ROUND, "Round"},
    {RSQRT, "Rsqrt"},
    {SCATTER_ND, "ScatterNd"},
    {SEGMENT_SUM, "SegmentSum"},
    {SELECT, "Select"},
    {SELECT_V2, "SelectV2"},
    {SIGN, "Sign"},
    {SIN, "Sin"},
    {SOFTMAX, "Softmax", restate_softmax},
    {SPACE_TO_BATCH_ND, "SpaceToBatchND"},
    {SQRT, "Sqrt"},
    {SQUARE, "Square"},
    {SQUARED_DIFFERENCE, "SquaredDifference"},
    {SUB, "Sub"},
    {SUM, "Sum", restate_reduction},
    {TANH, "Tanh"},
    {TOPK_V2, "TopKV2", restate_result_type},
    {TRANSPOSE_CONV, "Conv2DBackpropInput", restate_transposed_conv, 3},
    {UNIQUE, "Unique", restate_result_type},
    {UNSORTED_SEGMENT_PROD, "UnsortedSegmentProd"},
    {UNSORTED_SEGMENT_SUM, "UnsortedSegmentSum"},
    {WHERE, "Where"},
    {ZEROS_LIKE, "ZerosLike"},
};

/// These take the elements as they are stored, whatever their scales.
constexpr BuiltinRow kMovingBuiltins[] = {
    {BROADCAST_TO, "BroadcastTo"},
    {CAST, "Cast", restate_result_type},
    {DEPTH_TO_SPACE, "DepthToSpace", restate_block_size},
    {EXPAND_DIMS, "ExpandDims"},
    {GATHER, "GatherV2", restate_gather},
    {GATHER_ND, "GatherNd"},
    {MIRROR_PAD, "MirrorPad", restate_mirror_pad},
    {PACK, "Pack", restate_stacking},
    {READ_VARIABLE, "Identity"},
    {RESHAPE, "Reshape", restate_reshape},
    {REVERSE_SEQUENCE, "ReverseSequence", restate_reverse_sequence},
    {REVERSE_V2, "ReverseV2"},
    {SHAPE, "Shape", restate_result_type},
    {SLICE, "Slice"},
    {SPACE_TO_DEPTH, "SpaceToDepth", restate_block_size},
    {SPLIT, "Split", restate_split},
    {SPLIT_V, "SplitV", restate_split},
    {SQUEEZE, "Squeeze", restate_squeeze},
    {STRIDED_SLICE, "StridedSlice", restate_strided_slice},
    {TILE, "Tile"},
    {TRANSPOSE, "Transpose"},
    {UNPACK, "Unpack", restate_stacking},
};

const BuiltinRow* find_builtin_row(std::span<const BuiltinRow> rows, tflite::Builtin builtin) {
  const auto row = std::ranges::find(rows, builtin, &BuiltinRow::builtin);
  return row != rows.end() ? &*row : nullptr;
}

ValueIds translate_row(const BuiltinRow& row, const TfLiteNode& from, bool as_stored) {
  TensorFlowNode node;
  node.op = row.op;
  node.output_count = static_cast<int>(from.outputs.size());
  for (size_t index = 0; index < (row.bias == 0 ? from.inputs.size() : row.bias); ++index) {
    node.inputs.push_back(as_stored && from.has_input(index) ? from.stored(index) : from.optional_real(index));
  }
  if (row.restate != nullptr) row.restate(from, node);
  ValueIds outputs = translate_tensorflow(from.b, node);
  require(!outputs.empty(), "input 0 is missing");  // Of an operator with an output for each input.
  if (row.bias != 0 && from.has_input(row.bias)) outputs[0] = from.b("Add", {outputs[0], from.real(row.bias)});
  return outputs;
}

tflite::Activation fused_activation(const tflite::Operator& op) {
  // At most one of them is there.
  const auto of = [](const auto*... options) { return std::max({or_empty(options).activation()...}); };
  return of(op.options_as_Conv(), op.options_as_Depthwise(), op.options_as_Conv3D(), op.options_as_TransposeConv(),
            op.options_as_Pool(), op.options_as_FullyConnected(), op.options_as_Concatenation(), op.options_as_Add(),
            op.options_as_Sub(), op.options_as_Mul(), op.options_as_Div(), op.options_as_L2Norm());
}

}  // namespace

std::optional<ValueIds> translate_builtin(tflite::Builtin builtin, const TfLiteNode& node) {
  if (const BuiltinRow* row = find_builtin_row(kMovingBuiltins, builtin)) return translate_row(*row, node, true);
  ValueIds outputs;
  if (const BuiltinRow* row = find_builtin_row(kArithmeticBuiltins, builtin)) {
    outputs = translate_row(*row, node, false);
  } else if (const TfLiteLayer layer = find_tflite_layer(builtin)) {
    outputs = {layer(node)};
  } else {
    return std::nullopt;
  }
  outputs[0] = add_fused_activation(node.b, outputs[0], fused_activation(node.op));
  for (size_t index = 0; index < std::min(outputs.size(), node.outputs.size()); ++index) {
    outputs[index] = node.scope.to_stored(node.b, node.outputs[index], outputs[index]);
  }
  return outputs;
}

}  // namespace tinfer
