#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "tinfer/op/context.hpp"
#include "tinfer/op/factory.hpp"
#include "tinfer/op/rules.hpp"

namespace tinfer {

/// An operator: its attributes, its rules and its evaluation. It is immutable, and may run on many threads at once.
class TINFER_API Op {
 public:
  virtual ~Op() = default;

  virtual std::string_view name() const = 0;

  /// States every dtype and shape, and every condition on them that `eval` relies on.
  virtual void rules(Rules& r) const = 0;

  virtual void eval(Context& c) const = 0;

  /// The attributes that matter to a reader of a dump or a profile, such as "3x3 stride 2, relu".
  virtual std::string details() const { return {}; }

  /// The floating-point operations of one evaluation, if they are many. The ranks in the facts are known.
  virtual Dim flops(const Facts& /*inputs*/, const Facts& /*outputs*/) const { return 0; }

  /// Whether the outputs only rearrange elements of this input (and zeros), whatever their dtype. Symbolic elements
  /// then pass through the operator with no rule of their own.
  virtual bool moves(int /*input*/) const { return false; }

  /// Whether the only output is the first input under another shape. It then shares that input's memory.
  virtual bool is_view() const { return false; }

  /// Whether the same inputs always give the same outputs, so that they may be computed ahead.
  virtual bool is_pure() const { return true; }

  /// False for a stand-in whose outputs are unknown. Analysis then believes the shapes that the model's file declares.
  virtual bool has_rules() const { return true; }
};

/// An operator that only gives its first input another shape.
class TINFER_API ViewOp : public Op {
 public:
  void eval(Context& c) const override { c.output().assign(c.input(0)); }
  bool moves(int input) const override { return input == 0; }
  bool is_view() const override { return true; }
};

/// An operator that computes float16 and bfloat16 in float32, so that `compute` never meets them.
class TINFER_API WideningOp : public Op {
 public:
  void eval(Context& c) const final {
    c.widened([this](Context& wide) { compute(wide); });
  }

 protected:
  virtual void compute(Context& c) const = 0;
};

}  // namespace tinfer
