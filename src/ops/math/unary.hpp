#pragma once

#include <optional>

#include "kernels/unary.hpp"
#include "tinfer/op/op.hpp"

namespace tinfer {

/// A function of each element, activations included.
class Unary final : public Op {
 public:
  Unary(std::string_view name, DTypeSet dtypes, const kernels::UnaryFunction& function)
      : name_(name), dtypes_(dtypes), function_(function) {}

  const kernels::UnaryFunction& function() const { return function_; }

  std::string_view name() const override { return name_; }
  void rules(Rules& r) const override;
  void eval(Context& c) const override { kernels::unary(c.pool(), function_, c.input(0), c.output()); }

 private:
  std::string_view name_;
  DTypeSet dtypes_;
  kernels::UnaryFunction function_;
};

/// Bounds its first input by the next two, each of which may be absent.
class Clip final : public Op {
 public:
  std::string_view name() const override { return "Clip"; }
  void rules(Rules& r) const override;
  void eval(Context& c) const override;
};

}  // namespace tinfer
