// Brings convolutions, as TensorFlow spells them, to the forms that the later passes know.
#include <algorithm>

#include "ops/spatial/implicit_conv.hpp"
#include "optimizer/match.hpp"
#include "optimizer/passes.hpp"

namespace tinfer {
namespace {

/// Takes the first spatial axis from a window that does nothing along it. Says whether it could.
bool drop_first_axis(Geometry& geometry) {
  if (geometry.rank() < 2 || geometry.pad_before(0) != 0 || geometry.pad_after(0) != 0) return false;
  if (!geometry.pads.empty()) geometry.pads.erase(geometry.pads.begin() + geometry.rank());
  for (Ints* list : {&geometry.kernel, &geometry.strides, &geometry.dilations, &geometry.pads}) {
    if (!list->empty()) list->erase(list->begin());
  }
  return true;
}

/// Whether `wide` is `narrow` with an axis of size 1 at `axis`.
bool has_unit_axis_more(const Fact& wide, const Fact& narrow, int axis) {
  if (wide.rank() <= axis || !narrow.shape || !wide.dim(axis).is(1)) return false;
  Dims shape = *wide.shape;
  shape.erase(shape.begin() + axis);
  return std::ranges::equal(shape, *narrow.shape, surely_equal);
}

}  // namespace

void state_convolutions(Patch& patch, const Node& node) {
  const Fact& x = patch.fact(node.input(0));
  const Fact& w = patch.fact(node.input(1));
  const auto replace = [&]<class Stated>(const std::optional<Stated>& conv) {
    if (conv) patch.replace(node.output(), patch.add(make_op<Stated>(*conv), {node.input(0), node.input(1)}));
  };
  if (const auto* conv = node.as<ImplicitConv>()) return replace(conv->stated(x, w));
  if (const auto* conv = node.as<ImplicitConvTranspose>(); conv && node.settled) {
    replace(conv->stated(x, w, patch.fact(node.output())));
  }
}

void drop_unit_window_axis(Patch& patch, const Node& node) {
  const Graph& graph = patch.graph();
  const Node* window = graph.producer(node.input(0));
  if (!node.op->is_view() || !node.settled || !window || graph.use_count(node.input(0)) != 1) return;
  const Node* view = graph.producer(window->input(0));
  const auto* original = window->as<Conv>();
  if (!original || !view || !view->op->is_view() || !view->settled) return;

  Conv conv = *original;
  const int axis = first_spatial_axis(conv.geometry.format);
  if (!has_unit_axis_more(graph.fact(view->output()), graph.fact(view->input(0)), axis) ||
      !has_unit_axis_more(graph.fact(window->output()), graph.fact(node.output()), axis) ||
      !graph.fact(window->input(1)).dim(2).is(1) || !drop_first_axis(conv.geometry)) {
    return;
  }
  const ValueId weights = patch.add("Squeeze", {window->input(1), patch.sizes({2})});
  patch.replace(node.output(), patch.add(make_op<Conv>(conv), {view->input(0), weights, window->input(2)}));
}

void recognize_dilation(Patch& patch, const Node& node) {
  const Graph& graph = patch.graph();
  if (node.op->name() != "BatchToSpaceND" || !node.settled) return;
  const Node* window = graph.producer(node.input(0));
  const Node* spread = window && window->as<Conv>() ? graph.producer(window->input(0)) : nullptr;
  if (!spread || spread->op->name() != "SpaceToBatchND" || graph.use_count(node.input(0)) != 1) return;
  Conv conv = *window->as<Conv>();
  Geometry& geometry = conv.geometry;
  if (geometry.format != DataFormat::nhwc || geometry.has_strides() || geometry.has_pads() || geometry.pads_to_same())
    return;
  const auto block = graph.fact(node.input(1)).ints();
  const auto& pads = graph.fact(spread->input(2)).elements;
  const auto& crops = graph.fact(node.input(2)).elements;
  const int axes = graph.fact(node.output()).rank() - 2;
  if (!block || std::ssize(*block) != axes || block != graph.fact(spread->input(1)).ints() || !pads || !crops) return;

  geometry.auto_pad = Geometry::AutoPad::off;
  geometry.dilations.resize(axes, 1);
  geometry.pads.resize(2 * axes);
  for (int index = 0; index < 2 * axes; ++index) {
    const int64_t padding = ((*pads)[index] - (*crops)[index]).constant().value_or(-1);
    if (padding < 0 || padding > kMaxWindowValue) return;
    geometry.pads[index % 2 * axes + index / 2] = padding;
  }
  for (int axis = 0; axis < axes; ++axis) {
    if ((*block)[axis] > kMaxWindowValue / geometry.dilations[axis]) return;
    geometry.dilations[axis] *= (*block)[axis];
    // To crop a whole block may leave nothing, where a convolution would refuse its input as too small.
    const bool crops_block = decide_at_most((*block)[axis], (*crops)[2 * axis] + (*crops)[2 * axis + 1]) == true;
    if (crops_block && decide_at_most(1, graph.fact(node.output()).dim(1 + axis)) != true) return;
  }
  patch.replace(node.output(), patch.add(make_op<Conv>(conv), {spread->input(0), window->input(1), window->input(2)}));
}

}  // namespace tinfer
