#pragma once

#include "ops/spatial/conv.hpp"

namespace tinfer {

/// A pointwise PackedConv of an image whose channels are first multiplied by gates, as in squeeze-and-excitation.
/// Its inputs are those of the convolution, and then the gates: one pixel for each image.
class GatedConv final : public WideningOp {
 public:
  static constexpr int kGates = PackedConv::kResidual + 1;

  explicit GatedConv(PackedConv conv) : conv_(std::move(conv)) {}

  std::string_view name() const override { return "GatedConv"; }
  std::string details() const override { return conv_.details(); }
  void rules(Rules& r) const override;
  Dim flops(const Facts& inputs, const Facts& outputs) const override { return conv_.flops(inputs, outputs); }

 private:
  void compute(Context& c) const override;

  PackedConv conv_;
};

}  // namespace tinfer
