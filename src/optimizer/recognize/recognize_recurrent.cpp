// Keras writes a recurrent layer as a loop over its cell. The operators project all the steps' inputs in one product,
// keep their weights packed, and run the two directions of a layer side by side.
#include <algorithm>

#include "ops/recurrent/recurrent.hpp"
#include "ops/shape/transpose.hpp"
#include "optimizer/passes.hpp"
#include "optimizer/recognize/match_cell.hpp"

namespace tinfer {
namespace {

bool is_all_zeros(const Graph& graph, ValueId value) {
  value = skip_views(graph, value, true);
  const Node* node = graph.producer(value);
  const Tensor& known = graph.fact(node != nullptr && node->op->name() == "Expand" ? node->input(0) : value).constant;
  return known.defined() && std::ranges::all_of(known.to_vector<double>(), [](double x) { return x == 0; });
}

const Node& add_recurrent(Patch& patch, const MatchedCell& cell, const std::vector<ValueId>& inputs, bool both_ways) {
  Strings functions = cell.functions;
  if (both_ways) functions.insert(functions.end(), cell.functions.begin(), cell.functions.end());
  const Attributes attributes = {{"direction", std::string(both_ways ? "bidirectional" : "forward")},
                                 {"activations", functions},
                                 {"linear_before_reset", int64_t{cell.linear_before_reset}}};
  return patch.add_node(Registry::builtin().create(cell.op, attributes), inputs,
                        1 + static_cast<int>(cell.states.size()));
}

/// Builds the operator for a cell, and moves the uses of the loop over to it.
class LoopReplacer {
 public:
  LoopReplacer(Patch& patch, const CountedLoop& loop, const MatchedCell& cell)
      : patch_(patch), loop_(loop), cell_(cell), state_(patch.fact(loop.initial(cell.states[0]))) {}

  /// Returns the operator's first output, or kNoValue if the loop has some other result that is used.
  ValueId replace(const std::vector<ValueId>& outputs) {
    const Node& node = add_recurrent(patch_, cell_, operator_inputs(), false);
    std::vector<std::pair<ValueId, ValueId>> changes;
    for (int carried = 0; carried < loop_.carried_count(); ++carried) {
      if (patch_.graph().use_count(outputs[carried]) == 0) continue;
      changes.emplace_back(outputs[carried], result_for(carried, node));
      if (changes.back().second == kNoValue) return kNoValue;
    }
    for (const auto& [old_value, new_value] : changes) patch_.replace(old_value, new_value);
    return node.output();
  }

 private:
  ValueId zeros(const Shape& shape) { return patch_.constant(Tensor::zeros(state_.dtype, shape)); }

  ValueId columns(const GateColumns& part) {
    return patch_.add("Slice", {part.whole, patch_.sizes({part.first}), patch_.sizes({part.first + state_.dim(1)}),
                                patch_.sizes({-1})});
  }

  ValueId weights(GateColumns CellGate::* kind) {
    std::vector<ValueId> parts;
    parts.reserve(cell_.gates.size());
    for (const CellGate& gate : cell_.gates) parts.push_back(columns(gate.*kind));
    const ValueId matrix = patch_.add("Transpose", {patch_.add("Concat", parts, {{"axis", 1}})});
    return patch_.add("Unsqueeze", {matrix, patch_.sizes({0})});
  }

  ValueId biases() {
    std::vector<ValueId> parts;
    for (const auto kind : {&CellGate::input_biases, &CellGate::state_biases}) {
      for (const CellGate& gate : cell_.gates) {
        ValueId sum = zeros({1, *state_.dim(1).constant()});
        for (const GateColumns& bias : gate.*kind) sum = patch_.add("Add", {sum, columns(bias)});
        parts.push_back(sum);
      }
    }
    return patch_.add("Concat", parts, {{"axis", 1}});
  }

  std::vector<ValueId> operator_inputs() {
    std::vector inputs = {cell_.x, weights(&CellGate::input_weights), weights(&CellGate::state_weights), biases()};
    for (size_t index = 0; index < cell_.states.size(); ++index) {
      const ValueId first = loop_.initial(cell_.states[index]);
      if (is_all_zeros(patch_.graph(), first)) continue;
      inputs.resize(Recurrent::kInitialHidden + index, kNoValue);
      inputs.push_back(patch_.add("Unsqueeze", {first, patch_.sizes({0})}));
    }
    return inputs;
  }

  ValueId result_for(int carried, const Node& node) {
    if (loop_.outside(loop_.current(carried)) != kNoValue) return loop_.initial(carried);
    if (const auto state = std::ranges::find(cell_.states, carried); state != cell_.states.end()) {
      return patch_.add("Squeeze", {node.outputs[1 + (state - cell_.states.begin())], patch_.sizes({0})});
    }
    const std::optional<bool> every_trip = loop_.collects(carried, loop_.next(cell_.states[0]));
    if (!every_trip || (!*every_trip && !last_is_final(carried, node))) return kNoValue;
    const ValueId items = *every_trip ? patch_.add("Squeeze", {node.output(), patch_.sizes({1})}) : node.outputs[1];
    if (patch_.fact(loop_.initial(carried)).is_tensor()) return items;
    return patch_.add("TensorListFromTensor", {items, patch_.sizes({-1, -1})},
                      {{"element_dtype", static_cast<int64_t>(state_.dtype)}});
  }

  /// Whether the last item is the final state even with no trips, when a new list reads as zeros.
  bool last_is_final(int carried, const Node& node) const {
    const Node* list = patch_.graph().producer(skip_views(patch_.graph(), loop_.initial(carried)));
    return decide_at_most(1, loop_.trips()) == true || (node.input(Recurrent::kInitialHidden) == kNoValue &&
                                                        list != nullptr && list->op->name() == "TensorListReserve");
  }

  Patch& patch_;
  const CountedLoop& loop_;
  const MatchedCell& cell_;
  const Fact state_;
};

struct RecognizedLayer {
  MatchedCell cell;
  ValueId y;
};

std::optional<RecognizedLayer> replace_loop(Graph& graph, Patch& patch, const Node& node) {
  const std::optional<CountedLoop> loop = CountedLoop::of(graph, patch, node);
  for (int hidden = 0; loop && hidden < loop->carried_count(); ++hidden) {
    const std::optional<MatchedCell> cell = match_cell(graph, *loop, hidden);
    if (!cell) continue;
    const ValueId y = LoopReplacer(patch, *loop, *cell).replace(node.outputs);
    return y == kNoValue ? std::nullopt : std::optional(RecognizedLayer{*cell, y});
  }
  return std::nullopt;
}

void remove_list_round_trip(Patch& patch, const Node& node) {
  if (node.op->name() != "TensorListStack") return;
  const Node* list = patch.graph().producer(skip_views(patch.graph(), node.input(0)));
  if (list != nullptr && list->op->name() == "TensorListFromTensor") patch.replace(node.output(), list->input(0));
}

/// Whether `backwards` is `forwards` reversed in time. Each direction may have made its own transposed copy.
bool is_reversal_of(const Graph& graph, ValueId backwards, ValueId forwards) {
  const std::optional<AxisSlice> slice = match_axis_slice(graph, skip_views(graph, backwards), 0);
  if (!slice || slice->step != -1 || graph.fact(backwards).shape != graph.fact(forwards).shape) return false;
  const Node* a = graph.producer(skip_views(graph, slice->whole));
  const Node* b = graph.producer(skip_views(graph, forwards));
  return skip_views(graph, slice->whole) == skip_views(graph, forwards) ||
         (a != nullptr && b != nullptr && a->as<Transpose>() != nullptr && b->as<Transpose>() != nullptr &&
          a->as<Transpose>()->perm(3) == b->as<Transpose>()->perm(3) &&
          skip_views(graph, a->input(0)) == skip_views(graph, b->input(0)));
}

void join_directions(Graph& graph, const RecognizedLayer& first, const RecognizedLayer& second) {
  const std::array nodes = {graph.producer(first.y), graph.producer(second.y)};
  const auto is_plain = [](const Node* node) {
    return node != nullptr && node->op && node->inputs.size() == Recurrent::kLengths;
  };
  if (!std::ranges::all_of(nodes, is_plain) || !is_reversal_of(graph, nodes[1]->input(0), nodes[0]->input(0))) return;
  if (first.cell.functions != second.cell.functions ||
      first.cell.linear_before_reset != second.cell.linear_before_reset)
    return;
  Patch patch(graph, nodes[0]->name);
  std::vector inputs = {nodes[0]->input(0)};
  for (const int input : {Recurrent::kInputWeights, Recurrent::kStateWeights, Recurrent::kBias}) {
    const ValueId a = nodes[0]->input(input);
    const ValueId b = nodes[1]->input(input);
    if (!graph.is_fixed(a) || !graph.is_fixed(b) || graph.fact(a).shape != graph.fact(b).shape) return;
    inputs.push_back(patch.add("Concat", {a, b}, {{"axis", 0}}));
  }
  const Node& both = add_recurrent(patch, first.cell, inputs, true);
  for (size_t output = 0; output < both.outputs.size(); ++output) {
    const int64_t axis = output == Recurrent::kY ? 1 : 0;
    std::vector halves =
        patch.add_node(Registry::builtin().create("Split", {{"axis", axis}}), {both.outputs[output]}, 2).outputs;
    if (output == Recurrent::kY) {
      const ValueId back = patch.sizes({-1});
      halves[1] = patch.add("Slice", {halves[1], back, patch.sizes({-kMaxSymbolValue - 1}), patch.sizes({0}), back});
    }
    for (const int direction : {0, 1}) patch.replace(nodes[direction]->outputs[output], halves[direction]);
  }
}

}  // namespace

void recognize_recurrent(Graph& graph) {
  std::vector<RecognizedLayer> layers;
  rewrite_each_node(graph, [&](Patch& patch, const Node& node) {
    if (auto layer = replace_loop(graph, patch, node)) layers.push_back(std::move(*layer));
  });
  if (layers.empty()) return;
  each_node<remove_list_round_trip>(graph);
  for (const RecognizedLayer& first : layers) {
    for (const RecognizedLayer& second : layers) join_directions(graph, first, second);
  }
}

}  // namespace tinfer
