// Convolution: the operator of a model, and the two that the optimizer puts in its place for float32.
#pragma once

#include <utility>

#include "graph/op.hpp"
#include "kernels/convolution.hpp"
#include "ops/spatial/geometry.hpp"

namespace tinfer {

/// Inputs: the image, weights of shape [outputs, inputs / groups, kernel...] in either format, and an optional bias.
class Conv final : public WideningOp {
 public:
  Conv(Geometry geometry, int64_t groups);
  explicit Conv(const Attributes& attributes) : Conv(Geometry::read(attributes), attributes.get<int64_t>("group", 1)) {}

  std::string_view name() const override { return "Conv"; }
  std::string details() const override;
  void rules(Rules& r) const override;
  Dim flops(const Facts& inputs, const Facts& outputs) const override;

  Geometry geometry;
  int64_t groups;

 private:
  void compute(Context& c) const override;
};

/// Rearranges the weights of a Conv for PackedConv. An optional second input scales each output channel.
class PackFilter final : public Op {
 public:
  explicit PackFilter(const kernels::Filter& filter) : filter_(filter) {}

  std::string_view name() const override { return "PackFilter"; }
  void rules(Rules& r) const override;
  void eval(Context& c) const override;

 private:
  kernels::Filter filter_;
};

/// `activation(convolution + bias + residual)` of a float32 channels-last image.
/// The weights come from PackFilter. The bias and the residual, which has the output's shape, are optional.
class PackedConv final : public Op {
 public:
  enum Input : uint8_t { kX, kWeights, kBias, kResidual };

  /// The geometry must be channels-last and state the kernel's sizes.
  PackedConv(Geometry geometry, const kernels::Filter& filter, const kernels::Activation& activation = {})
      : geometry(std::move(geometry)), filter(filter), activation(activation) {}

  std::string_view name() const override { return "PackedConv"; }
  std::string details() const override;
  void rules(Rules& r) const override;
  void eval(Context& c) const override;
  Dim flops(const Facts& inputs, const Facts& outputs) const override;

  Geometry geometry;
  kernels::Filter filter;
  kernels::Activation activation;
};

}  // namespace tinfer
