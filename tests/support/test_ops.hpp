// Small operators and graph helpers, for testing analysis and the runtime apart from the real operators.
#pragma once

#include <functional>
#include <string>
#include <utility>

#include "core/error.hpp"
#include "graph/graph.hpp"
#include "ops/registry.hpp"

namespace tinfer::testing {

class LambdaOp final : public Op {
 public:
  LambdaOp(std::function<void(Rules&)> rules, std::function<void(Context&)> eval)
      : rules_(std::move(rules)), eval_(std::move(eval)) {}

  std::string_view name() const override { return "Test"; }
  void rules(Rules& r) const override { rules_(r); }
  void eval(Context& c) const override { eval_(c); }

 private:
  std::function<void(Rules&)> rules_;
  std::function<void(Context&)> eval_;
};

inline ValueId add_lambda(Graph& graph, std::vector<ValueId> inputs, std::function<void(Rules&)> rules,
                          std::function<void(Context&)> eval = {}) {
  const std::string name = format("n{}", graph.node_count());
  const NodeId id = graph.add_node(name, make_op<LambdaOp>(std::move(rules), std::move(eval)), std::move(inputs));
  graph.edge(graph.node(id).output()).name = name;
  return graph.node(id).output();
}

/// A float32 input. Each size is a number or a symbol's name.
inline ValueId add_input(Graph& graph, const std::string& name, const std::vector<std::string>& sizes) {
  Declaration declared{.dtype = DType::float32, .shape = std::vector<Declaration::Size>{}};
  for (const std::string& size : sizes) {
    const bool is_number = size[0] >= '0' && size[0] <= '9';
    declared.shape->push_back(is_number ? Declaration::Size{.value = std::stoll(size)}
                                        : Declaration::Size{.name = size});
  }
  return graph.add_input(name, declared);
}

/// The rules of an operator whose inputs and output all have one dtype and shape.
inline void all_alike(Rules& r) {
  for (const Term& input : r.all_inputs()) r.alike(r.output(), input);
}

}  // namespace tinfer::testing
