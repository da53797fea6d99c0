// Takes away the transposes at the edges of a channels-last region, where a kernel can do without them.
#include <algorithm>

#include "kernels/planar.hpp"
#include "ops/image/resize.hpp"
#include "ops/shape/arguments.hpp"
#include "ops/shape/transpose.hpp"
#include "ops/spatial/conv.hpp"
#include "ops/spatial/pool.hpp"
#include "ops/spatial/pooled_stem.hpp"
#include "optimizer/match.hpp"
#include "optimizer/passes.hpp"

namespace tinfer {
namespace {

/// What `value` is transposed from, if that only moves the channels of an image of one or two axes to give `result`.
std::optional<ValueId> before_moving_channels(const Graph& graph, ValueId value, DataFormat result) {
  const int rank = graph.fact(value).rank();
  if (rank != 3 && rank != 4) return std::nullopt;
  const Ints perm = rank == 3 ? Ints{0, 2, 1} : result == DataFormat::nhwc ? Ints{0, 2, 3, 1} : Ints{0, 3, 1, 2};
  return match_transpose(graph, value, perm);
}

/// Whether a convolution has no residual, and a padded copy of its rows is not mostly padding.
bool suits_padded_rows(const Node& node, const PackedConv& conv) {
  constexpr int64_t kMostSpacing = 32;
  const Geometry& geometry = conv.geometry;
  for (const Ints& values : {geometry.pads, geometry.dilations, geometry.strides}) {
    if (std::ranges::any_of(values, [](int64_t value) { return value > kMostSpacing; })) return false;
  }
  return node.input(PackedConv::kResidual) == kNoValue;
}

/// The channels-first image that such a convolution reads.
std::optional<ValueId> planes_under(const Graph& graph, const Node& node, const PackedConv& conv) {
  if (!suits_padded_rows(node, conv)) return std::nullopt;
  return before_moving_channels(graph, node.input(PackedConv::kX), DataFormat::nhwc);
}

int64_t stride_along_rows(const Geometry& geometry) { return geometry.stride(geometry.rank() - 1); }

/// The result of `conv` on `planes`, with the weights and the bias of `node`.
ValueId repacked(Patch& patch, const Node& node, const PackedConv& conv, ValueId planes) {
  std::vector<ValueId> inputs = node.inputs;
  inputs[PackedConv::kX] = planes;
  inputs[PackedConv::kWeights] =
      patch.add(make_op<PackFilter>(conv.filter), patch.graph().producer(inputs[PackedConv::kWeights])->inputs);
  return patch.add(make_op<PackedConv>(conv), inputs);
}

/// Whether a convolution has so little to do for each pixel that transposing its images would take much of the time.
bool is_shallow(const kernels::Filter& filter) { return filter.depth() <= (filter.taps == 1 ? 256 : 32); }

/// Whether the stem's kernel is faster on a channels-last image than the GEMM, which catches up under a larger window.
bool gains_by_splitting_pixels(const Node& node, const PackedConv& conv) {
  constexpr int64_t kMostTaps = 16;
  return conv.geometry.rank() == 2 && conv.filter.taps > 1 && conv.filter.taps <= kMostTaps &&
         suits_padded_rows(node, conv);
}

void make_stem(Patch& patch, const Node& node, PackedConv conv) {
  constexpr int64_t kMostPlanes = 4;
  const auto planes = planes_under(patch.graph(), node, conv);
  if (!planes && !gains_by_splitting_pixels(node, conv)) return;
  if (conv.filter.groups != 1 || conv.filter.inputs > kMostPlanes || conv.filter.is_depthwise()) return;
  if (!kernels::is_stem_stride(stride_along_rows(conv.geometry))) return;
  // Under a large window, Winograd's method saves more than the transpose costs. Only a still larger one makes up
  // for losing the fusion with a pool.
  const Node* reader = patch.graph().sole_consumer(node.output());
  const int64_t large_window = reader && reader->as<Pool>() ? 64 : 36;
  if (conv.filter.winograd && conv.filter.taps >= large_window && conv.filter.outputs % 32 == 0) return;
  conv.filter.reads_planes = true;
  conv.filter.splits_pixels = !planes;
  conv.geometry.reads_planes = planes.has_value();
  patch.replace(node.output(), repacked(patch, node, conv, planes.value_or(node.input(PackedConv::kX))));
}

void keep_in_planes(Patch& patch, const Node& transpose, ValueId image) {
  constexpr int64_t kNarrowestPlane = 12;
  const Graph& graph = patch.graph();
  const Node* node = exclusive_producer<PackedConv>(graph, image);
  if (!node) return;
  PackedConv conv = *node->as<PackedConv>();
  const auto planes = conv.geometry.reads_planes ? node->input(PackedConv::kX) : planes_under(graph, *node, conv);
  if (!planes || graph.fact(*planes).dim(-1).range().high < kNarrowestPlane) return;
  const bool is_depthwise = conv.filter.is_depthwise();
  if (is_depthwise ? conv.filter.inputs != 1 || stride_along_rows(conv.geometry) != 1 : !is_shallow(conv.filter))
    return;
  conv.geometry.format = DataFormat::nchw;
  conv.geometry.reads_planes = false;
  conv.filter.reads_planes = conv.filter.splits_pixels = false;
  conv.filter.on_planes = !is_depthwise;
  patch.replace(transpose.output(), repacked(patch, *node, conv, *planes));
}

/// Moves a transpose ahead of a Resize, where the image is smaller. A size that is left open is taken to grow.
void resize_planes(Patch& patch, const Node& transpose, ValueId image) {
  const Graph& graph = patch.graph();
  const Node* node = exclusive_producer<Resize>(graph, image);
  if (!node) return;
  const int rank = graph.fact(image).rank();
  const auto before = graph.fact(node->input(Resize::kX)).dim(1).range().high;
  if (graph.fact(image).dim(1).range().high < before) return;
  Resize resize = *node->as<Resize>();
  const Ints perm = transpose.as<Transpose>()->perm(rank);
  if (resize.axes.empty()) resize.axes = leading_axes(rank);
  for (int64_t& axis : resize.axes) axis = std::ranges::find(perm, normalize_axis(axis, rank)) - perm.begin();
  std::vector<ValueId> inputs = node->inputs;
  inputs[Resize::kX] = patch.add(transpose.op, {inputs[Resize::kX]});
  patch.replace(transpose.output(), patch.add(make_op<Resize>(resize), inputs));
}

void pool_in_stem(Patch& patch, const Node& node, const Pool& pool) {
  const Node* producer = patch.graph().producer(node.input(0));
  const auto* stem = producer ? producer->as<PackedConv>() : nullptr;
  if (!stem || !stem->filter.reads_planes || patch.graph().use_count(node.input(0)) != 1) return;
  if (pool.kind != Pool::Kind::max || pool.geometry.format != DataFormat::nhwc || pool.geometry.rank() != 2) return;
  if (node.outputs.size() != 1 || !pool.geometry.has_strides()) return;
  patch.replace(node.output(), patch.add(make_op<PooledStem>(*stem, pool.geometry), producer->inputs));
}

}  // namespace

void read_planes(Patch& patch, const Node& node) {
  if (const auto* conv = node.as<PackedConv>()) return make_stem(patch, node, *conv);
  if (const auto* pool = node.as<Pool>()) return pool_in_stem(patch, node, *pool);
  const auto image = before_moving_channels(patch.graph(), node.output(), DataFormat::nchw);
  if (!image) return;
  keep_in_planes(patch, node, *image);
  resize_planes(patch, node, *image);
}

}  // namespace tinfer
