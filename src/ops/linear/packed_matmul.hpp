// The operators that the optimizer puts in place of a product with constant weights.
#pragma once

#include "kernels/activation.hpp"
#include "ops/registry.hpp"

namespace tinfer {

/// Packs matrices for the GEMM kernel, one after the other, into a flat float32 tensor.
/// The inputs come in pairs: a matrix or a stack of matrices, and optional factors for the columns.
class PackMatrices final : public WideningOp {
 public:
  static constexpr DTypeSet kTypes = kHalfFloats | DTypeSet{DType::float32};

  /// `transposed` matrices are given as columns by depth.
  explicit PackMatrices(bool transposed) : transposed_(transposed) {}

  bool transposed() const { return transposed_; }

  std::string_view name() const override { return "PackMatrices"; }
  void rules(Rules& r) const override;

 private:
  void compute(Context& c) const override;

  int depth_axis() const { return transposed_ ? -1 : -2; }
  int column_axis() const { return transposed_ ? -2 : -1; }

  bool transposed_;
};

/// `activation(x * weights + bias + residual)` over the last axis of `x`. Bias and residual are optional.
class PackedMatMul final : public WideningOp {
 public:
  enum Input : uint8_t { kX, kWeights, kBias, kResidual };

  struct Settings {
    int64_t depth;
    int64_t columns;
    kernels::Activation activation;
  };

  explicit PackedMatMul(Settings settings) : settings_(settings) {}

  const Settings& settings() const { return settings_; }

  std::string_view name() const override { return "PackedMatMul"; }
  std::string details() const override;
  void rules(Rules& r) const override;
  Dim flops(const Facts& inputs, const Facts& outputs) const override;

 private:
  void compute(Context& c) const override;

  Settings settings_;
};

}  // namespace tinfer
