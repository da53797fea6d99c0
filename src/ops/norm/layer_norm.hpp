#pragma once

#include "tinfer/op/attributes.hpp"
#include "tinfer/op/op.hpp"

namespace tinfer {

/// Normalises over the axes from `axis` on, then multiplies by a scale and adds an optional bias, which broadcast.
/// Its optional outputs are the means and the inverse deviations. RMS normalisation is the same without centring.
class LayerNorm final : public WideningOp {
 public:
  LayerNorm(bool centred, const Attributes& attributes);

  bool centred() const { return centred_; }
  /// Negative if counted from the end.
  int64_t axis() const { return axis_; }

  std::string_view name() const override { return centred_ ? "LayerNormalization" : "RMSNormalization"; }
  void rules(Rules& r) const override;

 private:
  void compute(Context& c) const override;
  void compute_in_steps(Context& c, int axis) const;

  bool centred_;
  int64_t axis_;
  float epsilon_;
  DType statistics_dtype_;
};

}  // namespace tinfer
