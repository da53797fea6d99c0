// Turns each way of writing a convolution of codes into one QuantizedConv, and packs its weights.
#include <algorithm>
#include <utility>

#include "ops/norm/batch_norm.hpp"
#include "ops/quantized/codes.hpp"
#include "ops/quantized/quantized_conv.hpp"
#include "optimizer/fixed_value.hpp"
#include "optimizer/match.hpp"
#include "optimizer/match_quantized.hpp"
#include "optimizer/passes.hpp"

namespace tinfer {
namespace {

using enum QuantizedConv::Role;

/// The operator of a QuantizedConv node in its general form, with an input for each role.
struct GeneralConv {
  explicit GeneralConv(const Node& node) : op(*node.as<QuantizedConv>()), inputs(kRoles) {
    for (int role = 0; role < kRoles; ++role)
      inputs[role] = node.input(op.input(static_cast<QuantizedConv::Role>(role)));
    op.form = QuantizedConv::Form::general;
  }

  bool has(QuantizedConv::Role role) const { return inputs[role] != kNoValue; }
  void replace(Patch& patch, ValueId value) const {
    patch.replace(value, patch.add(make_op<QuantizedConv>(op), inputs));
  }

  QuantizedConv op;
  std::vector<ValueId> inputs;
};

/// A QuantizedConv that gives sums or real numbers, and takes on the work of the node that reads it.
class QuantizedEpilogueRewrite {
 public:
  QuantizedEpilogueRewrite(Patch& patch, GeneralConv conv, const Fact& result)
      : conv(std::move(conv)), patch_(patch), graph_(patch.graph()), result_(result) {}

  /// Takes on what `reader` does to its input on `side`, and says whether it could.
  bool absorb(const Node& reader, int side) {
    const std::string_view name = reader.op->name();
    if (conv.has(kYScale) || result_.rank() < 0) return false;
    if (conv.op.gives_sums) {
      conv.op.gives_sums = false;
      return name == "Cast" && graph_.fact(reader.output()).dtype == DType::float32;
    }
    if (side == 0 && name == "QuantizeLinear") return quantize(reader);
    if (!conv.op.activation.is_none()) return false;
    if (const auto activation = side == 0 ? activation_of(graph_, reader) : std::nullopt) {
      conv.op.activation = *activation;
      return true;
    }
    if (conv.has(kResidual)) return false;
    if (name == "Add") return add(reader.input(1 - side));
    if (name == "Mul") return multiply(reader.input(1 - side));
    return side == 0 && reader.as<BatchNorm>() && normalize(reader);
  }

  GeneralConv conv;

 private:
  int channels_axis() const { return channel_axis(conv.op.conv.geometry.format, result_.rank()); }

  /// The value as a vector, if it has one element for each channel and broadcasts along the other axes.
  ValueId channel_vector(ValueId value) {
    const auto shape = graph_.fact(value).static_shape();
    const int axis = channels_axis() - result_.rank();
    if (!shape || shape->rank() > result_.rank() || shape->rank() < -axis) return kNoValue;
    if (shape->product() != (*shape)[axis] || !result_.dim(axis).is((*shape)[axis])) return kNoValue;
    return patch_.reshape(value, {shape->product()});
  }

  bool quantize(const Node& reader) {
    const auto y = match_quantized(graph_, reader.output());
    if (!y || !y->uniform || graph_.fact(conv.inputs[kX]).dtype == DType::float32) return false;
    conv.inputs[kYScale] = y->scale;
    conv.inputs[kYZero] = add_zero_point(patch_, *y->uniform);
    return true;
  }

  bool add(ValueId addend) {
    if (const ValueId bias = channel_vector(addend); bias != kNoValue) {
      conv.inputs[kBias] = conv.has(kBias) ? patch_.add("Add", {conv.inputs[kBias], bias}) : bias;
      return true;
    }
    if (!surely_same_shape(graph_.fact(addend), result_)) return false;
    conv.inputs[kResidual] = addend;
    if (const auto residual = match_dequantized(graph_, addend); residual && residual->uniform) {
      conv.inputs[kResidual] = residual->codes;
      conv.inputs[kResidualScale] = residual->scale;
      conv.inputs[kResidualZero] = residual->zero;
    }
    return true;
  }

  /// Dynamic quantisation applies the scales after the sums.
  bool multiply(ValueId factor) {
    const auto shape = graph_.fact(factor).static_shape();
    if (!shape || shape->rank() > result_.rank() || conv.has(kBias)) return false;
    const auto role = shape->product() == 1 ? kXScale : kWeightScale;
    if (conv.has(role)) return false;
    conv.inputs[role] = role == kXScale ? factor : channel_vector(factor);
    return conv.has(role);
  }

  bool normalize(const Node& node) {
    const BatchNorm::Settings& settings = node.as<BatchNorm>()->settings();
    const auto is_weight = [&](ValueId id) { return graph_.is_fixed(id) && graph_.fact(id).dtype == DType::float32; };
    if (settings.training || !settings.spatial || settings.format != conv.op.conv.geometry.format) return false;
    if (node.outputs.size() != 1 || !std::ranges::all_of(std::span(node.inputs).subspan(1), is_weight)) return false;
    if (!has_finite_factors(graph_, node, settings.epsilon)) return false;
    const ValueId epsilon = patch_.constant(Tensor::scalar(static_cast<float>(settings.epsilon)));
    const ValueId deviation = patch_.add("Sqrt", {patch_.add("Add", {node.input(4), epsilon})});
    const ValueId factor = patch_.add("Div", {node.input(1), deviation});
    const ValueId centred =
        conv.has(kBias) ? patch_.add("Sub", {conv.inputs[kBias], node.input(3)}) : patch_.add("Neg", {node.input(3)});
    conv.inputs[kBias] = patch_.add("Add", {patch_.add("Mul", {centred, factor}), node.input(2)});
    conv.inputs[kWeightScale] =
        conv.has(kWeightScale) ? patch_.add("Mul", {conv.inputs[kWeightScale], factor}) : factor;
    conv.op.activation = settings.activation;
    return true;
  }

  Patch& patch_;
  const Graph& graph_;
  const Fact& result_;
};

/// Whether the model allows a convolution of floats to quantise them in each run, and that saves more than it costs.
bool gains_by_quantizing(const Graph& graph, const Node& node, const Conv& conv, const Shape& weights) {
  if (!graph.producer(node.input(1))->as<LinearQuantization>()->may_round_operand()) return false;
  if (conv.geometry.format != DataFormat::nhwc || weights.rank() != 4) return false;
  return std::min(weights[0] / conv.groups, weights[1]) * weights.product(2, 4) >= kLeastRoundedWidth;
}

void convolve_dequantized(Patch& patch, const Node& node, const Conv& conv) {
  const auto weights = match_dequantized(patch.graph(), node.input(1));
  if (!weights || weights->axis.value_or(0) != 0) return;
  const auto shape = patch.fact(weights->codes).static_shape();
  if (!kByteCodes.contains(patch.fact(weights->codes).dtype) || !shape) return;
  if (shape->product(1, shape->rank()) > kMaxExactDepth) return;
  auto x = match_dequantized(patch.graph(), node.input(0));
  if (!x || !x->uniform) {
    if (!gains_by_quantizing(patch.graph(), node, conv, *shape)) return;
    x = {.real = node.input(0), .codes = node.input(0), .scale = kNoValue, .zero = kNoValue};
  }
  patch.replace(node.output(), patch.add(make_op<QuantizedConv>(QuantizedConv::Form::general, conv),
                                         {x->codes, x->scale, x->zero, weights->codes, weights->scale, weights->zero,
                                          kNoValue, kNoValue, node.input(2)}));
}

/// The QuantizedConv that gives `value`, if that has no other use.
std::optional<GeneralConv> exclusive_conv(const Graph& graph, ValueId value) {
  const Node* node = exclusive_producer<QuantizedConv>(graph, value);
  return node ? std::optional(GeneralConv(*node)) : std::nullopt;
}

/// The same, if it can take on the work of `reader` on its codes.
std::optional<GeneralConv> conv_before_codes(const Graph& graph, const Node& reader, int input) {
  auto conv = exclusive_conv(graph, reader.input(input));
  if (!conv || conv->op.table || conv->op.conv.geometry.format != DataFormat::nhwc) return std::nullopt;
  return graph.fact(reader.input(input)).dtype == graph.fact(reader.output()).dtype ? conv : std::nullopt;
}

void fuse_sum_of_codes(Patch& patch, const Node& node, const CombineCodes& op) {
  constexpr int kOther = 3;
  if (node.input(kOther) == kNoValue) return;
  const Tensor factor = compute_fixed_value(patch.graph(), node.input(1));
  const Tensor term = compute_fixed_value(patch.graph(), node.input(2));
  if (!factor.defined() || !term.defined() || factor.size() != 1 || term.size() != 1) return;
  for (const int input : {0, kOther}) {
    auto conv = conv_before_codes(patch.graph(), node, input);
    if (!conv || conv->op.sum) continue;
    conv->op.sum.emplace(QuantizedConv::Sum{
        .op = op, .addend_is_first = input == kOther, .factor = factor.item<float>(), .term = term.item<float>()});
    conv->inputs[kAddend] = node.input(kOther - input);
    return conv->replace(patch, node.output());
  }
}

}  // namespace

void fuse_codes_after_convolution(Patch& patch, const Node& node) {
  if (const auto* sum = node.as<CombineCodes>()) return fuse_sum_of_codes(patch, node, *sum);
  const auto* lookup = node.as<LookUpCodes>();
  auto conv = lookup && node.inputs.size() == 1 ? conv_before_codes(patch.graph(), node, 0) : std::nullopt;
  if (!conv) return;
  conv->op.table = lookup->tables()[0];
  conv->replace(patch, node.output());
}

void fuse_quantized_convolution(Patch& patch, const Node& node) {
  if (const auto* conv = node.as<Conv>()) return convolve_dequantized(patch, node, *conv);
  for (int side = 0; side < 2; ++side) {
    const auto conv = exclusive_conv(patch.graph(), node.input(side));
    if (!conv) continue;
    QuantizedEpilogueRewrite rewrite(patch, *conv, patch.fact(node.input(side)));
    if (rewrite.absorb(node, side)) return rewrite.conv.replace(patch, node.output());
  }
}

void pack_quantized_convolution(Patch& patch, const Node& node) {
  if (!node.as<QuantizedConv>()) return;
  const Graph& graph = patch.graph();
  GeneralConv conv(node);
  const Fact& weights = graph.fact(conv.inputs[kWeights]);
  const auto shape = weights.static_shape();
  if (!shape || shape->product() == 0 || !kByteCodes.contains(weights.dtype)) return;
  const auto filter = conv.op.packed = conv.op.filter_for(weights.dtype, *shape);
  const ValueId zeros = std::exchange(conv.inputs[kWeightZero], kNoValue);
  const auto stored =
      filter->is_depthwise() ? std::nullopt : match_transpose(graph, conv.inputs[kWeights], {0, 3, 1, 2});
  kernels::ByteFilter source = *filter;
  source.taps_first = stored.has_value();
  conv.inputs[kWeights] = patch.add(make_op<PackByteFilter>(source), {stored.value_or(conv.inputs[kWeights]), zeros});
  Geometry& geometry = conv.op.conv.geometry;
  geometry.kernel.assign(shape->begin() + 2, shape->end());

  // A stem interleaves its planes while it pads them.
  const auto planes = match_transpose(graph, conv.inputs[kX], {0, 2, 3, 1});
  if (planes && filter->groups * filter->inputs == kernels::CodeImage::kPlanes && geometry.format == DataFormat::nhwc) {
    geometry.reads_planes = true;
    conv.inputs[kX] = *planes;
  }
  conv.replace(patch, node.output());
}

}  // namespace tinfer
