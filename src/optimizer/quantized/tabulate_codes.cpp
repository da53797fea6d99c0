// Whatever is computed from one code alone has only 256 answers. The operators themselves work those out at load.
#include <algorithm>
#include <map>
#include <numeric>

#include "graph/evaluate.hpp"
#include "ops/math/binary.hpp"
#include "ops/math/unary.hpp"
#include "ops/quantized/code_operators.hpp"
#include "ops/quantized/codes.hpp"
#include "ops/shape/concat.hpp"
#include "optimizer/fixed_value.hpp"
#include "optimizer/match_quantized.hpp"
#include "optimizer/passes.hpp"

namespace tinfer {
namespace {

kernels::CodeTable identity_table() {
  kernels::CodeTable table;
  std::iota(table.begin(), table.end(), 0);
  return table;
}

const LookUpCodes* plain_lookup(const Node* node) {
  return node && node->inputs.size() == 1 ? node->as<LookUpCodes>() : nullptr;
}

/// Evaluates values for each code of the one tensor that they depend on.
class CodeTabulator {
 public:
  explicit CodeTabulator(const Graph& graph) : graph_(graph) {}

  ValueId source() const { return source_; }

  /// Undefined if the node's output is no such value.
  Tensor tabulate(const Node& node) {
    if (--steps_ < 0 || !is_elementwise(node)) return {};
    std::vector<Value> inputs;
    for (const ValueId input : node.inputs) {
      inputs.emplace_back(input == kNoValue ? Tensor() : values_of(input));
      if (input != kNoValue && inputs.back().is_none()) return {};
    }
    return evaluate(*node.op, std::move(inputs));
  }

 private:
  /// Arithmetic on integers is left out, because it may fail for a code that never occurs.
  bool is_elementwise(const Node& node) const {
    if (node.outputs.size() != 1 || !node.settled) return false;
    if (node.as<LinearQuantization>() || node.as<Clip>()) {
      const auto is_parameter = [&](ValueId input) { return input == kNoValue || graph_.is_fixed(input); };
      return std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_parameter);
    }
    if (plain_lookup(&node) || node.as<Where>()) return true;
    // The slopes of a PRelu do not broadcast its input.
    if (node.op->name() == "PRelu" && graph_.is_fixed(node.input(0))) return false;
    return (node.as<Unary>() || node.as<Binary>()) && kFloats.contains(graph_.fact(node.input(0)).dtype);
  }

  Tensor values_of(ValueId value) {
    if (!known_.contains(value)) known_[value] = compute(value);
    return known_[value];
  }

  Tensor compute(ValueId value) {
    const Fact& fact = graph_.fact(value);
    if (graph_.is_fixed(value)) {
      const auto shape = fact.static_shape();
      const Tensor number = shape && shape->product() == 1 ? compute_fixed_value(graph_, value) : Tensor();
      return number.defined() ? number.reshaped({}) : number;
    }
    const Node* producer = graph_.producer(value);
    if (!kByteCodes.contains(fact.dtype) || plain_lookup(producer)) return producer ? tabulate(*producer) : Tensor();
    if (source_ != kNoValue) return {};
    source_ = value;
    const kernels::CodeTable codes = identity_table();
    Tensor all(fact.dtype, {std::ssize(codes)});
    std::ranges::copy(codes, codes_of(all));
    return all;
  }

  const Graph& graph_;
  std::map<ValueId, Tensor> known_;
  ValueId source_ = kNoValue;
  int steps_ = 32;
};

void look_up_quantized(Patch& patch, const Node& node) {
  const Graph& graph = patch.graph();
  const Fact& y = graph.fact(node.output());
  CodeTabulator tabulator(graph);
  const Tensor codes = tabulator.tabulate(node);
  kernels::CodeTable table;
  if (!codes.defined() || codes.size() != std::ssize(table)) return;
  // A constant of one element may have added axes.
  if (y.rank() < 0 || graph.fact(tabulator.source()).rank() != y.rank()) return;
  std::copy_n(codes_of(codes), table.size(), table.begin());
  const ValueId x = tabulator.source();
  if (table == identity_table() && graph.fact(x).dtype == y.dtype) return patch.replace(node.output(), x);
  patch.replace(node.output(), patch.add(make_op<LookUpCodes>(std::vector{table}, y.dtype), {x}));
}

/// A table costs no more than a copy, so the parts go through theirs on their way into the whole.
void look_up_parts(Patch& patch, const Node& node, const Concat& concat) {
  const Graph& graph = patch.graph();
  const DType dtype = graph.fact(node.output()).dtype;
  std::vector<ValueId> parts = node.inputs;
  std::vector tables(parts.size(), identity_table());
  for (size_t index = 0; index < parts.size(); ++index) {
    const Node* producer = graph.producer(parts[index]);
    if (!plain_lookup(producer) || graph.use_count(parts[index]) > 1 || graph.fact(producer->input(0)).dtype != dtype)
      continue;
    tables[index] = plain_lookup(producer)->tables()[0];
    parts[index] = producer->input(0);
  }
  if (parts == node.inputs) return;
  patch.replace(node.output(), patch.add(make_op<LookUpCodes>(std::move(tables), dtype, concat.axis()), parts));
}

}  // namespace

void tabulate_codes(Patch& patch, const Node& node) {
  const Graph& graph = patch.graph();
  if (node.outputs.size() != 1 || graph.is_fixed(node.output()) ||
      !kByteCodes.contains(graph.fact(node.output()).dtype))
    return;
  if (node.as<LinearQuantization>()) return look_up_quantized(patch, node);
  if (const auto* concat = node.as<Concat>()) look_up_parts(patch, node, *concat);
}

}  // namespace tinfer
