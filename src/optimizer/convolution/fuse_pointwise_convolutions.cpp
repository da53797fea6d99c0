// Rewrites that rest on a pointwise convolution treating each pixel alone.
#include <algorithm>
#include <cmath>

#include "kernels/normalize.hpp"
#include "ops/norm/batch_norm.hpp"
#include "ops/shape/concat.hpp"
#include "ops/spatial/normalized_conv.hpp"
#include "ops/spatial/pool.hpp"
#include "optimizer/fixed_value.hpp"
#include "optimizer/match.hpp"
#include "optimizer/passes.hpp"

namespace tinfer {
namespace {

/// The window of `node`, if that is a channels-last average pool with a stride and no padding.
std::optional<Geometry> shrinking_average(const Node* node) {
  const auto* pool = node ? node->as<Pool>() : nullptr;
  if (!pool || pool->kind != Pool::Kind::average || pool->geometry.format != DataFormat::nhwc) return std::nullopt;
  const Geometry& geometry = pool->geometry;
  return geometry.pads_to_same() || geometry.has_pads() || !geometry.has_strides() ? std::nullopt
                                                                                   : std::optional(geometry);
}

bool has_finite_weights(const Graph& graph, const Node& conv) {
  return is_fixed_and_finite(graph, graph.producer(conv.input(PackedConv::kWeights))->input(0));
}

/// The centres, scales and shifts of a batch normalisation. Undefined unless its parameters are fixed.
Tensor affine_of(const Graph& graph, const Node& norm) {
  std::vector<std::vector<double>> parameters;
  for (int index = 1; index < 5; ++index) {
    const Tensor tensor = compute_fixed_value(graph, norm.input(index));
    if (!tensor.defined()) return {};
    parameters.push_back(tensor.to_vector<double>());
  }
  const int64_t channels = std::ssize(parameters[0]);
  Tensor table(DType::float32, {3, channels});
  const kernels::ChannelAffine<float> affine(table.data<float>(), channels);
  for (int64_t i = 0; i < channels; ++i) {
    const kernels::Moments moments{.mean = parameters[2][i], .variance = parameters[3][i]};
    const double factor = parameters[0][i] * moments.inverse_deviation(norm.as<BatchNorm>()->settings().epsilon);
    affine.set(i, moments.mean, factor, parameters[1][i]);
  }
  return table;
}

/// Lists the values whose channels, side by side, make up `image`.
void append_parts(const Graph& graph, ValueId image, std::vector<ValueId>& parts) {
  const Node* node = graph.producer(image);
  const auto* concat = node ? node->as<Concat>() : nullptr;
  const auto is_wide = [&](ValueId part) { return graph.fact(part).dim(-1).constant() >= 8; };
  if (!concat || !is_last_axis(graph.fact(image), concat->axis()) || !std::ranges::all_of(node->inputs, is_wide)) {
    return parts.push_back(image);
  }
  parts.insert(parts.end(), node->inputs.begin(), node->inputs.end());
}

}  // namespace

void pool_before_convolution(Patch& patch, const Node& node) {
  const Graph& graph = patch.graph();
  if (!shrinking_average(&node)) return;
  const Node* producer = graph.producer(node.input(0));
  const auto* conv = producer ? producer->as<PackedConv>() : nullptr;
  if (!conv || !conv->is_pointwise() || !conv->activation.is_none() || graph.use_count(node.input(0)) > 1) return;
  if (producer->input(PackedConv::kResidual) != kNoValue || !has_finite_weights(graph, *producer)) return;
  std::vector<ValueId> inputs = producer->inputs;
  inputs[PackedConv::kX] = patch.add(node.op, {inputs[PackedConv::kX]});
  patch.replace(node.output(), patch.add(producer->op, inputs));
}

void fuse_convolution_prologue(Patch& patch, const Node& node) {
  const Graph& graph = patch.graph();
  const auto* conv = node.as<PackedConv>();
  if (!conv || !conv->is_pointwise()) return;
  ValueId image = node.input(PackedConv::kX);
  const auto averaged = shrinking_average(graph.producer(image));
  if (averaged) {
    // Windows that overlap down the image would have their rows normalised more than once.
    if (averaged->rank() != 2 || averaged->kernel[0] > averaged->stride(0) || graph.use_count(image) > 1) return;
    image = graph.producer(image)->input(0);
  }
  const Node* norm = exclusive_producer<BatchNorm>(graph, image);
  if (!norm || graph.fact(image).dtype != DType::float32) return;
  const BatchNorm::Settings& settings = norm->as<BatchNorm>()->settings();
  if (settings.training || !settings.spatial || settings.format != DataFormat::nhwc) return;
  const Tensor affine = affine_of(graph, *norm);
  if (!affine.defined()) return;

  std::vector<ValueId> inputs = node.inputs;
  inputs.resize(NormalizedConv::kFirstPart, kNoValue);
  inputs[NormalizedConv::kAffine] = patch.constant(affine);
  append_parts(graph, norm->input(0), inputs);
  patch.replace(node.output(), patch.add(make_op<NormalizedConv>(*conv, settings.activation, averaged), inputs));
}

}  // namespace tinfer
