#include "graph/infer_node.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "core/limits.hpp"
#include "graph/analysis.hpp"
#include "graph/evaluate.hpp"
#include "graph/operand_name.hpp"
#include "graph/text_size.hpp"

namespace tinfer {
namespace {

/// Larger results are left for load time, so that analysis stays fast and a dump stays small.
constexpr int64_t kMaxComputedElements = 4096;
constexpr uint64_t kMaxComputedText = 4096;

/// Far past what can be allocated, so that a dump can describe such a tensor. It leaves the optimizer and the kernels
/// room to multiply sizes by small factors without overflow. An empty axis counts as 1.
constexpr double kMaxDescribedElements = 0x1p44;

class NodeHost final : public Rules::Host {
 public:
  NodeHost(Graph& graph, Node& node) : graph_(graph), node_(node) {}

  std::string describe() const override { return to_string(node_); }

  std::optional<Facts> infer_subgraph(int index, const Facts& inputs) override {
    require(index < std::ssize(node_.subgraphs), "subgraph {} is missing", index);
    Subgraph& subgraph = node_.subgraphs[index];
    require(inputs.size() == subgraph.graph->inputs().size(), "its subgraph takes {} inputs, but is given {}",
            subgraph.graph->inputs().size(), inputs.size());
    subgraph.inputs = inputs;
    return infer_outputs(subgraph, graph_);
  }

 private:
  Graph& graph_;
  Node& node_;
};

bool is_fully_shaped(const Fact& fact) {
  return fact.is_tensor() && fact.dtype != DType::undefined && fact.shape &&
         std::ranges::all_of(*fact.shape, &Dim::known);
}

bool may_be_small(const Fact& fact) {
  if (!fact.static_shape()) return fact.is_tensor();
  const auto count = product(fact.shape.value()).constant();
  return fact.is_tensor() && count && *count <= kMaxComputedElements;
}

// A failure is left for the run to report: the node may be in a branch that is never taken.
std::vector<Value> try_evaluate(const Node& node, std::vector<Value> inputs) {
  try {
    ThreadPool pool;
    return evaluate(*node.op, std::move(inputs), static_cast<int>(node.outputs.size()), pool);
  } catch (const Error&) {
    return {};
  }
}

void learn_constant(Rules& r, int output, const Tensor& tensor) {
  const Term term = r.output(output);
  term.slot->fact->elements.reset();
  r.matches(term, Fact::of(tensor));
}

void compute_from_constants(const Node& node, Rules& r) {
  std::vector<Value> inputs;
  for (int index = 0; index < r.input_count(); ++index) {
    const Term input = r.input(index);
    if (input && (!input.fact().constant.defined() || text_bytes(input.fact().constant) > kMaxComputedText)) return;
    inputs.emplace_back(input.fact().constant);
  }
  const std::vector<Value> outputs = try_evaluate(node, std::move(inputs));
  for (int index = 0; index < std::ssize(outputs); ++index) {
    if (outputs[index].is_tensor()) learn_constant(r, index, outputs[index].tensor());
  }
}

// Evaluates the operator on the positions of its inputs' elements, to see where each one ends up.
void move_elements(const Node& node, Rules& r) {
  Dims moved{0};  // Position 0 is the zero that padding writes.
  std::vector<Value> inputs;
  bool any_known = false;
  for (int index = 0; index < r.input_count(); ++index) {
    const Term input = r.input(index);
    if (!input || !node.op->moves(index)) {
      if (input && !input.fact().constant.defined()) return;
      inputs.emplace_back(input.fact().constant);
      continue;
    }
    const auto shape = input.fact().static_shape();
    if (!shape || !may_be_small(input.fact()) || shape->product() > kMaxSymbolicElements) return;
    any_known = any_known || input.fact().elements;
    Tensor positions(DType::int64, *shape);
    for (int64_t at = 0; at < positions.size(); ++at) {
      positions.data<int64_t>()[at] = std::ssize(moved);
      moved.push_back(input.fact().elements ? input.fact().elements.value()[at] : Dim());
    }
    inputs.emplace_back(positions);
  }
  if (!any_known) return;
  const std::vector<Value> outputs = try_evaluate(node, std::move(inputs));
  for (int index = 0; index < std::ssize(outputs); ++index) {
    if (outputs[index].tensor().dtype() != DType::int64) continue;
    Dims elements;
    for (const int64_t position : outputs[index].tensor().values<int64_t>()) elements.push_back(moved.at(position));
    r.set_elements(r.output(index), elements);
  }
}

void infer_contents(const Node& node, Rules& r) {
  const auto is_open = [&](int index) { return !r.output(index).fact().constant.defined(); };
  bool small = true;
  for (int index = 0; index < r.output_count(); ++index) small = small && may_be_small(r.output(index).fact());
  if (small && is_open(0) && !node.inputs.empty() && node.op->is_pure() && node.subgraphs.empty()) {
    compute_from_constants(node, r);
    if (is_open(0) && r.output().fact().static_shape()) move_elements(node, r);
  }
  for (int index = 0; index < r.output_count(); ++index) {
    const Fact& fact = r.output(index).fact();
    if (!is_open(index) || !fact.elements || fact.dtype == DType::undefined) continue;
    const auto ints = fact.ints();
    const auto shape = fact.static_shape();
    if (ints && shape) learn_constant(r, index, Tensor::of(*shape, *ints).cast(fact.dtype));
  }
}

std::vector<Slot> slots_of(Graph& graph, const std::vector<ValueId>& ids) {
  std::vector<Slot> slots(ids.size());
  for (size_t index = 0; index < ids.size(); ++index) {
    if (ids[index] == kNoValue) continue;
    Edge& edge = graph.edge(ids[index]);
    slots[index] = {.fact = &edge.fact, .name = operand_name(edge.name)};
  }
  return slots;
}

void check_shapes(const std::vector<Slot>& slots) {
  for (const Slot& slot : slots) {
    if (slot.fact == nullptr || !slot.fact->shape) continue;
    check_limit(&Limits::rank, slot.fact->shape->size(), "a tensor has {} axes");
    double elements = 1;
    for (const Dim& size : *slot.fact->shape) elements *= std::max<double>(size.constant().value_or(1), 1);
    if (elements > kMaxDescribedElements) {
      fail(ErrorCode::limit, "'{}' is {}, too large for any machine; the limit is {} elements", slot.name, *slot.fact,
           static_cast<int64_t>(kMaxDescribedElements));
    }
  }
}

Error with_inputs(const Error& error, const Node& node, const std::vector<Slot>& inputs) {
  std::vector<std::string> described;
  for (const Slot& slot : inputs) {
    if (slot.fact != nullptr && described.size() < 8) described.push_back(format("'{}' {}", slot.name, *slot.fact));
  }
  const std::string suffix = described.empty() ? "" : format(" (inputs: {})", join(described, ", "));
  return {error.code(), format("{}: {}{}", node, error.what(), suffix)};
}

}  // namespace

std::vector<ValueId> infer_node(Graph& graph, NodeId id) {
  Node& node = graph.node(id);
  std::vector<Slot> inputs = slots_of(graph, node.inputs);
  std::vector<Slot> outputs = slots_of(graph, node.outputs);
  NodeHost host(graph, node);
  Rules rules(graph.solver, inputs, outputs, host);
  try {
    node.op->rules(rules);
    check_shapes(inputs);
    check_shapes(outputs);
    if (!outputs.empty()) infer_contents(node, rules);
  } catch (const Error& error) {
    throw with_inputs(error, node, inputs);
  }

  std::vector<ValueId> changed;
  node.settled = !rules.pending() && node.subgraphs.empty();
  for (size_t index = 0; index < inputs.size(); ++index) {
    const Slot& slot = inputs[index];
    if (slot.changed) changed.push_back(node.inputs[index]);
    if (slot.changed || (slot.fact != nullptr && !is_fully_shaped(*slot.fact))) node.settled = false;
  }
  for (size_t index = 0; index < outputs.size(); ++index) {
    if (outputs[index].changed) changed.push_back(node.outputs[index]);
  }
  return changed;
}

}  // namespace tinfer
