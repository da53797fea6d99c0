#include "ops/spatial/conv.hpp"
#include "ops/spatial/pool.hpp"
#include "optimizer/passes.hpp"

namespace tinfer {
namespace {

/// A group of one input and a few outputs would fill only a fraction of a vector, so each output gets its own input.
void repeat_multiplied_channels(Patch& patch, const Node& node, Conv conv) {
  constexpr int64_t kMaxMultiplier = 8;
  const auto shape = patch.fact(node.input(1)).static_shape();
  if (conv.geometry.format != DataFormat::nhwc || conv.groups == 1 || !shape || (*shape)[1] != 1) return;
  const int64_t multiplier = (*shape)[0] / conv.groups;
  if (multiplier < 2 || multiplier > kMaxMultiplier || !patch.graph().is_fixed(node.input(1))) return;

  conv.groups *= multiplier;
  Ints sources(conv.groups);
  for (int64_t channel = 0; channel < conv.groups; ++channel) sources[channel] = channel / multiplier;
  const ValueId repeated =
      patch.add("Gather", {node.input(0), patch.constant(Tensor::of(sources))}, {{"axis", int64_t{-1}}});
  patch.replace(node.output(), patch.add(make_op<Conv>(conv), {repeated, node.input(1), node.input(2)}));
}

/// The maximum over a rectangle is the maximum over its rows' maxima, which overlapping windows share.
void separate_maximum(Patch& patch, const Node& node, const Pool& pool) {
  constexpr int64_t kLeastSide = 5;
  const Geometry& geometry = pool.geometry;
  const auto is_long = [&](int axis) { return geometry.kernel[axis] >= kLeastSide && geometry.stride(axis) == 1; };
  if (pool.kind != Pool::Kind::max || geometry.format != DataFormat::nhwc || node.outputs.size() != 1) return;
  if (geometry.kernel.size() != 2 || !is_long(0) || !is_long(1)) return;

  ValueId image = node.input(0);
  for (const int idle_axis : {0, 1}) {
    Pool step = pool;
    step.geometry.kernel[idle_axis] = 1;
    if (!geometry.pads.empty()) step.geometry.pads[idle_axis] = step.geometry.pads[2 + idle_axis] = 0;
    image = patch.add(make_op<Pool>(step), {image});
  }
  patch.replace(node.output(), image);
}

}  // namespace

void split_slow_windows(Patch& patch, const Node& node) {
  if (const auto* conv = node.as<Conv>()) return repeat_multiplied_channels(patch, node, *conv);
  if (const auto* pool = node.as<Pool>()) separate_maximum(patch, node, *pool);
}

}  // namespace tinfer
