#include "optimizer/patch.hpp"

#include "core/error.hpp"
#include "graph/infer_node.hpp"
#include "ops/constant.hpp"

namespace tinfer {
namespace {

bool facts_contradict(const Fact& a, const Fact& b) {
  if (a.dtype != DType::undefined && b.dtype != DType::undefined && a.dtype != b.dtype) return true;
  if (!a.shape || !b.shape) return false;
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (decide_equal(a.dim(axis), b.dim(axis)) == false) return true;
  }
  return a.rank() != b.rank();
}

// Keeps what analysis had learnt of the old value, its symbols above all.
void inherit_fact(Fact& fact, const Fact& old, bool is_new) {
  if (fact.dtype == DType::undefined) fact.dtype = old.dtype;
  if (!fact.shape) fact.shape = old.shape;
  if (!fact.shape) return;
  for (int axis = 0; axis < old.rank(); ++axis) {
    Dim& dim = (*fact.shape)[axis];
    if (!dim.known() || (is_new && !dim.is_constant() && old.dim(axis).known())) dim = old.dim(axis);
  }
}

}  // namespace

Patch::~Patch() {
  for (const NodeId id : maybe_unused_) graph_.remove_if_unused(id);
}

const Node& Patch::add_node(OpPtr op, std::vector<ValueId> inputs, int output_count, std::vector<Subgraph> subgraphs) {
  const NodeId id = graph_.add_node(name_, std::move(op), std::move(inputs), output_count, std::move(subgraphs));
  maybe_unused_.push_back(id);
  infer_node(graph_, id);
  // An unsettled rule may be waiting for what a later rule has just found.
  if (!graph_.node(id).settled) infer_node(graph_, id);
  return graph_.node(id);
}

ValueId Patch::add(std::string_view op, std::vector<ValueId> inputs, const Attributes& attributes) {
  return add(Registry::builtin().create(op, attributes), std::move(inputs));
}

ValueId Patch::constant(const Tensor& tensor) { return add(make_op<Constant>(tensor), {}); }

ValueId Patch::sizes(const Dims& dims) {
  if (const auto ints = constants_of(dims)) return constant(Tensor::of(*ints));
  return add(make_op<SymbolicConstant>(Fact{.dtype = DType::int64, .shape = Dims{std::ssize(dims)}, .elements = dims}),
             {});
}

ValueId Patch::reshape(ValueId x, const Dims& shape) { return add("Reshape", {x, sizes(shape)}, {{"allowzero", 1}}); }

ValueId Patch::cast(ValueId x, DType dtype) {
  return fact(x).dtype == dtype ? x : add("Cast", {x}, {{"to", static_cast<int64_t>(dtype)}});
}

void Patch::replace_node(const Node& node, OpPtr op, std::vector<ValueId> inputs) {
  const Node& added = add_node(std::move(op), std::move(inputs), static_cast<int>(node.outputs.size()));
  for (size_t index = 0; index < node.outputs.size(); ++index) replace(node.outputs[index], added.outputs[index]);
}

void Patch::replace(ValueId old_value, ValueId new_value) {
  const Edge& old_edge = graph_.edge(old_value);
  Edge& new_edge = graph_.edge(new_value);
  require(!facts_contradict(old_edge.fact, new_edge.fact), "a rewrite at '{}' would turn {} into {}", name_,
          old_edge.fact, new_edge.fact);
  inherit_fact(new_edge.fact, old_edge.fact, graph_.use_count(new_value) == 0 && new_edge.producer != kNoNode);
  if (new_edge.name.empty()) new_edge.name = old_edge.name;
  graph_.redirect(old_value, new_value);
  maybe_unused_.push_back(old_edge.producer);
}

}  // namespace tinfer
