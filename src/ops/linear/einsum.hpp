#pragma once

#include <string>
#include <vector>

#include "ops/registry.hpp"

namespace tinfer {

/// Where the operators that make up an Einsum go: into a graph, or straight to evaluation.
class EinsumSteps {
 public:
  EinsumSteps() = default;
  EinsumSteps(const EinsumSteps&) = delete;
  EinsumSteps& operator=(const EinsumSteps&) = delete;
  virtual ~EinsumSteps() = default;

  virtual ValueId add(OpPtr op, std::vector<ValueId> inputs) = 0;
  /// An int64 vector.
  virtual ValueId sizes(const Dims& dims) = 0;
  /// Its dtype and sizes are known.
  virtual Fact fact(ValueId value) const = 0;
};

/// A sum of products in Einstein's notation. As in NumPy, an axis of size 1 broadcasts to the others with its label.
class Einsum final : public Op {
 public:
  /// A character for each axis: a letter of the equation, or a code below those for an axis of its ellipsis.
  using Labels = std::string;

  explicit Einsum(const Attributes& attributes);

  std::string_view name() const override { return "Einsum"; }
  std::string details() const override { return equation_; }
  void rules(Rules& r) const override;
  void eval(Context& c) const override;

  /// Computes the result by transpositions, sums and matrix products.
  ValueId lower(EinsumSteps& steps, const std::vector<ValueId>& inputs) const;

 private:
  /// The labels of inputs with these ranks, followed by those of the output.
  std::vector<Labels> label_axes(const std::vector<int>& ranks) const;

  std::string equation_;
  Strings terms_;  // Those of the inputs and then that of the output, each with one dot for an ellipsis.
};

}  // namespace tinfer
