#include "loaders/onnx/scope.hpp"

#include "core/error.hpp"

namespace tinfer {

void Scope::define(std::string_view name, ValueId value) {
  require(values_.emplace(name, value).second, "the value '{}' is defined twice", name);
}

ValueId Scope::find_local(std::string_view name) const {
  const auto entry = values_.find(name);
  return entry == values_.end() ? kNoValue : entry->second;
}

ValueId Scope::resolve(std::string_view name) {
  if (const auto entry = values_.find(name); entry != values_.end()) return entry->second;
  require(outer_ != nullptr, "the value '{}' is not an input, an initializer or the output of any node", name);
  if (!captured_by_name_.contains(name)) captured_by_name_.emplace(name, capture(outer_->resolve(name)));
  return captured_by_name_[name];
}

ValueId Scope::capture(ValueId outer_value) {
  if (outer_value == kNoValue) return kNoValue;  // An input that the caller of a function left out.
  const Graph& outer_graph = outer_->graph();
  // A constant is repeated instead, so that the subgraph's own rules and rewrites can see it.
  if (is_repeatable(outer_graph, outer_value)) {
    const Node* producer = outer_graph.producer(outer_value);
    const ValueId copy = Builder(graph_, producer->name)(producer->op);
    graph_.edge(copy).name = outer_graph.edge(outer_value).name;
    return copy;
  }
  const auto [entry, is_new] = captures_->positions.emplace(outer_value, captures_->values.size());
  if (is_new) captures_->values.push_back(outer_value);
  add_captured_inputs();
  return captured_inputs_[entry->second];
}

void Scope::add_captured_inputs() {
  while (captured_inputs_.size() < captures_->values.size()) {
    const Edge& outer_edge = outer_->graph().edge(captures_->values[captured_inputs_.size()]);
    captured_inputs_.push_back(graph_.add_input(outer_edge.name, {}));
  }
}

}  // namespace tinfer
