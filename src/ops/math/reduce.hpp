#pragma once

#include <optional>
#include <span>

#include "kernels/reduce.hpp"
#include "tinfer/op/attributes.hpp"
#include "tinfer/op/op.hpp"

namespace tinfer {

/// Reduces its first input over the axes in its second, which may be absent.
class Reduce final : public Op {
 public:
  Reduce(std::string_view name, kernels::Reduction reduction, const Attributes& attributes);

  kernels::Reduction reduction() const { return reduction_; }
  bool keeps_dims() const { return keep_dims_; }

  /// The reduced axes, if the facts of the two inputs settle them. `axes` is null if that input is absent.
  std::optional<kernels::AxisSet> reduced_axes(const Fact& x, const Fact* axes) const;

  std::string_view name() const override { return name_; }
  void rules(Rules& r) const override;
  void eval(Context& c) const override;

 private:
  kernels::AxisSet axis_set(std::span<const int64_t> axes, int rank) const;
  void state_elements(Rules& r, kernels::AxisSet axes) const;

  std::string_view name_;
  kernels::Reduction reduction_;
  bool keep_dims_;
  bool no_axes_means_none_;
};

}  // namespace tinfer
