// Moves convolutions to the tuned kernels, and folds into them what comes just before and after.
#include <algorithm>
#include <cmath>

#include "ops/norm/batch_norm.hpp"
#include "ops/shape/arguments.hpp"
#include "ops/shape/pad.hpp"
#include "ops/spatial/conv.hpp"
#include "ops/spatial/pool.hpp"
#include "optimizer/activation.hpp"
#include "optimizer/fixed_value.hpp"
#include "optimizer/passes.hpp"

namespace tinfer {
namespace {

/// The geometry that has the effect of `pad` followed by `geometry`, if all it does is put zeros around the pixels.
std::optional<Geometry> with_zero_padding(const Graph& graph, const Node& pad, Geometry geometry) {
  const int rank = graph.fact(pad.input(0)).rank();
  const auto amounts = graph.fact(pad.input(1)).ints();
  const auto axes = pad.input(3) == kNoValue ? leading_axes(std::max(rank, 0)) : graph.fact(pad.input(3)).ints();
  if (pad.as<Pad>()->mode() != Pad::Mode::constant || rank < 3 || !amounts || !axes) return std::nullopt;
  if (pad.input(2) != kNoValue && graph.fact(pad.input(2)).scalar() != 0.0) return std::nullopt;
  if (geometry.pads_to_same() || geometry.ceil_mode || amounts->size() != 2 * axes->size()) return std::nullopt;

  const int spatial = rank - 2;
  geometry.auto_pad = Geometry::AutoPad::off;
  geometry.pads.resize(2 * spatial);
  for (size_t index = 0; index < amounts->size(); ++index) {
    const int64_t amount = (*amounts)[index];
    const int axis = normalize_axis((*axes)[index % axes->size()], rank) - first_spatial_axis(geometry.format);
    if (amount == 0) continue;
    if (amount < 0 || amount > kMaxWindowValue || axis < 0 || axis >= spatial) return std::nullopt;
    geometry.pads[index / axes->size() * spatial + axis] += amount;
  }
  return geometry;
}

/// A number for each output channel.
using PerChannel = std::vector<double>;

/// A copy of a PackedConv node, to be changed and put in place of the node that reads it.
class ConvolutionRewrite {
 public:
  ConvolutionRewrite(Patch& patch, const Node& node)
      : patch_(patch),
        graph_(patch.graph()),
        result_(patch.fact(node.output())),
        conv_(*node.as<PackedConv>()),
        inputs_(node.inputs) {
    inputs_.resize(4, kNoValue);
  }

  /// Takes on what `reader` does to its input on `side`, and says whether it could.
  bool absorb(const Node& reader, int side) {
    if (reader.op->name() == "Add") return add(reader.input(1 - side));
    if (reader.op->name() == "Mul") return multiply(reader.input(1 - side));
    if (side != 0) return false;
    if (reader.as<BatchNorm>()) return normalize(reader);
    const auto activation = activation_of(graph_, reader);
    if (activation) conv_.activation = *activation;
    return activation.has_value();
  }

  void replace(ValueId value) { patch_.replace(value, patch_.add(make_op<PackedConv>(conv_), inputs_)); }

 private:
  int64_t channels() const { return conv_.filter.groups * conv_.filter.outputs; }

  /// The elements of a fixed value that varies, when broadcast to the result, along the channels only.
  std::optional<PerChannel> per_channel(ValueId value) const {
    const auto shape = graph_.fact(value).static_shape();
    if (!shape || shape->rank() > result_.rank()) return std::nullopt;
    if (shape->product() != 1 && (shape->product() != channels() || (*shape)[-1] != channels())) return std::nullopt;
    const Tensor tensor = compute_fixed_value(graph_, value);
    if (!tensor.defined()) return std::nullopt;
    return tensor.size() == 1 ? PerChannel(channels(), tensor.item<double>()) : tensor.to_vector<double>();
  }

  std::optional<PerChannel> per_channel_or(ValueId value, double fallback) const {
    return value == kNoValue ? PerChannel(channels(), fallback) : per_channel(value);
  }

  bool add(ValueId addend) {
    if (const auto shift = per_channel(addend)) return fold(PerChannel(channels(), 1), *shift);
    const Fact& fact = graph_.fact(addend);
    const auto same = [](const Dim& a, const Dim& b) { return decide_equal(a, b) == true; };
    if (inputs_[PackedConv::kResidual] != kNoValue || !fact.shape) return false;
    inputs_[PackedConv::kResidual] = addend;
    return std::ranges::equal(*fact.shape, *result_.shape, same);
  }

  bool multiply(ValueId factor) {
    const auto scale = per_channel(factor);
    return scale && fold(*scale, PerChannel(channels(), 0));
  }

  bool normalize(const Node& node) {
    const BatchNorm::Settings& settings = node.as<BatchNorm>()->settings();
    if (settings.training || !settings.spatial || settings.format != DataFormat::nhwc) return false;
    auto scale = per_channel(node.input(1));
    auto shift = per_channel(node.input(2));
    const auto mean = per_channel(node.input(3));
    const auto variance = per_channel(node.input(4));
    if (!scale || !shift || !mean || !variance) return false;
    for (int64_t channel = 0; channel < channels(); ++channel) {
      (*scale)[channel] /= std::sqrt((*variance)[channel] + settings.epsilon);
      (*shift)[channel] -= (*mean)[channel] * (*scale)[channel];
    }
    conv_.activation = settings.activation;
    return fold(*scale, *shift);
  }

  /// Makes the result `result * scale + shift`.
  bool fold(const PerChannel& scale, const PerChannel& shift) {
    const Node& packing = *graph_.producer(inputs_[PackedConv::kWeights]);
    auto weight_scale = per_channel_or(packing.input(1), 1);
    auto bias = per_channel_or(inputs_[PackedConv::kBias], 0);
    if (!packing.as<PackFilter>() || !weight_scale || !bias) return false;
    for (int64_t channel = 0; channel < channels(); ++channel) {
      (*weight_scale)[channel] *= scale[channel];
      (*bias)[channel] = (*bias)[channel] * scale[channel] + shift[channel];
    }
    if (std::ranges::any_of(scale, [](double factor) { return factor != 1; })) {
      if (inputs_[PackedConv::kResidual] != kNoValue) return false;
      if (!std::ranges::all_of(*weight_scale, can_scale_weights_by)) return false;
      inputs_[PackedConv::kWeights] = patch_.add(packing.op, {packing.input(0), as_constant(*weight_scale)});
    }
    inputs_[PackedConv::kBias] = as_constant(*bias);
    return true;
  }

  ValueId as_constant(const PerChannel& values) { return patch_.constant(Tensor::of(values).cast(DType::float32)); }

  Patch& patch_;
  const Graph& graph_;
  const Fact& result_;
  PackedConv conv_;
  std::vector<ValueId> inputs_;
};

}  // namespace

void fuse_zero_padding(Patch& patch, const Node& node) {
  const Node* pad = patch.graph().producer(node.input(0));
  if (!pad || !pad->as<Pad>()) return;
  const auto absorb_into = [&]<class SlidingOp>(SlidingOp op) {
    const auto geometry = with_zero_padding(patch.graph(), *pad, op.geometry);
    if (!geometry) return;
    op.geometry = *geometry;
    std::vector<ValueId> inputs = node.inputs;
    inputs[0] = pad->input(0);
    patch.replace(node.output(), patch.add(make_op<SlidingOp>(op), inputs));
  };
  if (const auto* conv = node.as<Conv>()) return absorb_into(*conv);

  // A maximum ignores its own padding, and so does an average unless it is told not to.
  if (const auto* pool = node.as<Pool>(); pool && pool->kind == Pool::Kind::average) {
    Pool counting = *pool;
    counting.counts_padding = true;
    if (pool->counts_padding || std::ranges::count(pool->geometry.pads, 0) == pool->geometry.pads.size()) {
      absorb_into(counting);
    }
  }
}

void pack_convolution(Patch& patch, const Node& node) {
  const auto* conv = node.as<Conv>();
  if (!conv || conv->geometry.format != DataFormat::nhwc || patch.fact(node.input(0)).dtype != DType::float32) return;
  const auto shape = patch.fact(node.input(1)).static_shape();
  if (!shape || shape->product() == 0) return;
  Geometry geometry = conv->geometry;
  geometry.kernel.assign(shape->begin() + 2, shape->end());
  const kernels::Filter filter{.groups = conv->groups,
                               .inputs = (*shape)[1],
                               .outputs = (*shape)[0] / conv->groups,
                               .taps = shape->product(2, shape->rank())};
  const ValueId weights = patch.add(make_op<PackFilter>(filter), {node.input(1)});
  patch.replace(node.output(),
                patch.add(make_op<PackedConv>(geometry, filter), {node.input(0), weights, node.input(2)}));
}

void fuse_convolution_epilogue(Patch& patch, const Node& node) {
  for (int side = 0; side < 2; ++side) {
    const Node* producer = patch.graph().producer(node.input(side));
    const auto* conv = producer ? producer->as<PackedConv>() : nullptr;
    if (!conv || !conv->activation.is_none() || patch.graph().use_count(node.input(side)) != 1) continue;
    ConvolutionRewrite rewrite(patch, *producer);
    if (rewrite.absorb(node, side)) return rewrite.replace(node.output());
  }
}

}  // namespace tinfer
