// Convolutions as TensorFlow states them: what Conv and ConvTranspose have as attributes follows from the shapes.
// The optimizer puts those two in their place.
#pragma once

#include <optional>
#include <utility>

#include "ops/spatial/conv.hpp"
#include "ops/spatial/conv_transpose.hpp"

namespace tinfer {

/// A Conv with no bias, and as many groups as the channels need. If their number is symbolic, there is one group.
class ImplicitConv final : public Op {
 public:
  explicit ImplicitConv(Geometry geometry) : one_group_(std::move(geometry), 1) {}

  std::string_view name() const override { return one_group_.name(); }
  std::string details() const override { return one_group_.details(); }
  void rules(Rules& r) const override;
  void eval(Context& c) const override;
  Dim flops(const Facts& inputs, const Facts& outputs) const override { return one_group_.flops(inputs, outputs); }

  /// The Conv that it is, if the facts of the image and the weights settle that.
  std::optional<Conv> stated(const Fact& x, const Fact& w) const;

 private:
  Conv one_group_;
};

/// The transpose of the ImplicitConv of an image whose shape is the fourth input. The third is absent.
class ImplicitConvTranspose final : public Op {
 public:
  explicit ImplicitConvTranspose(const Attributes& attributes) : one_group_(attributes) {}

  std::string_view name() const override { return one_group_.name(); }
  std::string details() const override { return one_group_.details(); }
  void rules(Rules& r) const override;
  void eval(Context& c) const override;
  Dim flops(const Facts& inputs, const Facts& outputs) const override { return one_group_.flops(inputs, outputs); }

  /// The ConvTranspose of the first two inputs that it is, if attributes can state the sizes of `y`.
  std::optional<ConvTranspose> stated(const Fact& x, const Fact& w, const Fact& y) const;

 private:
  ConvTranspose one_group_;
};

}  // namespace tinfer
