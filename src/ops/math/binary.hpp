#pragma once

#include "kernels/binary.hpp"
#include "tinfer/op/op.hpp"

namespace tinfer {

/// A function of two inputs that broadcast against each other.
class Binary final : public Op {
 public:
  Binary(std::string_view name, DTypeSet dtypes, kernels::BinaryFunction function)
      : name_(name), dtypes_(dtypes), function_(function) {}

  kernels::BinaryFunction function() const { return function_; }

  std::string_view name() const override { return name_; }
  void rules(Rules& r) const override;
  void eval(Context& c) const override { kernels::binary(c.pool(), function_, c.input(0), c.input(1), c.output()); }

 private:
  std::string_view name_;
  DTypeSet dtypes_;
  kernels::BinaryFunction function_;
};

/// `condition ? a : b`, with all three broadcast.
class Where final : public Op {
 public:
  std::string_view name() const override { return "Where"; }
  void rules(Rules& r) const override;
  void eval(Context& c) const override { kernels::select(c.pool(), c.input(0), c.input(1), c.input(2), c.output()); }
};

}  // namespace tinfer
