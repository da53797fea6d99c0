// Folds what follows a packed convolution or matrix product into its weights, its bias or its epilogue.
#include <algorithm>
#include <cmath>

#include "ops/linear/packed_matmul.hpp"
#include "ops/norm/batch_norm.hpp"
#include "ops/spatial/conv.hpp"
#include "ops/spatial/conv_transpose.hpp"
#include "optimizer/fixed_value.hpp"
#include "optimizer/match.hpp"
#include "optimizer/passes.hpp"

namespace tinfer {
namespace {

/// A number for each output channel.
using PerChannel = std::vector<double>;

/// The inputs and the activation of a PackedConv or a PackedMatMul, which take on the work of the node that reads it.
/// Both have their channels last, and weights from a node whose second input scales each channel.
class EpilogueRewrite {
 public:
  EpilogueRewrite(Patch& patch, const Node& node, int64_t channels)
      : inputs(node.inputs),
        patch_(patch),
        graph_(patch.graph()),
        result_(patch.fact(node.output())),
        channels_(channels) {
    inputs.resize(4, kNoValue);
  }

  /// Takes on what `reader` does to its input on `side`, and says whether it could.
  bool absorb(const Node& reader, int side) {
    if (reader.op->name() == "Add") return add(reader.input(1 - side));
    if (reader.op->name() == "Mul") return multiply(reader.input(1 - side));
    if (side != 0) return false;
    if (reader.as<BatchNorm>()) return normalize(reader);
    const auto found = activation_of(graph_, reader);
    if (found) activation = *found;
    return found.has_value();
  }

  std::vector<ValueId> inputs;
  kernels::Activation activation;

 private:
  enum Input : uint8_t { kX, kWeights, kBias, kResidual };

  /// The elements of a fixed value that varies, when broadcast to the result, along the channels only.
  std::optional<PerChannel> per_channel(ValueId value) const {
    const auto values = fixed_per_column(graph_, value, channels_, result_.rank());
    return values ? std::optional(PerChannel(values->begin(), values->end())) : std::nullopt;
  }

  std::optional<PerChannel> per_channel_or(ValueId value, double fallback) const {
    return value == kNoValue ? PerChannel(channels_, fallback) : per_channel(value);
  }

  bool add(ValueId addend) {
    if (const auto shift = per_channel(addend)) return fold(PerChannel(channels_, 1), *shift);
    if (inputs[kResidual] != kNoValue) return false;
    inputs[kResidual] = addend;
    return surely_same_shape(graph_.fact(addend), result_);
  }

  bool multiply(ValueId factor) {
    const auto scale = per_channel(factor);
    return scale && fold(*scale, PerChannel(channels_, 0));
  }

  bool normalize(const Node& node) {
    const BatchNorm::Settings& settings = node.as<BatchNorm>()->settings();
    const bool channels_last = result_.rank() == 2 || (result_.rank() > 2 && settings.format == DataFormat::nhwc);
    if (settings.training || !settings.spatial || !channels_last) return false;
    auto scale = per_channel(node.input(1));
    auto shift = per_channel(node.input(2));
    const auto mean = per_channel(node.input(3));
    const auto variance = per_channel(node.input(4));
    if (!scale || !shift || !mean || !variance) return false;
    for (int64_t channel = 0; channel < channels_; ++channel) {
      (*scale)[channel] /= std::sqrt((*variance)[channel] + settings.epsilon);
      (*shift)[channel] -= (*mean)[channel] * (*scale)[channel];
    }
    activation = settings.activation;
    return fold(*scale, *shift);
  }

  /// Makes the result `result * scale + shift`.
  bool fold(const PerChannel& scale, const PerChannel& shift) {
    const Node& packing = *graph_.producer(inputs[kWeights]);
    auto weight_scale = per_channel_or(packing.input(1), 1);
    auto bias = per_channel_or(inputs[kBias], 0);
    if (!weight_scale || !bias) return false;
    for (int64_t channel = 0; channel < channels_; ++channel) {
      (*weight_scale)[channel] *= scale[channel];
      (*bias)[channel] = (*bias)[channel] * scale[channel] + shift[channel];
    }
    if (std::ranges::any_of(scale, [](double factor) { return factor != 1; })) {
      if (inputs[kResidual] != kNoValue) return false;
      if (!std::ranges::all_of(*weight_scale, can_scale_weights_by)) return false;
      inputs[kWeights] = patch_.add(packing.op, {packing.input(0), as_constant(*weight_scale)});
    }
    inputs[kBias] = as_constant(*bias);
    return true;
  }

  ValueId as_constant(const PerChannel& values) { return patch_.constant(Tensor::of(values).cast(DType::float32)); }

  Patch& patch_;
  const Graph& graph_;
  const Fact& result_;
  int64_t channels_;
};

/// Reshapes the operand of a product instead of its result, which brings the product next to what follows.
void move_view_before_product(Patch& patch, const Node& view, const Node& product) {
  const PackedMatMul::Settings& settings = product.as<PackedMatMul>()->settings();
  const Fact& reshaped = patch.fact(view.output());
  if (!view.settled || product.input(PackedMatMul::kResidual) != kNoValue) return;
  if (settings.columns == 0 || !reshaped.dim(-1).is(settings.columns)) return;
  Dims shape = reshaped.shape.value();
  shape.back() = settings.depth;
  if (!patch.graph().solver.is_plannable(shape)) return;
  std::vector<ValueId> inputs = product.inputs;
  inputs[0] = patch.reshape(inputs[0], shape);
  patch.replace(view.output(), patch.add(product.op, inputs));
}

/// Says whether the convolution on one side of `reader` took on its work.
template <class PackedOp>
bool fuse_into_convolution(Patch& patch, const Node& reader, int side, bool takes_residual) {
  const Node* producer = exclusive_producer<PackedOp>(patch.graph(), reader.input(side));
  if (!producer || !producer->as<PackedOp>()->activation.is_none()) return false;
  PackedOp conv = *producer->as<PackedOp>();
  EpilogueRewrite rewrite(patch, *producer, conv.filter.output_channels());
  if (!rewrite.absorb(reader, side)) return false;
  if (rewrite.inputs.back() == kNoValue) {
    rewrite.inputs.pop_back();
  } else if (!takes_residual) {
    return false;
  }
  conv.activation = rewrite.activation;
  patch.replace(reader.output(), patch.add(make_op<PackedOp>(conv), rewrite.inputs));
  return true;
}

}  // namespace

void fuse_convolution_epilogue(Patch& patch, const Node& node) {
  for (int side = 0; side < 2; ++side) {
    if (fuse_into_convolution<PackedConv>(patch, node, side, true)) return;
    if (fuse_into_convolution<PackedConvTranspose>(patch, node, side, false)) return;
  }
}

void fuse_matmul_epilogue(Patch& patch, const Node& node) {
  for (int side = 0; side < 2; ++side) {
    const Node* producer = exclusive_producer<PackedMatMul>(patch.graph(), node.input(side));
    if (!producer || !producer->as<PackedMatMul>()->settings().activation.is_none()) continue;
    if (side == 0 && node.op->is_view()) return move_view_before_product(patch, node, *producer);
    PackedMatMul::Settings settings = producer->as<PackedMatMul>()->settings();
    EpilogueRewrite rewrite(patch, *producer, settings.columns);
    if (!rewrite.absorb(node, side)) continue;
    settings.activation = rewrite.activation;
    return patch.replace(node.output(), patch.add(make_op<PackedMatMul>(settings), rewrite.inputs));
  }
}

}  // namespace tinfer
