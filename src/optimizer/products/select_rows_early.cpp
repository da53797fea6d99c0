// A classifier often reads one token of its last block. Choosing that token before the block's row-wise operators
// spares them all the others.
#include <algorithm>
#include <unordered_map>

#include "ops/linear/matmul.hpp"
#include "ops/math/binary.hpp"
#include "ops/math/unary.hpp"
#include "ops/norm/layer_norm.hpp"
#include "ops/quantized/linear_quantization.hpp"
#include "ops/quantized/quantized_matmul.hpp"
#include "optimizer/passes.hpp"

namespace tinfer {
namespace {

/// An operator that shortens one axis of its first input, and can do the same to any tensor of that rank and length.
struct RowSelection {
  OpPtr op;
  std::vector<ValueId> inputs;
  int axis;

  ValueId apply(Patch& patch, ValueId value) const {
    std::vector<ValueId> operands = inputs;
    operands[0] = value;
    return patch.add(op, operands);
  }
};

/// The axis along which a Slice, or a Gather of a scalar, takes a part that is the same on every run.
std::optional<int> selected_axis(const Graph& graph, const Node& node) {
  const bool slices = node.op->name() == "Slice" && graph.fact(node.input(1)).static_shape() == Shape{1};
  const bool gathers = node.op->name() == "Gather" && graph.fact(node.input(1)).rank() == 0;
  const auto& before = graph.fact(node.input(0)).shape;
  const auto& after = graph.fact(node.output()).shape;
  if ((!slices && !gathers) || !node.settled || !before || !after) return std::nullopt;
  const auto is_fixed = [&](ValueId input) { return input == kNoValue || graph.is_fixed(input); };
  if (is_fixed(node.input(0)) || !std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_fixed))
    return std::nullopt;
  if (!std::ranges::all_of(*before, &Dim::known)) return std::nullopt;
  const auto axis = static_cast<int>(std::ranges::mismatch(*before, *after).in1 - before->begin());
  // A Gather removes an axis, and the shapes do not say which of two neighbours of the same size.
  const bool in_doubt = gathers && axis > 0 && (*before)[axis - 1] == (*before)[axis];
  return axis < std::ssize(*before) && !in_doubt ? std::optional(axis) : std::nullopt;
}

/// Which inputs of `node` vary along `axis` of its result, if each position there is computed on its own.
std::optional<std::vector<int>> row_wise_inputs(const Graph& graph, const Node& node, int axis) {
  const Fact& result = graph.fact(node.output());
  const int from_end = axis - result.rank();
  if (node.outputs.size() != 1 || !node.settled || from_end == -1) return std::nullopt;
  if (const auto* matmul = node.as<MatMul>()) {
    const bool by_rows = !matmul->settings().transpose_a && graph.fact(node.input(1)).rank() == 2;
    return by_rows ? std::optional(std::vector{0}) : std::nullopt;
  }
  const auto* norm = node.as<LayerNorm>();
  const bool has_one_scale = node.as<LinearQuantization>() && graph.fact(node.input(1)).rank() == 0;
  const bool is_row_wise = node.as<Unary>() || node.as<Binary>() || node.as<QuantizedMatMul>() || has_one_scale;
  if (norm ? normalize_axis(norm->axis(), result.rank()) <= axis : !is_row_wise) return std::nullopt;
  std::vector<int> varying;
  for (int input = 0; input < std::ssize(node.inputs); ++input) {
    if (node.input(input) == kNoValue) continue;
    const Fact& fact = graph.fact(node.input(input));
    if (fact.rank() < 0) return std::nullopt;
    if (fact.rank() < -from_end || fact.dim(from_end).is(1)) continue;
    if (fact.rank() != result.rank() || decide_equal(fact.dim(axis), result.dim(axis)) != true) return std::nullopt;
    varying.push_back(input);
  }
  return varying.empty() ? std::nullopt : std::optional(varying);
}

/// Moves the selection before the producer of `value`, which nothing else reads. Returns what it now selects from.
std::vector<ValueId> move_selection_up(Graph& graph, const RowSelection& selection, ValueId value) {
  const Node* producer = graph.producer(value);
  if (!producer || !producer->op || graph.is_fixed(value)) return {};
  const auto varying = row_wise_inputs(graph, *producer, selection.axis);
  if (!varying) return {};

  Patch patch(graph, producer->name);
  std::vector<ValueId> sources;
  std::vector<ValueId> inputs = producer->inputs;
  for (const int input : *varying) {
    sources.push_back(inputs[input]);
    inputs[input] = selection.apply(patch, inputs[input]);
  }
  const ValueId result = patch.add(producer->op, inputs);
  for (const NodeId reader : graph.consumers(value)) patch.replace(graph.node(reader).output(), result);
  return sources;
}

/// Replaces `node` by a selection that keeps the rank.
RowSelection restate_selection(Graph& graph, const Node& node, int axis) {
  Patch patch(graph, node.name);
  RowSelection selection{.inputs = node.inputs, .axis = axis};
  if (node.op->name() == "Slice") {
    selection.op = Registry::builtin().create("Slice", {});
    patch.replace(node.output(), selection.apply(patch, node.input(0)));
    return selection;
  }
  selection.op = Registry::builtin().create("Gather", {{"axis", int64_t{axis}}});
  selection.inputs[1] = patch.add("Unsqueeze", {node.input(1), patch.sizes({0})});
  patch.replace(node.output(), patch.add("Squeeze", {selection.apply(patch, node.input(0)), patch.sizes({axis})}));
  return selection;
}

}  // namespace

void select_rows_early(Graph& graph) {
  for (const NodeId id : graph.order()) {
    const Node& node = graph.node(id);
    const auto axis = node.op ? selected_axis(graph, node) : std::nullopt;
    if (!axis) continue;
    const Node* producer = graph.producer(node.input(0));
    if (!producer || graph.use_count(node.input(0)) != 1 || !row_wise_inputs(graph, *producer, *axis)) continue;
    // A value gets a turn for each selection from it, and is passed once it has no other readers.
    std::vector<ValueId> pending{node.input(0)};
    std::unordered_map<ValueId, int> turns;
    const RowSelection selection = restate_selection(graph, node, *axis);
    while (!pending.empty()) {
      const ValueId value = pending.back();
      pending.pop_back();
      if (++turns[value] != graph.use_count(value)) continue;
      std::ranges::copy(move_selection_up(graph, selection, value), std::back_inserter(pending));
    }
  }
}

}  // namespace tinfer
