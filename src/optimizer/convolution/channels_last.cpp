// Moves whole regions of a graph to the channels-last format.
//
// A convolution or pool becomes its channels-last form between two transposes. The one after it then sinks through each
// operator that can work in either format, until it meets its inverse or the edge of the region.
#include <algorithm>
#include <utility>

#include "kernels/pooling.hpp"
#include "ops/image/resize.hpp"
#include "ops/math/binary.hpp"
#include "ops/math/reduce.hpp"
#include "ops/math/softmax.hpp"
#include "ops/math/unary.hpp"
#include "ops/norm/batch_norm.hpp"
#include "ops/norm/global_pool.hpp"
#include "ops/norm/group_norm.hpp"
#include "ops/quantized/codes.hpp"
#include "ops/quantized/linear_quantization.hpp"
#include "ops/quantized/quantized_conv.hpp"
#include "ops/shape/arguments.hpp"
#include "ops/shape/concat.hpp"
#include "ops/shape/pad.hpp"
#include "ops/shape/select_channels.hpp"
#include "ops/shape/slice.hpp"
#include "ops/shape/transpose.hpp"
#include "ops/spatial/conv.hpp"
#include "ops/spatial/conv_transpose.hpp"
#include "ops/spatial/pool.hpp"
#include "optimizer/match.hpp"
#include "optimizer/passes.hpp"

namespace tinfer {
namespace {

/// The permutation that moves the axis at `from` to `to`, and keeps the others in order.
Ints moving_axis(int rank, int from, int to) {
  Ints perm = leading_axes(rank);
  perm.erase(perm.begin() + from);
  perm.insert(perm.begin() + to, from);
  return perm;
}

Ints to_channels_last(int rank) { return moving_axis(rank, 1, rank - 1); }

/// Its entries are also where each axis of a channels-first image lies in the channels-last one.
Ints to_channels_first(int rank) { return moving_axis(rank, rank - 1, 1); }

/// Whether `value` is only a channels-first copy of a channels-last image that is computed in each run.
bool leaves_channels_last(const Graph& graph, ValueId value) {
  const int rank = graph.fact(value).rank();
  return rank >= 3 && !graph.is_fixed(value) && match_transpose(graph, value, to_channels_first(rank));
}

/// Rebuilds one node on channels-last inputs. Each method gives up, changing nothing, if it cannot.
class ChannelsLastRewrite {
 public:
  ChannelsLastRewrite(Patch& patch, const Node& node, int rank)
      : patch_(patch), graph_(patch.graph()), node_(node), inputs_(node.inputs), rank_(rank) {}

  /// For the operators that start a region.
  template <class SlidingOp>
  void slide(const SlidingOp& original) {
    SlidingOp op = original;
    op.geometry.format = DataFormat::nhwc;
    if (original.geometry.format == DataFormat::nchw) rebuild(make_op<SlidingOp>(op));
  }

  void slide(QuantizedConv op) {
    if (std::exchange(op.conv.geometry.format, DataFormat::nhwc) == DataFormat::nhwc) return;
    const int residual = op.input(QuantizedConv::kResidual);
    if (node_.input(residual) != kNoValue) inputs_[residual] = channels_last(inputs_[residual]);
    rebuild(make_op<QuantizedConv>(op));
  }

  /// For DynamicQuantizeLinear, whose other outputs are the same in any format.
  void quantize_dynamically() {
    const Node& moved = patch_.add_node(node_.op, {channels_last(inputs_[0])}, static_cast<int>(node_.outputs.size()));
    finish(node_.output(), moved.output());
    for (size_t index = 1; index < moved.outputs.size(); ++index)
      patch_.replace(node_.outputs[index], moved.outputs[index]);
  }

  void follow() {
    if (node_.as<LinearQuantization>() && is_single_number(graph_.fact(inputs_[1]))) return rebuild(node_.op);
    if (node_.as<Unary>() || node_.as<Clip>() || node_.op->name() == "Cast") return rebuild(node_.op);
    if (const auto* op = node_.as<BatchNorm>(); op && op->settings().spatial) return reformat(*op);
    if (const auto* op = node_.as<GlobalPool>()) return reformat(*op);
    if (const auto* op = node_.as<GroupNorm>()) return reformat(*op);
    if (const auto* op = node_.as<Split>()) return rebuild(make_op<Split>(moved_axis(op->axis())));
    if (const auto* op = node_.as<Softmax>()) return softmax(*op);
    if (const auto* op = node_.as<Reduce>()) return reduce(*op);
    if (const auto* op = node_.as<Transpose>()) return transpose(*op);
    if (const auto* op = node_.as<Resize>()) return resize(*op);
    if (node_.as<Slice>()) return along_listed_axes(1);
    if (node_.as<Pad>()) return along_listed_axes(2);
    if (node_.op->is_view()) reshape_pixels();
  }

  /// For operators all of whose inputs are images, or broadcast to one.
  void combine() {
    if (std::ranges::any_of(inputs_, [&](ValueId input) { return graph_.fact(input).rank() < 0; })) return;
    const auto* concat = node_.as<Concat>();
    rebuild(concat ? make_op<Concat>(moved_axis(concat->axis())) : node_.op, inputs_.size());
  }

  /// Replaces the last node of a channel shuffle of `image` among `groups` groups.
  void shuffle(ValueId image, int64_t groups, int64_t channels) {
    constexpr int64_t kMostChannels = 1 << 16;
    if (!(kTunedImageTypes | kByteCodes).contains(graph_.fact(image).dtype) || channels > kMostChannels) return;
    SelectChannels::Sources sources(channels);
    for (int64_t to = 0; to < channels; ++to) sources[to].channel = to % groups * (channels / groups) + to / groups;
    finish(node_.output(), patch_.add(make_op<SelectChannels>(sources), {channels_last(image)}));
  }

 private:
  int64_t moved_axis(int64_t axis) const { return to_channels_first(rank_)[normalize_axis(axis, rank_)]; }

  ValueId channels_last(ValueId value) {
    const Fact& fact = graph_.fact(value);
    if (const auto shape = fact.static_shape(); shape && shape->product() == 1 && fact.rank() < rank_) return value;
    if (fact.rank() < rank_) {
      value = patch_.add("Unsqueeze", {value, patch_.constant(Tensor::of(leading_axes(rank_ - fact.rank())))});
    }
    if (const auto image = match_transpose(graph_, value, to_channels_first(rank_))) return *image;
    // Each reader of a wider fan would search all the others.
    constexpr int kMostSearched = 1024;
    for (const NodeId id : graph_.use_count(value) <= kMostSearched ? graph_.consumers(value) : std::vector<NodeId>()) {
      const ValueId moved = graph_.node(id).output();
      if (match_transpose(graph_, moved, to_channels_last(rank_))) return moved;
    }
    return patch_.add(make_op<Transpose>(to_channels_last(rank_)), {value});
  }

  void finish(ValueId old_value, ValueId image) {
    if (graph_.use_count(old_value) == 0) return;
    patch_.replace(old_value, patch_.add(make_op<Transpose>(to_channels_first(graph_.fact(image).rank())), {image}));
  }

  /// Puts `op` in the node's place. Its first `images` inputs, and all its outputs, are images.
  void rebuild(const OpPtr& op, size_t images = 1) {
    for (size_t index = 0; index < images; ++index) inputs_[index] = channels_last(inputs_[index]);
    const Node& moved = patch_.add_node(op, inputs_, static_cast<int>(node_.outputs.size()));
    if (std::ranges::any_of(moved.outputs, [&](ValueId output) { return graph_.fact(output).rank() != rank_; })) return;
    for (size_t index = 0; index < moved.outputs.size(); ++index) finish(node_.outputs[index], moved.outputs[index]);
  }

  template <class FormattedOp>
  void reformat(const FormattedOp& op) {
    auto settings = op.settings();
    if (std::exchange(settings.format, DataFormat::nhwc) == DataFormat::nchw) rebuild(make_op<FormattedOp>(settings));
  }

  void softmax(const Softmax& op) {
    const int64_t axis = moved_axis(op.axis());
    if (axis == rank_ - 1) rebuild(make_op<Softmax>(op.kind(), Attributes{{"axis", axis}}));
  }

  void resize(Resize op) {
    if (op.axes.empty()) op.axes = leading_axes(rank_);
    for (int64_t& axis : op.axes) axis = moved_axis(axis);
    rebuild(make_op<Resize>(op));
  }

  /// For Slice and Pad, whose second input has `per_axis` entries for each axis that the optional fourth names.
  void along_listed_axes(int64_t per_axis) {
    constexpr int kAxesInput = 3;
    inputs_.resize(std::max<size_t>(inputs_.size(), kAxesInput + 1), kNoValue);
    const auto entries = graph_.fact(inputs_[1]).dim(0).constant();
    if (!entries) return;
    const Fact& listed = graph_.fact(inputs_[kAxesInput]);
    auto axes = inputs_[kAxesInput] == kNoValue ? leading_axes(*entries / per_axis) : listed.ints();
    if (!axes) return;
    for (int64_t& axis : *axes) axis = moved_axis(axis);
    inputs_[kAxesInput] = patch_.constant(Tensor::of(*axes).cast(graph_.fact(inputs_[1]).dtype));
    rebuild(node_.op);
  }

  void reduce(const Reduce& op) {
    const auto reduced = match_reduction(graph_, node_, op.reduction());
    if (!reduced || reduced->none()) return;
    Ints axes;
    for (int axis = 0; axis < rank_; ++axis) {
      if (reduced->test(axis)) axes.push_back(moved_axis(axis));
    }
    inputs_ = {inputs_[0], patch_.constant(Tensor::of(axes))};
    const OpPtr moved = make_op<Reduce>(op.name(), op.reduction(), Attributes{{"keepdims", int64_t{op.keeps_dims()}}});
    if (op.keeps_dims()) return rebuild(moved);
    // Without the channels, or without any spatial axis, what is left is in the same order in both formats.
    if (reduced->test(1) || (*reduced >> 2).count() == rank_ - 2) {
      patch_.replace(node_.output(), patch_.add(moved, {channels_last(inputs_[0]), inputs_[1]}));
    }
  }

  void transpose(const Transpose& op) {
    Ints perm = op.perm(rank_);
    for (int64_t& axis : perm) axis = moved_axis(axis);
    const ValueId image = channels_last(inputs_[0]);
    patch_.replace(node_.output(),
                   std::ranges::is_sorted(perm) ? image : patch_.add(make_op<Transpose>(perm), {image}));
  }

  /// For a view that keeps the batch and the channels, such as the one that turns patches into a sequence.
  void reshape_pixels() {
    const Fact& from = graph_.fact(inputs_[0]);
    const Fact& to = graph_.fact(node_.output());
    if (!node_.settled || to.rank() < 2 || decide_equal(from.dim(0), to.dim(0)) != true ||
        decide_equal(from.dim(1), to.dim(1)) != true || !graph_.solver.is_plannable(*to.shape)) {
      return;
    }
    Dims shape;
    for (const int64_t axis : to_channels_last(to.rank())) shape.push_back(to.dim(axis));
    const ValueId image = patch_.reshape(channels_last(inputs_[0]), shape);
    to.rank() == 2 ? patch_.replace(node_.output(), image) : finish(node_.output(), image);
  }

  Patch& patch_;
  const Graph& graph_;
  const Node& node_;
  std::vector<ValueId> inputs_;
  int rank_;
};

/// The first view of a channel shuffle that `node` ends: the channels split in two axes, exchanged, and merged again.
const Node* start_of_channel_shuffle(const Graph& graph, const Node& node) {
  const int rank = graph.fact(node.output()).rank();
  if (rank < 3 || !node.op->is_view()) return nullptr;
  const Node* split =
      graph.producer(match_transpose(graph, node.input(0), moving_axis(rank + 1, 2, 1)).value_or(kNoValue));
  if (!split || !split->op->is_view() || !leaves_channels_last(graph, split->input(0))) return nullptr;

  const Dims& image = *graph.fact(split->input(0)).shape;
  Dims merged = *graph.fact(split->output()).shape;
  if (!merged[1].is_constant() || !merged[2].is_constant() || (merged[1] * merged[2]).is(0)) return nullptr;
  merged[1] = merged[1] * merged[2];
  merged.erase(merged.begin() + 2);
  const auto is_image = [&](const Dims& shape) { return std::ranges::equal(shape, image, surely_equal); };
  return is_image(merged) && is_image(*graph.fact(node.output()).shape) ? split : nullptr;
}

/// Whether a pool outside a channels-last region is faster as it stands than between two transposes.
bool pools_planes_well(const Pool& pool, const Fact& x) {
  constexpr int64_t kNarrowestPlane = 24;
  return pool.geometry.kernel.back() <= kernels::kWidestPlaneWindow && x.dim(-1).range().high >= kNarrowestPlane;
}

void pool_planes(Patch& patch, const Node& node, Pool pool) {
  pool.tuned = true;
  patch.replace(node.output(), patch.add(make_op<Pool>(pool), node.inputs));
}

}  // namespace

void move_to_channels_last(Patch& patch, const Node& node) {
  const Graph& graph = patch.graph();
  if (node.inputs.empty() || node.outputs.empty() || graph.is_fixed(node.output())) return;
  const Fact& x = graph.fact(node.input(0));
  const int output_rank = graph.fact(node.output()).rank();
  const bool follows = leaves_channels_last(graph, node.input(0));
  const bool has_kernel = kTunedImageTypes.contains(x.dtype) && x.rank() >= 3;
  const auto is_full_image = [&](ValueId input) {
    return leaves_channels_last(graph, input) && graph.fact(input).rank() == output_rank;
  };

  if (const auto* conv = node.as<Conv>()) {
    if (has_kernel && graph.fact(node.input(1)).static_shape()) ChannelsLastRewrite(patch, node, x.rank()).slide(*conv);
  } else if (const auto* quantized = node.as<QuantizedConv>()) {
    if (x.rank() >= 3) ChannelsLastRewrite(patch, node, x.rank()).slide(*quantized);
  } else if (follows && node.op->name() == "DynamicQuantizeLinear") {
    ChannelsLastRewrite(patch, node, x.rank()).quantize_dynamically();
  } else if (const auto* transposed = node.as<ConvTranspose>()) {
    if (has_kernel && graph.fact(node.input(1)).static_shape())
      ChannelsLastRewrite(patch, node, x.rank()).slide(*transposed);
  } else if (const auto* pool = node.as<Pool>()) {
    const bool has_codes = kByteCodes.contains(x.dtype) && x.rank() >= 3;
    if (!(has_kernel || has_codes) || node.outputs.size() != 1) return;
    if (has_kernel && !follows && pools_planes_well(*pool, x)) return pool_planes(patch, node, *pool);
    ChannelsLastRewrite(patch, node, x.rank()).slide(*pool);
  } else if (node.as<Binary>() || node.as<Where>() || node.as<Concat>()) {
    if (std::ranges::any_of(node.inputs, is_full_image)) ChannelsLastRewrite(patch, node, output_rank).combine();
  } else if (const Node* split = start_of_channel_shuffle(graph, node)) {
    ChannelsLastRewrite(patch, node, output_rank)
        .shuffle(split->input(0), *graph.fact(split->output()).dim(1).constant(),
                 *graph.fact(node.output()).dim(1).constant());
  } else if (follows && (node.outputs.size() == 1 || node.as<Split>())) {
    ChannelsLastRewrite(patch, node, x.rank()).follow();
  }
}

}  // namespace tinfer
