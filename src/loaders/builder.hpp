// Adds operators to a graph by name, so that a translation reads like its formula:
//     b("Add", {b("Mul", {x, b.number(0.5, x)}), bias})
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.hpp"
#include "tinfer/op/attributes.hpp"

namespace tinfer {

using ValueIds = std::vector<ValueId>;

class Builder {
 public:
  /// Every node that it adds is called `name`, after the node of the model that they stand for.
  Builder(Graph& graph, std::string name) : graph_(graph), name_(std::move(name)) {}

  /// Throws if the operator does not read all of `attributes`.
  ValueIds add(std::string_view op, ValueIds inputs, const Attributes& attributes, int output_count,
               std::vector<Subgraph> subgraphs = {});
  ValueIds add_node(OpPtr op, ValueIds inputs, int output_count = 1, std::vector<Subgraph> subgraphs = {});

  /// An operator with one output.
  ValueId operator()(std::string_view op, ValueIds inputs, const Attributes& attributes = {});
  ValueId operator()(OpPtr op, ValueIds inputs = {});

  /// A node with no rules that throws when evaluated, in place of an operator that tinfer lacks.
  ValueIds add_unsupported(std::string_view op, ValueIds inputs, int output_count, std::vector<Subgraph> subgraphs);
  /// Whether any such node was added, directly or for a name that the registry does not have.
  bool has_unsupported() const { return has_unsupported_; }

  ValueId constant(const Tensor& tensor);
  /// The tensor, if `value` is a constant in memory; else null.
  const Tensor* find_constant(ValueId value) const;
  /// A constant of int64 and rank 1.
  ValueId ints(const Ints& values) { return constant(Tensor::of(values)); }
  /// A scalar with the dtype of `like`.
  ValueId number(double value, ValueId like);
  ValueId cast(ValueId value, DType dtype);
  /// `value` under the shape of `like`.
  ValueId reshape_like(ValueId value, ValueId like);

 private:
  Graph& graph_;
  std::string name_;
  bool has_unsupported_ = false;
};

/// Whether a value is a constant with a node of its own, which a subgraph can repeat rather than capture.
bool is_repeatable(const Graph& graph, ValueId value);

/// Throws if any of the attributes was not read: to ignore it could change the answer.
void expect_all_read(const Attributes& attributes);

}  // namespace tinfer
