#pragma once

#include "ops/spatial/conv.hpp"

namespace tinfer {

/// A pointwise PackedConv of `activation((x - centre) * scale + shift)`, where `x` may be in parts along its channels.
/// The inputs are those of PackedConv, with a matrix of the centres, scales and shifts for the image, and then the
/// parts.
class NormalizedConv final : public Op {
 public:
  static constexpr int kAffine = PackedConv::kX;
  static constexpr int kFirstPart = PackedConv::kResidual + 1;

  NormalizedConv(PackedConv conv, const kernels::Activation& activation)
      : conv_(std::move(conv)), activation_(activation) {}

  std::string_view name() const override { return "NormalizedConv"; }
  std::string details() const override { return format("{}; {}", activation_, conv_.details()); }
  void rules(Rules& r) const override;
  Dim flops(const Facts& inputs, const Facts& outputs) const override { return conv_.flops(inputs, outputs); }
  void eval(Context& c) const override;

 private:
  PackedConv conv_;
  kernels::Activation activation_;
};

}  // namespace tinfer
