// Folds a Pad of zeros into the window that slides over its result.
#include <algorithm>

#include "ops/shape/arguments.hpp"
#include "ops/shape/pad.hpp"
#include "ops/spatial/conv.hpp"
#include "ops/spatial/pool.hpp"
#include "optimizer/match.hpp"
#include "optimizer/match_quantized.hpp"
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

/// What `x` is rounded from, if that is a Pad of numbers that have been rounded in the same way; else `x`.
ValueId before_idle_rounding(const Graph& graph, ValueId x) {
  const auto rounded = match_rounded(graph, x);
  const Node* pad = rounded ? graph.producer(rounded->source) : nullptr;
  const auto padded = pad && pad->as<Pad>() ? match_dequantized(graph, pad->input(0)) : std::nullopt;
  return padded && padded->uniform == rounded->scale ? rounded->source : x;
}

/// Whether `value` is a Relu of an image that has pixels.
bool is_rectified(const Graph& graph, ValueId value) {
  const std::optional<Dims>& shape = graph.fact(value).shape;
  return match_unary(graph, value, kernels::UnaryFunction::Kind::relu) && shape && !shape->empty() &&
         std::all_of(shape->begin() + 1, shape->end(), [](const Dim& size) { return size.range().low > 0; });
}

bool always_covers_a_pixel(const Geometry& geometry) {
  for (int axis = 0; axis < geometry.rank(); ++axis) {
    const int64_t padding = std::max(geometry.pad_before(axis), geometry.pad_after(axis));
    if (geometry.dilation(axis) != 1 || padding >= geometry.kernel[axis]) return false;
  }
  return true;
}

}  // namespace

void fuse_zero_padding(Patch& patch, const Node& node) {
  const Node* pad = patch.graph().producer(before_idle_rounding(patch.graph(), node.input(0)));
  if (!pad || !pad->as<Pad>()) return;
  const auto absorb_into = [&]<class SlidingOp>(
                               SlidingOp op, bool (*accepts)(const Geometry&) = [](const Geometry&) { return true; }) {
    const auto geometry = with_zero_padding(patch.graph(), *pad, op.geometry);
    if (!geometry || !accepts(*geometry)) return;
    op.geometry = *geometry;
    std::vector<ValueId> inputs = node.inputs;
    inputs[0] = pad->input(0);
    patch.replace(node.output(), patch.add(make_op<SlidingOp>(op), inputs));
  };
  if (const auto* conv = node.as<Conv>()) return absorb_into(*conv);

  // A maximum ignores its own padding, which is like zeros beside a pixel that is not negative.
  if (const auto* pool = node.as<Pool>(); pool && pool->kind == Pool::Kind::max && node.outputs.size() == 1) {
    if (is_rectified(patch.graph(), pad->input(0))) absorb_into(*pool, always_covers_a_pixel);
  }

  // So does an average, unless it is told not to.
  if (const auto* pool = node.as<Pool>(); pool && pool->kind == Pool::Kind::average) {
    Pool counting = *pool;
    counting.counts_padding = true;
    if (pool->counts_padding || !pool->geometry.has_pads()) {
      absorb_into(counting);
    }
  }
}

}  // namespace tinfer
