// Convolution: the operator of a model, and the two that the optimizer puts in its place.
#pragma once

#include <utility>

#include "kernels/convolution.hpp"
#include "ops/spatial/geometry.hpp"
#include "tinfer/op/op.hpp"

namespace tinfer {

/// The types that the tuned kernels of convolution and pooling take.
inline constexpr DTypeSet kTunedImageTypes = kHalfFloats | DTypeSet{DType::float32};

/// Inputs: the image, weights of shape [outputs, inputs / groups, kernel...] in either format, and an optional bias.
class Conv final : public WideningOp {
 public:
  Conv(Geometry geometry, int64_t groups);
  explicit Conv(const Attributes& attributes) : Conv(Geometry::read(attributes), attributes.get<int64_t>("group", 1)) {}

  std::string_view name() const override { return "Conv"; }
  std::string details() const override;
  void rules(Rules& r) const override;
  Dim flops(const Facts& inputs, const Facts& outputs) const override;

  /// The rules, for an operator that has these among its values.
  void relate(Rules& r, Term x, Term w, Term bias, Term y) const;
  void relate_shapes(Rules& r, Term x, Term w, Term bias, Term y) const;

  Geometry geometry;
  int64_t groups;

 private:
  void compute(Context& c) const override;
};

/// The rules of an operator that packs weights, each output channel times an optional scale.
void relate_packed_filter(Rules& r, const kernels::Filter& filter, int64_t packed_size);

/// The rule that `pixel` is like `image`, but for having one pixel in each image of the batch.
void state_one_pixel_each(Rules& r, Term pixel, Term image);

/// Rearranges the weights of a Conv for PackedConv. An optional second input scales each output channel.
class PackFilter final : public WideningOp {
 public:
  explicit PackFilter(const kernels::Filter& filter, kernels::WeightOrder order = kernels::WeightOrder::oit)
      : filter_(filter), order_(order) {}

  const kernels::Filter& filter() const { return filter_; }

  std::string_view name() const override { return "PackFilter"; }
  void rules(Rules& r) const override;

 private:
  void compute(Context& c) const override;

  kernels::Filter filter_;
  kernels::WeightOrder order_;
};

/// `activation(convolution + bias + residual)` of a channels-last image, computed in float32.
/// The weights come from PackFilter. The bias and the residual, which has the output's shape, are optional.
class PackedConv final : public WideningOp {
 public:
  enum Input : uint8_t { kX, kWeights, kBias, kResidual };

  /// The geometry must state the kernel's sizes. It is channels-last, but for the cases in planar.hpp and
  /// plane_products.hpp.
  PackedConv(Geometry geometry, const kernels::Filter& filter, const kernels::Activation& activation = {})
      : geometry(std::move(geometry)), filter(filter), activation(activation) {}

  std::string_view name() const override { return "PackedConv"; }
  std::string details() const override;
  void rules(Rules& r) const override;
  Dim flops(const Facts& inputs, const Facts& outputs) const override;

  /// Whether it is one matrix product on the pixels as they lie.
  bool is_pointwise() const;

  /// The window and the kernel's task, for an operator whose first inputs and output are those of this one.
  kernels::Window window_in(Context& c) const;
  kernels::Convolution task_in(const kernels::Window& window, Context& c) const;

  /// The rules for the weights and the bias.
  void state_parameters(Rules& r, Term weights, Term bias) const;
  /// The kernel's task, with the weights and the bias from those inputs and with no pixels yet.
  kernels::Convolution on(const kernels::Window& window, const Context& c, int weights, int bias) const;

  Geometry geometry;
  kernels::Filter filter;
  kernels::Activation activation;

 private:
  void compute(Context& c) const override;
};

}  // namespace tinfer
