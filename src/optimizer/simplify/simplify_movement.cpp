// Rewrites that leave less data to move.
#include <algorithm>

#include "ops/shape/transpose.hpp"
#include "optimizer/passes.hpp"

namespace tinfer {
namespace {

bool keeps_shape(const Patch& patch, const Node& node) {
  const Fact& x = patch.fact(node.input(0));
  return node.settled && x.shape && x.shape == patch.fact(node.output()).shape;
}

/// Whether an optional input is absent, or is known to have only elements that pass.
bool absent_or_all(const Patch& patch, ValueId input, bool (*passes)(int64_t)) {
  if (input == kNoValue) return true;
  const std::optional<Ints> values = patch.fact(input).ints();
  return values && std::ranges::all_of(*values, passes);
}

bool is_no_op(const Patch& patch, const Node& node) {
  const auto is_zero = [](int64_t value) { return value == 0; };
  const std::string_view name = node.op->name();
  if (name == "Identity") return true;
  if (name == "Dropout") return absent_or_all(patch, node.input(2), is_zero);
  if (name == "Cast" || name == "CastLike") {
    // A cast to an 8-bit float may saturate infinities.
    const DType dtype = patch.fact(node.input(0)).dtype;
    return dtype != DType::undefined && dtype == patch.fact(node.output()).dtype && !kTinyFloats.contains(dtype);
  }
  if (node.outputs.size() != 1 || !keeps_shape(patch, node)) return false;
  if (name == "Slice") return absent_or_all(patch, node.input(4), [](int64_t step) { return step > 0; });
  if (name == "Pad") return absent_or_all(patch, node.input(1), is_zero);
  if (const auto* transpose = node.as<Transpose>()) {
    return std::ranges::is_sorted(transpose->perm(patch.fact(node.output()).rank()));
  }
  return node.op->is_view() || name == "Expand" || name == "Tile" || name == "Split" ||
         (name == "Concat" && node.inputs.size() == 1);
}

/// Replaces the output of `node`, which is `source` under another shape, by one Reshape or by `source` itself.
void replace_by_view_of(Patch& patch, const Node& node, ValueId source) {
  const std::optional<Dims>& shape = patch.fact(node.output()).shape;
  if (!node.settled || !shape || !patch.graph().solver.is_plannable(*shape)) return;
  if (shape == patch.fact(source).shape) return patch.replace(node.output(), source);
  patch.replace(node.output(), patch.reshape(source, *shape));
}

}  // namespace

void remove_no_ops(Patch& patch, const Node& node) {
  if (is_no_op(patch, node)) patch.replace(node.output(), node.input(0));
}

void merge_transposes(Patch& patch, const Node& node) {
  const auto* second = node.as<Transpose>();
  const Node* before = patch.graph().producer(node.input(0));
  if (second == nullptr || before == nullptr || before->as<Transpose>() == nullptr) return;
  const int rank = patch.fact(node.output()).rank();
  if (rank < 0) return;
  const Ints first_perm = before->as<Transpose>()->perm(rank);
  Ints perm = second->perm(rank);
  for (int64_t& axis : perm) axis = first_perm[axis];
  const ValueId x = before->input(0);
  patch.replace(node.output(), std::ranges::is_sorted(perm) ? x : patch.add(make_op<Transpose>(perm), {x}));
}

void merge_views(Patch& patch, const Node& node) {
  const Node* before = patch.graph().producer(node.input(0));
  if (!node.op->is_view() || before == nullptr || !before->op->is_view() || !before->settled) return;
  replace_by_view_of(patch, node, before->input(0));
}

void add_bias_before_view(Patch& patch, const Node& node) {
  const Graph& graph = patch.graph();
  const Node* view = node.op->name() == "Add" ? graph.producer(node.input(0)) : nullptr;
  if (!view || !view->op->is_view() || !view->settled || graph.use_count(view->output()) != 1) return;
  const Node* product = graph.producer(view->input(0));
  if (!product || product->op->name() != "MatMul" || !graph.is_fixed(product->input(1))) return;
  const auto shape = graph.fact(node.input(1)).static_shape();
  const Fact& whole = graph.fact(product->output());
  const Fact& split = graph.fact(view->output());
  if (!shape || shape->rank() > split.rank() || !graph.is_fixed(node.input(1))) return;
  if (graph.use_count(product->output()) != 1 || whole.rank() < 1 || !whole.dim(-1).is(shape->product())) return;
  for (int axis = -shape->rank(); axis < 0; ++axis) {
    if (!split.dim(axis).is((*shape)[axis])) return;
  }
  const ValueId bias = patch.add("Reshape", {node.input(1), patch.sizes({shape->product()})});
  std::vector<ValueId> inputs = view->inputs;
  inputs[0] = patch.add(node.op, {product->output(), bias});
  patch.replace(node.output(), patch.add(view->op, inputs));
}

void view_unit_transposes(Patch& patch, const Node& node) {
  const auto* transpose = node.as<Transpose>();
  const Fact& x = patch.fact(node.input(0));
  if (transpose == nullptr || !x.shape) return;
  Ints perm = transpose->perm(x.rank());
  std::erase_if(perm, [&](int64_t axis) { return x.dim(axis).is(1); });
  if (std::ranges::is_sorted(perm)) replace_by_view_of(patch, node, node.input(0));
}

}  // namespace tinfer
