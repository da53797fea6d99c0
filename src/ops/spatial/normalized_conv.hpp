#pragma once

#include <optional>

#include "core/error.hpp"
#include "ops/spatial/conv.hpp"

namespace tinfer {

/// A pointwise PackedConv of `activation((x - centre) * scale + shift)`, where `x` may be in parts along its channels.
/// The inputs are those of PackedConv, with a matrix of the centres, scales and shifts for the image, and then the
/// parts.
class NormalizedConv final : public Op {
 public:
  static constexpr int kAffine = PackedConv::kX;
  static constexpr int kFirstPart = PackedConv::kResidual + 1;

  /// `averaged` is the window, with no padding, of an average pool between the activation and the convolution.
  NormalizedConv(PackedConv conv, const kernels::Activation& activation, std::optional<Geometry> averaged)
      : conv_(std::move(conv)), activation_(activation), averaged_(std::move(averaged)) {}

  std::string_view name() const override { return "NormalizedConv"; }
  std::string details() const override {
    return format("{}; {}{}", activation_, averaged_ ? "average; " : "", conv_.details());
  }
  void rules(Rules& r) const override;
  Dim flops(const Facts& inputs, const Facts& outputs) const override { return conv_.flops(inputs, outputs); }
  void eval(Context& c) const override;

 private:
  PackedConv conv_;
  kernels::Activation activation_;
  std::optional<Geometry> averaged_;
};

}  // namespace tinfer
