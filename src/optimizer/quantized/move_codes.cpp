// Operators that only pick elements give the same answer on codes as on the numbers that those stand for.
#include <algorithm>

#include "ops/image/resize.hpp"
#include "ops/shape/concat.hpp"
#include "ops/shape/pad.hpp"
#include "ops/spatial/pool.hpp"
#include "optimizer/match_quantized.hpp"
#include "optimizer/passes.hpp"

namespace tinfer {
namespace {

/// The maximum of padding alone is minus infinity, which no code stands for. The image may be empty.
bool may_pool_only_padding(const Geometry& geometry) {
  for (int axis = 0; axis < geometry.rank(); ++axis) {
    const int64_t padding = geometry.pad_before(axis) + geometry.pad_after(axis);
    if (padding >= geometry.kernel[axis]) return true;
    if (geometry.dilation(axis) != 1 && (padding > 0 || geometry.pads_to_same())) return true;
  }
  return false;
}

bool picks_from_first_input(const Graph& graph, const Node& node) {
  static constexpr std::string_view kPickers[] = {"Transpose", "Split", "Slice",        "Gather",      "GatherElements",
                                                  "Expand",    "Tile",  "DepthToSpace", "SpaceToDepth"};
  if (const auto* pool = node.as<Pool>()) {
    return pool->kind == Pool::Kind::max && node.outputs.size() == 1 && !may_pool_only_padding(pool->geometry);
  }
  if (const auto* resize = node.as<Resize>()) return resize->only_picks();
  if (node.as<Pad>()) return node.input(2) == kNoValue || graph.fact(node.input(2)).scalar() == 0.0;
  return node.op->is_view() || std::ranges::find(kPickers, node.op->name()) != std::end(kPickers);
}

bool is_only_quantized(const Graph& graph, ValueId value) {
  return !graph.is_output(value) && std::ranges::all_of(graph.consumers(value), [&](NodeId id) {
    return graph.node(id).op->name() == "QuantizeLinear";
  });
}

/// Quantises each part instead of the whole, which is free for a part that has the same scale.
void concatenate_codes(Patch& patch, const Node& node) {
  const auto whole = match_sole_quantizer(patch.graph(), node.output());
  if (!whole || !whole->uniform) return;
  std::vector<ValueId> parts = node.inputs;
  for (ValueId& part : parts) part = add_quantize(patch, part, *whole->uniform);
  patch.replace(whole->codes, patch.add(node.op, parts));
}

}  // namespace

void move_codes(Patch& patch, const Node& node) {
  const Graph& graph = patch.graph();
  if (node.outputs.empty() || graph.is_fixed(node.output())) return;
  if (node.as<Concat>()) return concatenate_codes(patch, node);
  const auto x = match_dequantized(graph, node.input(0));
  if (!x || !x->uniform || !picks_from_first_input(graph, node)) return;
  // Either no floats are needed at all, or no more of them than before.
  const bool keeps_size = node.op->is_view() || node.op->name() == "Transpose";
  const bool stays_quantized =
      std::ranges::all_of(node.outputs, [&](ValueId y) { return is_only_quantized(graph, y); });
  if (!stays_quantized && !(keeps_size && graph.use_count(x->real) == 1)) return;

  std::vector<ValueId> inputs = node.inputs;
  inputs[0] = x->codes;
  if (node.as<Pad>()) {
    inputs.resize(std::max<size_t>(inputs.size(), 3));
    inputs[2] = add_zero_point(patch, *x->uniform);
  }
  const Node& moved = patch.add_node(node.op, inputs, static_cast<int>(node.outputs.size()));
  for (size_t index = 0; index < node.outputs.size(); ++index) {
    patch.replace(node.outputs[index], add_dequantize(patch, moved.outputs[index], *x->uniform));
  }
}

void remove_requantization(Patch& patch, const Node& node) {
  if (node.outputs.empty()) return;
  const auto after = match_quantized(patch.graph(), node.output());
  const auto before = after && after->uniform ? match_dequantized(patch.graph(), after->real) : std::nullopt;
  // A number that overflows would not come back to its code.
  constexpr float kLargestScale = 0x1p119f;
  if (before && before->uniform == after->uniform && after->uniform->scale <= kLargestScale) {
    patch.replace(after->codes, before->codes);
  }
}

}  // namespace tinfer
