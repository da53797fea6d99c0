#pragma once

#include "tinfer/op/attributes.hpp"
#include "tinfer/op/op.hpp"

namespace tinfer {

/// Inputs: data and shape. One size may be -1, for whatever is left. A 0 keeps the input's size, unless `allow_zero`.
class Reshape final : public ViewOp {
 public:
  explicit Reshape(bool allow_zero = false) : allow_zero_(allow_zero) {}
  explicit Reshape(const Attributes& attributes) : Reshape(attributes.get<bool>("allowzero", false)) {}

  std::string_view name() const override { return "Reshape"; }
  void rules(Rules& r) const override;

 private:
  void state_sizes(Rules& r, Term x, Term y, const Dims& sizes) const;
  Dim remaining_size(const Dims& from, const Dims& sizes) const;
  bool keeps(const Dim& size) const { return size.is(0) && !allow_zero_; }

  bool allow_zero_;
};

}  // namespace tinfer
