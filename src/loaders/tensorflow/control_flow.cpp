// TensorFlow's If, Case and While, as If and Loop.
#include <graph_def.pb.h>

#include <algorithm>

#include "core/error.hpp"
#include "loaders/tensorflow/inliner.hpp"
#include "loaders/tensorflow/tensors.hpp"
#include "loaders/tensorflow/translation.hpp"

namespace tinfer {
namespace {

constexpr size_t kMaxCases = 64;
constexpr size_t kMaxCounters = 4;

/// The node of the constant that a value only repeats, if it does.
const Node* repeated_constant(const Graph& graph, ValueId value) {
  const Node* node = graph.is_fixed(value) ? graph.producer(value) : nullptr;
  while (node != nullptr && node->op->name() == "Identity") node = graph.producer(node->input(0));
  return node != nullptr && node->inputs.empty() && node->outputs.size() == 1 ? node : nullptr;
}

/// Makes `values` of `outer` readable in `inner`. A constant is repeated there, so that it can be packed.
ValueIds pass_into(Graph& inner, const Graph& outer, ValueIds values) {
  for (ValueId& value : values) {
    const std::string& name = outer.edge(value).name;
    const Node* constant = repeated_constant(outer, value);
    value = constant != nullptr ? Builder(inner, constant->name)(constant->op) : inner.add_input(name, {});
    inner.edge(value).name = name;
  }
  return values;
}

/// Adds a node whose subgraphs were passed `captured`.
ValueIds add_with_captures(Graph& graph, const std::string& name, std::string_view op, ValueIds inputs,
                           ValueIds captured, size_t output_count, std::vector<Subgraph> subgraphs) {
  if (output_count == 0) return {};
  std::erase_if(captured, [&](ValueId value) { return repeated_constant(graph, value) != nullptr; });
  inputs.insert(inputs.end(), captured.begin(), captured.end());
  return Builder(graph, name)
      .add(op, std::move(inputs), {{"captures", std::ssize(captured)}}, static_cast<int>(output_count),
           std::move(subgraphs));
}

void finish_with(TfInliner& inliner, Graph& graph, const ValueIds& results) {
  std::vector<Graph::Output> outputs;
  for (const ValueId value : results) outputs.push_back({.name = graph.edge(value).name, .value = value});
  inliner.finish(graph, outputs);
}

/// The value of a constant that selects a branch.
std::optional<int64_t> known_selector(const Builder& b, ValueId value) {
  const Tensor* tensor = b.find_constant(value);
  if (tensor == nullptr || tensor->size() != 1) return std::nullopt;
  if (tensor->dtype() == DType::boolean) return tensor->item<bool>();
  return tensor->dtype() == DType::int32 ? std::optional<int64_t>(tensor->item<int32_t>()) : std::nullopt;
}

using BranchBuilder = FunctionRef<ValueIds(bool taken, Graph& inner, const ValueIds& arguments)>;

ValueIds add_two_branches(TfInliner& inliner, Graph& graph, const std::string& name, ValueId condition,
                          const ValueIds& arguments, BranchBuilder build) {
  std::vector<Subgraph> subgraphs;
  for (const bool taken : {true, false}) {
    const std::shared_ptr<Graph> inner = inliner.new_subgraph();
    finish_with(inliner, *inner, build(taken, *inner, pass_into(*inner, graph, arguments)));
    subgraphs.push_back({.graph = inner});
  }
  return add_with_captures(graph, name, "If", {condition}, arguments, subgraphs[0].graph->outputs().size(), subgraphs);
}

ValueIds arguments_of(const ValueIds& inputs) {
  require(!inputs.empty(), "input 0 is missing");
  return {inputs.begin() + 1, inputs.end()};
}

/// Chooses among `branches`, whose positions begin at `first`, by halves, so that many of them nest only a little.
ValueIds add_cases_from(size_t first, TfInliner& inliner, Graph& graph, const std::string& name,
                        std::span<const TfCallee> branches, const ValueIds& inputs) {
  if (branches.size() == 1) return inliner.call(graph, branches[0], arguments_of(inputs));
  const size_t half = branches.size() / 2;
  Builder b(graph, name);
  const auto compared = [&](std::string_view op, size_t bound) {
    return b(op, {inputs[0], b.constant(Tensor::scalar(static_cast<int32_t>(bound)))});
  };
  const ValueId lower = b("And", {compared("GreaterOrEqual", first), compared("Less", first + half)});
  return add_two_branches(inliner, graph, name, lower, inputs, [&](bool taken, Graph& inner, const ValueIds& values) {
    const auto rest = taken ? branches.first(half) : branches.subspan(half);
    const auto add = [&] { return add_cases_from(taken ? first : first + half, inliner, inner, name, rest, values); };
    return rest.size() == 1 ? add() : inliner.nest(add);
  });
}

/// Whether the tensor is a constant integer 1.
bool is_unit_step(const TfBody& body, TfTensor tensor) {
  const TfNode& node = body.nodes[body.origin(tensor).node];
  const tf::AttrValue* value = node.op == "Const" ? node.attribute("value") : nullptr;
  if (value == nullptr || value->tensor().tensor_shape().dim_size() != 0) return false;
  const tf::TensorProto& step = value->tensor();
  const DType dtype = tensorflow_dtype(step.dtype());
  return (dtype == DType::int32 && step.int_val_size() == 1 && step.int_val(0) == 1) ||
         (dtype == DType::int64 && step.int64_val_size() == 1 && step.int64_val(0) == 1);
}

class WhileBuilder {
 public:
  WhileBuilder(TfInliner& inliner, Graph& graph, const std::string& name, const TfCallee& condition,
               const TfCallee& body, const ValueIds& inputs)
      : inliner_(inliner), graph_(graph), name_(name), condition_(condition), body_(body), inputs_(inputs) {
    const auto& [parameters, results] = body.region;
    require(condition.region.results.size() == 1, "its condition has {} results", condition.region.results.size());
    for (const size_t count : {condition.region.parameters.size(), parameters.size(), results.size()}) {
      require(count == inputs.size(), "it has {} variables, but its condition or body has {}", inputs.size(), count);
    }
    for (size_t index = 0; index < inputs.size(); ++index) {
      (body.body->origin(results[index]) == parameters[index] ? invariant_ : carried_).push_back(index);
    }
  }

  ValueIds build() {
    const ValueId trips = count_trips();
    ValueIds inputs = {trips, trips == kNoValue ? test(graph_, inputs_) : kNoValue};
    for (const ValueId value : pick(inputs_, carried_)) inputs.push_back(value);
    const ValueIds last = add_with_captures(graph_, name_, "Loop", inputs, pick(inputs_, invariant_), carried_.size(),
                                            {{.graph = build_body(trips != kNoValue)}});
    ValueIds outputs = inputs_;
    put(outputs, carried_, last);
    return outputs;
  }

 private:
  using Positions = std::vector<size_t>;

  static ValueIds pick(const ValueIds& values, const Positions& positions) {
    ValueIds picked;
    for (const size_t position : positions) picked.push_back(values[position]);
    return picked;
  }

  static void put(ValueIds& values, const Positions& positions, const ValueIds& picked) {
    for (size_t index = 0; index < positions.size(); ++index) values[positions[index]] = picked[index];
  }

  ValueId test(Graph& graph, const ValueIds& variables) {
    Builder b(graph, name_);
    return b.cast(inliner_.call(graph, condition_, variables)[0], DType::boolean);
  }

  std::shared_ptr<Graph> build_body(bool is_counted) {
    const std::shared_ptr<Graph> inner = inliner_.new_subgraph();
    inner->add_input(name_ + "@trip", {});
    const ValueId goes_on = inner->add_input(name_ + "@condition", {});
    ValueIds variables(inputs_.size());
    for (const size_t index : carried_) {
      variables[index] = inner->add_input(body_.body->name_of(body_.region.parameters[index]), {});
    }
    put(variables, invariant_, pass_into(*inner, graph_, pick(inputs_, invariant_)));
    const ValueIds next = inliner_.call(*inner, body_, variables);
    ValueIds results = pick(next, carried_);
    results.insert(results.begin(), is_counted ? goes_on : test(*inner, next));
    finish_with(inliner_, *inner, results);
    return inner;
  }

  /// The number of trips, if the condition only holds counters below limits that the loop does not change.
  ValueId count_trips() {
    const TfBody& body = *condition_.body;
    TfCallee limits{
        .body = &body, .region{.parameters = condition_.region.parameters}, .attributes = condition_.attributes};
    Positions counters;
    for (TfTensors terms = condition_.region.results; !terms.empty();) {
      const TfNode& term = body.nodes[body.origin(terms.back()).node];
      terms.pop_back();
      if (term.inputs.size() != 2 || terms.size() + counters.size() >= kMaxCounters) return kNoValue;
      if (term.op == "LogicalAnd") {
        terms.insert(terms.end(), term.inputs.begin(), term.inputs.end());
        continue;
      }
      const TfTensors& parameters = limits.region.parameters;
      const size_t counter = std::ranges::find(parameters, body.origin(term.inputs[0])) - parameters.begin();
      if (term.op != "Less" || counter == parameters.size() || !counts_up(counter)) return kNoValue;
      counters.push_back(counter);
      limits.region.results.push_back(term.inputs[1]);
    }
    if (!is_invariant(limits.region.results)) return kNoValue;
    Builder b(graph_, name_);
    const ValueIds ends = inliner_.call(graph_, limits, inputs_);
    ValueId trips = kNoValue;
    for (size_t index = 0; index < ends.size(); ++index) {
      const ValueId count = b("Sub", {as_int64(b, ends[index]), as_int64(b, inputs_[counters[index]])});
      trips = index == 0 ? count : b("Min", {trips, count});
    }
    return trips;
  }

  bool counts_up(size_t variable) const {
    const TfBody& body = *body_.body;
    const TfNode& next = body.nodes[body.origin(body_.region.results[variable]).node];
    return (next.op == "AddV2" || next.op == "Add") && next.inputs.size() == 2 &&
           body.origin(next.inputs[0]) == body_.region.parameters[variable] && is_unit_step(body, next.inputs[1]);
  }

  /// Of tensors of the condition.
  bool is_invariant(const TfTensors& tensors) const {
    std::set<TfTensor> given;
    for (const size_t index : invariant_) given.insert(condition_.region.parameters[index]);
    return std::ranges::none_of(condition_.body->needed(tensors, given), [&](int id) {
      const std::string_view op = condition_.body->nodes[id].op;
      return op == TfNode::kParameter || op.starts_with("Random") || op.starts_with("Stateful");
    });
  }

  TfInliner& inliner_;
  Graph& graph_;
  const std::string& name_;
  const TfCallee& condition_;
  const TfCallee& body_;
  const ValueIds& inputs_;
  Positions carried_;
  Positions invariant_;  // The variables that the body hands on unchanged, as it does weights. They are captured.
};

}  // namespace

ValueIds add_tensorflow_if(TfInliner& inliner, Graph& graph, const std::string& name,
                           std::span<const TfCallee> branches, const ValueIds& inputs) {
  const ValueIds arguments = arguments_of(inputs);
  const auto build = [&](bool taken, Graph& inner, const ValueIds& values) {
    return inliner.call(inner, branches[taken ? 0 : 1], values);
  };
  Builder b(graph, name);
  if (const auto known = known_selector(b, inputs[0])) return build(*known != 0, graph, arguments);
  return add_two_branches(inliner, graph, name, b.cast(inputs[0], DType::boolean), arguments, build);
}

ValueIds add_tensorflow_case(TfInliner& inliner, Graph& graph, const std::string& name,
                             std::span<const TfCallee> branches, const ValueIds& inputs) {
  const ValueIds arguments = arguments_of(inputs);
  if (const auto known = known_selector(Builder(graph, name), inputs[0])) {
    return inliner.call(graph, branches[std::min<size_t>(*known, branches.size() - 1)], arguments);
  }
  if (branches.size() > kMaxCases) fail(ErrorCode::limit, "node '{}' has over {} branches", name, kMaxCases);
  return add_cases_from(0, inliner, graph, name, branches, inputs);
}

ValueIds add_tensorflow_while(TfInliner& inliner, Graph& graph, const std::string& name, const TfCallee& condition,
                              const TfCallee& body, const ValueIds& inputs) {
  return WhileBuilder(inliner, graph, name, condition, body, inputs).build();
}

}  // namespace tinfer
