// Moves the float16 and bfloat16 parts of a graph to float32, where every other pass and every tuned kernel works.
#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "ops/math/cast.hpp"
#include "optimizer/passes.hpp"

namespace tinfer {
namespace {

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

/// Each widened node is followed by a Cast back to its old dtype. Widened readers look through it, so it is left only
/// where something needs the half value.
class HalfWidener {
 public:
  explicit HalfWidener(Graph& graph) : graph_(graph) {}

  void visit(Patch& patch, const Node& node) {
    const auto from_half = [&](ValueId input) { return is_half(input) || from_half_.contains(input); };
    if (std::ranges::any_of(node.inputs, from_half) && !graph_.is_fixed(node.output())) {
      for (const ValueId output : node.outputs) {
        if (graph_.fact(output).dtype == DType::float32) from_half_.insert(output);
      }
    }
    if (node.as<Cast>()) return visit_cast(patch, node);
    if (can_widen(node) && gains_by_widening(node)) widen(patch, node);
  }

 private:
  bool is_half(ValueId value) const { return kHalfFloats.contains(graph_.fact(value).dtype); }

  bool can_widen(const Node& node) const {
    const std::string_view name = node.op->name();
    const auto is_tensor = [&](ValueId value) { return graph_.fact(value).is_tensor(); };
    // An application's operator may be written for half floats, and these two are defined by the bits or the rounding.
    const bool suits = node.as<WideningOp>() || Registry::builtin().contains(name) ||
                       Registry::builtin().contains("com.microsoft." + std::string(name));
    return suits && !is_one_of(name, {"BitCast", "QuantizeLinear"}) && node.op->is_pure() && node.subgraphs.empty() &&
           std::ranges::all_of(node.inputs, is_tensor) && std::ranges::all_of(node.outputs, is_tensor);
  }

  bool gains_by_widening(const Node& node) const {
    const std::string_view name = node.op->name();
    // Products and convolutions take these in. Whatever else is computed at load stays as it is written.
    const bool joins_reader = is_one_of(name, {"DequantizeLinear", "Pad", "Transpose"});
    if (graph_.is_fixed(node.output()) && !joins_reader) return false;
    // The standard has a half Softmax round each step, which shows only where nothing before it was widened.
    if (name == "Softmax") return unrounded_.contains(node.input(0));
    for (int index = 0; index < std::ssize(node.inputs); ++index) {
      const ValueId input = node.inputs[index];
      // Data that is still half, as an embedding table is, moves at half the cost.
      const bool computes = !node.op->moves(index) && !is_one_of(name, {"Shape", "Size"});
      if (is_half(input) && (computes || joins_reader || unrounded_.contains(input))) return true;
    }
    return false;
  }

  void widen(Patch& patch, const Node& node) {
    std::vector<ValueId> inputs = node.inputs;
    for (ValueId& input : inputs) {
      if (is_half(input)) input = wide(patch, input);
    }
    const std::vector<ValueId> outputs = node.outputs;
    const Node* widened = nullptr;
    try {
      widened = &patch.add_node(node.op, inputs, static_cast<int>(outputs.size()));
    } catch (const Error&) {
      return;  // An attribute ties it to the half dtype.
    }
    for (size_t index = 0; index < outputs.size(); ++index) {
      // This keeps the symbols of sizes that depend on data.
      graph_.edge(widened->outputs[index]).fact.shape = graph_.fact(outputs[index]).shape;
      replace(patch, outputs[index], widened->outputs[index]);
    }
  }

  /// A cast between half and float32 is dropped if it only starts or ends a few steps in higher precision.
  void visit_cast(Patch& patch, const Node& cast) {
    const ValueId x = cast.input(0);
    const ValueId y = cast.output();
    if (unrounded_.contains(x) && graph_.fact(y).dtype == DType::float32) return replace(patch, y, unrounded_.at(x));
    const auto is_cast = [&](NodeId reader) { return graph_.node(reader).as<Cast>() != nullptr; };
    const bool is_round_trip = std::ranges::all_of(graph_.consumers(y), is_cast);
    if (is_half(y) && from_half_.contains(x) && !is_round_trip) unrounded_.emplace(y, x);
  }

  void replace(Patch& patch, ValueId old_value, ValueId new_value) {
    const DType dtype = graph_.fact(old_value).dtype;
    if (graph_.fact(new_value).dtype == DType::float32) from_half_.insert(new_value);
    if (dtype == graph_.fact(new_value).dtype) return patch.replace(old_value, new_value);
    const ValueId rounded = patch.cast(new_value, dtype);
    if (graph_.edge(new_value).name.empty()) graph_.edge(new_value).name = graph_.edge(old_value).name;
    unrounded_.emplace(rounded, new_value);
    patch.replace(old_value, rounded);
  }

  ValueId wide(Patch& patch, ValueId half) {
    if (unrounded_.contains(half)) return unrounded_.at(half);
    ValueId& widened = widened_.try_emplace(half, kNoValue).first->second;
    if (widened == kNoValue || !graph_.producer(widened)->op) widened = patch.cast(half, DType::float32);
    return widened;
  }

  Graph& graph_;
  std::unordered_map<ValueId, ValueId> unrounded_;  // By half value: the float32 one that it is the rounding of.
  std::unordered_map<ValueId, ValueId> widened_;    // By any other half value: its cast to float32.
  std::unordered_set<ValueId> from_half_;           // The float32 values that are computed from half ones.
};

}  // namespace

void widen_half_floats(Graph& graph) {
  HalfWidener widener(graph);
  rewrite_each_node(graph, [&](Patch& patch, const Node& node) { widener.visit(patch, node); });
}

}  // namespace tinfer
