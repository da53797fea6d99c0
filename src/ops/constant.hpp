// The operators with no inputs: where weights and folded values come from.
#pragma once

#include <functional>
#include <utility>

#include "core/error.hpp"
#include "tinfer/op/op.hpp"

namespace tinfer {

/// A tensor in memory, whose elements the rules of other operators can see.
class Constant final : public Op {
 public:
  explicit Constant(const Tensor& tensor) : tensor_(tensor.retained()) {}

  std::string_view name() const override { return "Constant"; }
  void rules(Rules& r) const override { r.matches(r.output(), Fact::of(tensor_)); }
  void eval(Context& c) const override { c.set_output(0, tensor_); }
  const Tensor& tensor() const { return tensor_; }

 private:
  Tensor tensor_;
};

/// A large tensor that stays in its file until a model is loaded to run, and is then read straight into place.
class StoredConstant final : public Op {
 public:
  /// Fills a tensor of the right dtype and shape. It may be called from any thread.
  using Reader = std::function<void(Tensor&, ThreadPool&)>;

  StoredConstant(DType dtype, const Shape& shape, Reader read)
      : fact_(Fact::tensor(dtype, {shape.begin(), shape.end()})), read_(std::move(read)) {}

  std::string_view name() const override { return "Constant"; }
  void rules(Rules& r) const override { r.matches(r.output(), fact_); }
  void eval(Context& c) const override { read_(c.output(), c.pool()); }

 private:
  Fact fact_;
  Reader read_;
};

/// A small tensor of expressions over the input symbols: what is left of shape arithmetic.
class SymbolicConstant final : public Op {
 public:
  /// `fact` has the dtype, the shape and every element.
  explicit SymbolicConstant(Fact fact) : fact_(std::move(fact)) {}

  std::string_view name() const override { return "Sizes"; }
  std::string details() const override { return to_string(fact_.elements); }
  void rules(Rules& r) const override { r.matches(r.output(), fact_); }
  void eval(Context& c) const override;
  bool is_pure() const override { return false; }

 private:
  Fact fact_;
};

}  // namespace tinfer
